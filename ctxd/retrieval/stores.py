"""Finds the stores in which an original may lie."""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from msgspec.structs import replace

from ctxd import paths
from ctxd.client import wire
from ctxd.config import StoreSettings
from ctxd.config_sources import Sources
from ctxd.errors import ConfigError, CtxdError, DaemonUnavailable, StoreError
from ctxd.refs import to_bytes
from ctxd.store import Hit, Scope, Store, names, standby


class Locations(NamedTuple):
    """What `Sources` are made from. A bad variable keeps those from being made, but must hide no original."""

    config: str | None
    socket: str | None
    store: str | None

    def sources(self) -> Sources:
        """Raises ConfigError."""
        return Sources(self.config, self.socket, self.store)

    def ask_daemon(self, message: wire.Frame) -> wire.Frame:
        return wire.request(paths.socket_file(self.socket, self.config), message)


class EngineBackedStore(Store):
    """On a miss it asks an engine, which may have a remote, or keys for one, that this process lacks."""

    def __init__(self, folder: str, ask: Callable[[str, Scope | None], str], *, searched: bool = False) -> None:
        """`ask` gives the engine's text for a name. A folder that has been `searched` already gives no hits."""
        super().__init__(StoreSettings(dir=folder))
        self._ask = ask
        self._searched = searched

    def read(self, name: str, scope: Scope | None = None) -> bytes:
        with suppress(StoreError):
            return super().read(name, scope)
        if scope and scope.session is not None:  # an engine opens any whole ref, but this refuses another session's
            name, _ = self.resolve(name, scope)
        try:
            data = to_bytes(self._ask(name, scope))
        except DaemonUnavailable:
            return super().read(name, scope)
        except CtxdError as error:
            raise StoreError(str(error)) from None
        # Bytes that are not text do not survive the reply, but by now the engine has kept them.
        return data if names.ref_for(name, data) in name.lower() else super().read(name, scope)

    def search(self, words: str, *, scope: Scope | None = None, limit: int = 20) -> list[Hit]:
        return [] if self._searched else super().search(words, scope=scope, limit=limit)


def stores_to_read(locations: Locations, complain: Callable[[str], None]) -> Iterator[Store]:
    """The configured store, after its standby, and then the running daemon's. A bad config hides no original."""

    def ask(name: str, scope: Scope | None) -> str:
        request = {"type": "ctxd.get", "ref": name, "count": False, "cwd": scope and scope.folder}
        return str(locations.ask_daemon(request).get("text"))

    try:
        settings = locations.sources().load().store
    except ConfigError as error:
        complain(f"ignoring the settings: {error}")
        settings = StoreSettings(dir=paths.absolute(locations.store or paths.default_store()))
        with suppress(ConfigError):
            settings = locations.sources().build(b"").store  # the environment's, if only the file is bad
    if folder := standby.existing(settings.dir):
        with closing(Store(replace(settings, dir=folder, remote=None))) as store:  # the remote is the last resort
            yield store
    with closing(Store(settings)) as store:
        yield store
    if folder := store_of_daemon(locations):
        with closing(EngineBackedStore(folder, ask, searched=folder == settings.dir)) as store:
            yield store


def store_of_daemon(locations: Locations) -> str | None:
    """The folder of the running daemon's store, unless `locations` names a store."""
    if not locations.store:
        with suppress(CtxdError):
            folder = locations.ask_daemon({"type": "ctxd.ping"}).get("store")
            return folder if isinstance(folder, str) else None
    return None
