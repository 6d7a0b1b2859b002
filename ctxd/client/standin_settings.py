"""The settings that a stand-in must run with to carry on a daemon's work: the daemon's own, wherever they are known."""

import json
import os
import tempfile
from contextlib import suppress
from typing import NamedTuple

from ctxd import paths
from ctxd.client.wire import Frame
from ctxd.refs import ref_of

_VARIABLE_PREFIX = "CONTEXT_MODE_"
_MAX_SAVED_BYTES = 2**16


class Settings(NamedTuple):
    config: str
    store: str | None  # None leaves it to the config file and the variables
    variables: tuple[tuple[str, str], ...]
    default_store: str

    @classmethod
    def of_this_program(cls) -> "Settings":
        variables = sorted(each for each in os.environ.copy().items() if each[0].startswith(_VARIABLE_PREFIX))
        return cls(paths.config_file(), None, tuple(variables), paths.default_store())

    def of_daemon(self, ping: Frame) -> "Settings":
        """Raises ValueError for what is no daemon's ping."""
        match ping:
            case {"config": str(config), "store": str(store), "variables": dict(variables)}:
                given = sorted((name, str(variables[name])) for name in variables if name.startswith(_VARIABLE_PREFIX))
                return self._replace(config=config, store=store, variables=tuple(given))
        raise ValueError("no ping")

    def environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.copy().items() if not name.startswith(_VARIABLE_PREFIX)}
        return inherited | dict(self.variables) | {"XDG_STATE_HOME": os.path.dirname(self.default_store)}


class SavedSettings:
    """What the daemon at a named socket last ran with, kept for a program that starts while it is away."""

    def __init__(self, socket: str, own: Settings) -> None:
        self._own = own
        self._file = os.path.join(f"{own.default_store}-run", f"daemon-{ref_of(json.dumps([socket, own]).encode())}")

    def read(self) -> Settings | None:
        with suppress(OSError, ValueError), open(self._file, "rb") as file:
            noted = self._own.of_daemon(json.loads(file.read(_MAX_SAVED_BYTES)))
            return noted if noted.store and os.path.isdir(noted.store) else None
        return None

    def write(self, settings: Settings) -> None:
        folder = os.path.dirname(self._file)
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                json.dump(settings._asdict() | {"variables": dict(settings.variables)}, file)
            os.replace(file.name, self._file)
