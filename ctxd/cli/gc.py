"""Trim the store to store.max_mb and store.max_age_days now, least recently used first.

A running daemon does this by itself. A limit that is left at its default is taken from
the store, which remembers the limits of its daemon.

example:
  CONTEXT_MODE_MAX_MB=100 ctxd gc
"""

import argparse
from contextlib import closing

from ctxd.cli import options, progress, stores
from ctxd.cli.terminal import size
from ctxd.store import Store, maintenance


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Store(stores.to_tend(args), role="gc")) as store:
        if stores.exists(store):
            with progress.showing("trimming") as show:
                evicted = maintenance.trim(store, show)
            left = store.stats()
            print(f"originals removed: {evicted.originals:,} ({size(evicted.bytes)})", end="; ")
            print(f"kept: {left.originals:,} ({size(left.bytes)})")
    return 0
