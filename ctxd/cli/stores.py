"""Finds the store that a command is meant for."""

import argparse
import os
from collections.abc import Iterator
from contextlib import closing, suppress

from msgspec.structs import replace

from ctxd import paths
from ctxd.cli import options
from ctxd.cli.terminal import complain, printable
from ctxd.client import wire
from ctxd.config import StoreSettings
from ctxd.config_sources import Sources
from ctxd.errors import ConfigError, CtxdError, DaemonUnavailable, StoreError
from ctxd.refs import ref_of, to_bytes
from ctxd.store import Hit, Scope, Store, standby


class _DaemonStore(Store):
    """On a miss it asks the daemon, which may have a remote, or keys for one, that this process lacks.

    The daemon opens any whole ref, so this serves a project's scope and not a conversation's.
    """

    def __init__(self, folder: str, socket: str, searched: bool) -> None:
        super().__init__(StoreSettings(dir=folder))
        self._socket = socket
        self._searched = searched

    def read(self, name: str, scope: Scope | None = None) -> bytes:
        with suppress(StoreError):
            return super().read(name, scope)
        request = {"type": "ctxd.get", "ref": name, "count": False, "cwd": scope and scope.folder}
        try:
            data = to_bytes(str(wire.request(self._socket, request).get("text")))
        except DaemonUnavailable:
            return super().read(name, scope)
        except CtxdError as error:
            raise StoreError(str(error)) from None
        # Bytes that are not text do not survive the reply, but by now the daemon has kept them.
        return data if ref_of(data) in name.lower() else super().read(name, scope)

    def search(self, words: str, *, scope: Scope | None = None, limit: int = 20) -> list[Hit]:
        return [] if self._searched else super().search(words, scope=scope, limit=limit)


def to_read(args: argparse.Namespace) -> Iterator[Store]:
    """The configured store, after its standby, and then, without --store, the running daemon's.

    A bad config hides no original.
    """
    try:
        settings = options.sources(args).load().store
    except ConfigError as error:
        complain(f"ignoring the settings: {error}")
        settings = StoreSettings(dir=paths.absolute(args.store or paths.default_store()))
        with suppress(ConfigError):
            settings = options.sources(args).build(b"").store  # the environment's, if only the file is bad
    if folder := standby.existing(settings.dir):
        with closing(Store(replace(settings, dir=folder, remote=None))) as store:  # the remote is the last resort
            yield store
    with closing(Store(settings)) as store:
        yield store
    if folder := of_daemon(args):
        socket = paths.socket_file(args.socket, args.config)
        with closing(_DaemonStore(folder, socket, searched=folder == settings.dir)) as store:
            yield store


def to_tend(args: argparse.Namespace, *, certain: bool = False) -> StoreSettings:
    """The configured store, or that of the daemon that --socket names. If `certain`, that daemon must answer."""
    if args.socket and not args.store:
        try:
            daemon = wire.request(paths.absolute(args.socket), {"type": "ctxd.ping"})
            return Sources(args.config or str(daemon["config"]), store=str(daemon["store"])).load().store
        except DaemonUnavailable as error:
            if certain and not args.config:
                raise CtxdError(f"{error}, so its store is not known; name it with --store") from None
    return options.sources(args).load().store


def of_daemon(args: argparse.Namespace) -> str | None:
    """The running daemon's store, unless --store names one."""
    if not args.store:
        with suppress(CtxdError):
            folder = wire.request(paths.socket_file(args.socket, args.config), {"type": "ctxd.ping"}).get("store")
            return folder if isinstance(folder, str) else None
    return None


def exists(store: Store) -> bool:
    """Says so if there is no store, which a command that tends one should not create."""
    root = store.files.root
    if not store.absent():
        return True
    if os.path.exists(root):
        os.listdir(root)  # raises for a file, or a folder that is not ours to read
    print(f"nothing is stored in {printable(root)}")
    return False
