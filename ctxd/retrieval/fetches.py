"""Tells an engine of a fetch that this process served, so that it counts against the savings."""

import os
from contextlib import closing, suppress

from ctxd.client import wire
from ctxd.daemon import embedded
from ctxd.errors import CtxdError
from ctxd.retrieval.stores import Locations
from ctxd.session.ledger import Fetch
from ctxd.store import Store, uncounted


def count_fetch(locations: Locations, fetch: Fetch) -> None:
    """Never fails: the reader has been served, and a count is not worth an error."""
    message = {"type": "ctxd.fetched"} | {name: getattr(fetch, name) for name in ("route", "size", "ref", "part")}
    with suppress(CtxdError, OSError):
        sources = locations.sources()
        if conn := embedded.to_daemon(sources, tiering=False):
            wire.ask(conn, message)  # if it fails midway it may have counted, so nobody else does
            return
        config = sources.load()
        with closing(Store(config.store)) as store:
            if store.absent() or not os.access(store.files.root, os.W_OK):  # as in a sandbox
                return
            if fetch.route == "ctxd search":
                uncounted.add(store.index, fetch)
                return
        from ctxd import logs

        with logs.silenced():
            embedded.answer_here(sources, config, message)
