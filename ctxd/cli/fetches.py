"""Tells ctxd of a fetch that this process served, so that it counts against the savings."""

import argparse
import os
from contextlib import closing, suppress

from ctxd.cli import options
from ctxd.client import wire
from ctxd.config import Config
from ctxd.errors import CtxdError, DaemonUnavailable
from ctxd.session.ledger import Fetch
from ctxd.store import Store


def count(args: argparse.Namespace, fetch: Fetch) -> None:
    """Never fails: the reader has been served, and a count is not worth an error."""
    with suppress(CtxdError, OSError):
        sources = options.sources(args)
        with suppress(DaemonUnavailable):
            if sources.suits(wire.request(sources.socket, {"type": "ctxd.ping"}), variables=False):
                fields = {name: getattr(fetch, name) for name in ("route", "size", "ref", "part")}
                with suppress(DaemonUnavailable):  # it may have counted, so nobody else does
                    wire.request(sources.socket, {"type": "ctxd.fetched", **fields})
                return
        _count_here(sources.load(), fetch)


def _count_here(config: Config, fetch: Fetch) -> None:
    with closing(Store(config.store)) as store:
        if store.absent() or not os.access(store.files.root, os.W_OK):  # as in a sandbox
            return
    import anyio

    from ctxd import logs
    from ctxd.engine.engine import Engine

    async def work() -> None:
        with closing(Engine(config)) as engine:
            await engine.count_fetch(fetch)
            await engine.flush()

    with logs.silenced():
        anyio.run(work)
