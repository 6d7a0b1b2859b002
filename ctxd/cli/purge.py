"""Forget every original, summary, session and counter on this host. Links to them stop working.

At a terminal it asks first. It does not reach the copies in store.remote.

example:
  ctxd purge --yes
"""

import argparse
import sys
from contextlib import closing

from msgspec.structs import replace

from ctxd.cli import options, progress, stores
from ctxd.cli.terminal import complain, printable
from ctxd.store import Store, maintenance, standby


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="do not ask")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    settings = stores.to_tend(args, certain=True)
    for folder in filter(None, (settings.dir, standby.existing(settings.dir))):
        with closing(Store(replace(settings, dir=folder))) as store:
            if stores.exists(store):
                if not (args.yes or _agreed(folder)):
                    complain(f"{folder} was not purged")
                    return 1
                with progress.showing("purging") as show:
                    removed = maintenance.purge(store, show)
                print(printable(f"purged {folder}; originals removed: {removed:,}"))
    if settings.remote:
        print(printable(f"the copies in {settings.remote} remain; remove them with that store's own tools"))
    return 0


def _agreed(folder: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return True
    print(printable(f"Forget everything in {folder}? [y/N] "), end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
