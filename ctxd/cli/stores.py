"""Finds the store that a command is meant for."""

import argparse
import os
from collections.abc import Iterator

from ctxd import paths
from ctxd.cli import options
from ctxd.cli.terminal import complain, printable
from ctxd.client import wire
from ctxd.config import StoreSettings
from ctxd.config_sources import Sources
from ctxd.errors import CtxdError, DaemonUnavailable
from ctxd.retrieval.stores import Locations, stores_to_read
from ctxd.store import Store


def locations(args: argparse.Namespace) -> Locations:
    return Locations(args.config, args.socket, args.store)


def to_read(args: argparse.Namespace) -> Iterator[Store]:
    return stores_to_read(locations(args), complain)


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


def exists(store: Store) -> bool:
    """Says so if there is no store, which a command that tends one should not create."""
    root = store.files.root
    if not store.absent():
        return True
    if os.path.exists(root):
        os.listdir(root)  # raises for a file, or a folder that is not ours to read
    print(f"nothing is stored in {printable(root)}")
    return False
