"""The output of a command that is still running, in a file that outlasts a killed `ctxd run`."""

import os
from contextlib import suppress

from ctxd.store.files import Files, append, make_private_folder, remove

MAX_TOTAL_BYTES = 2**28


class Spool:
    """Raises OSError if it cannot be made."""

    def __init__(self, root: str, max_bytes: int) -> None:
        files = Files(root)
        make_private_folder(files.running)
        files.trim_running(MAX_TOTAL_BYTES - max_bytes)
        self.path = os.path.join(files.running, os.urandom(10).hex())
        self._room = max_bytes
        append(self.path, b"", create=True)

    def add(self, data: bytes) -> None:
        """It stops for good at its limit or at a fault, so it never has a gap."""
        room, self._room = self._room, 0
        if room > 0:
            with suppress(OSError):
                append(self.path, data[:room])
                self._room = room - len(data)

    def remove(self) -> None:
        with suppress(OSError):
            remove(self.path)
