"""The wrapped server's process, and all that it starts."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

EXIT_GRACE_S = 5
TERM_GRACE_S = 2

# The guard leads the server's process group and waits on a pipe from us, so it acts even if we die of SIGKILL.
_GUARD = f"trap '' HUP INT TERM; read _; kill -TERM 0; sleep {TERM_GRACE_S}; kill -KILL 0"


class Child:
    def __init__(self, command: Sequence[str]) -> None:
        """Raises OSError. The server inherits our stderr."""
        pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD], stdin=pipe, stdout=nowhere, stderr=nowhere, process_group=0
        )
        try:
            self._server = subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0, process_group=self._guard.pid)
        except OSError:
            self._end_group()
            raise
        assert self._server.stdin and self._server.stdout
        self.stdin, self.stdout = self._server.stdin, self._server.stdout
        self.gone, self._gone_writer = os.pipe()  # readable once the server has exited

    def stop(self, number: int = signal.SIGTERM) -> None:
        """Signal the server's group now, and kill it after the grace. Does not wait."""
        self._signal(number)
        _later(TERM_GRACE_S, lambda: self._signal(signal.SIGKILL))

    def expect_exit(self) -> None:
        """Stop the server unless it soon exits by itself. Does not wait."""
        _later(EXIT_GRACE_S, self.stop)

    def wait(self) -> int:
        """The server's exit code, as a shell would give it. What it left running is killed."""
        code = self._server.wait()
        self._end_group()
        os.close(self._gone_writer)
        return code if code >= 0 else 128 - code

    def _signal(self, number: int) -> None:
        if self._guard.returncode is None:  # once it is reaped, its id may be another group's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, number)

    def _end_group(self) -> None:
        self._signal(signal.SIGKILL)
        self._guard.wait()


def _later(delay_s: float, action: Callable[[], None]) -> None:
    timer = threading.Timer(delay_s, action)
    timer.daemon = True
    timer.start()
