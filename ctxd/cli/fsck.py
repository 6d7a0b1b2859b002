"""Check every original against its hash, and repair the index. It may run beside a daemon.

A damaged original is moved to the store's damaged/ folder, and fetched again if the
remote has it. The exit status is 1 if an original was lost.

example:
  ctxd fsck
"""

import argparse
from contextlib import closing

from ctxd.cli import options, progress, stores
from ctxd.cli.terminal import printable
from ctxd.store import Store, maintenance


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Store(stores.to_tend(args), _report)) as store:
        if not stores.exists(store):
            return 0
        with progress.showing("verifying") as show:
            findings = maintenance.verify(store, show)
    for ref in findings.restored:
        print(f"{ref} was damaged, and has been restored from the remote")
    for ref, problem in findings.lost.items():
        print(printable(f"{ref} is {problem}"))
    verdict = f"{len(findings.lost):,} lost" if findings.lost else "the store is clean"
    print(f"originals verified: {findings.verified + len(findings.restored):,}; {verdict}")
    return 1 if findings.lost else 0


def _report(event: str, reason: str = "", **_: object) -> None:
    if event == "index_rebuilt":
        print(printable(f"rebuilt the index from the originals: {reason}"))
