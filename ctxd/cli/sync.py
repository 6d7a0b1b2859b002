"""Copy to store.remote whatever it still lacks, and wait until that is done. It needs no daemon.

Run it before a machine goes away. The exit status is 1 if the time runs out first.

example:
  ctxd sync --timeout 120
"""

import argparse
import time
from contextlib import closing

from msgspec.structs import replace

from ctxd.cli import options, progress, stores
from ctxd.cli.terminal import printable
from ctxd.errors import ConfigError, CtxdError, StoreError
from ctxd.retrieval.stores import store_of_daemon
from ctxd.store import Store, maintenance
from ctxd.store.remote import check_available

_POLL_S = 0.05


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--timeout", metavar="S", type=float, default=60, help="give up after S seconds (default: 60)")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    if not args.timeout > 0:
        raise CtxdError("--timeout must be more than 0 seconds")
    deadline = time.monotonic() + args.timeout
    settings = options.sources(args).load().store
    if not settings.remote:
        raise ConfigError('no remote is set; add remote = "s3://bucket/prefix" under [store]')
    check_available(settings)
    backlog_in = store_of_daemon(stores.locations(args)) or settings.dir
    settings = replace(settings, dir=backlog_in)
    problem = f"{settings.remote} is slow or does not answer"

    def report(event: str, reason: str = "", **_: object) -> None:
        nonlocal problem
        if event == "remote_failed":
            problem = reason

    with closing(Store(settings, report)) as store:
        if not stores.exists(store):
            return 0
        maintenance.reconcile(store)
        if waiting := _drain(store, deadline):
            raise StoreError(f"originals still not copied after {args.timeout:g} s: {waiting:,}; {problem}")
    print(printable(f"{settings.remote} has every original"))
    return 0


def _drain(store: Store, deadline: float) -> int:
    """Returns how many originals are still waiting."""
    with progress.showing("copying") as show:
        total = store.stats().remote_backlog
        while (waiting := store.stats().remote_backlog) and time.monotonic() < deadline:
            show(total - waiting, total)
            if not store.copy_to_remote():
                time.sleep(_POLL_S)
    return waiting
