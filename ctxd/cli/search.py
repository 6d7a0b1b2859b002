"""Search this project's originals, and print the best lines as REF:LINE: TEXT. It works with the daemon down.

Any text is a query. Its words are looked for as written, in any letter case. If no line
has them all, lines with some are shown. The exit status is 1 when nothing matches.
The project is the current folder's git repository with its worktrees, or else the folder.

example:
  ctxd search connection refused
  ctxd search --session s1 -- --no-verify src/app.py
"""

import argparse
import sys
import time
from contextlib import suppress

from ctxd.cli import options, progress, stores
from ctxd.cli.terminal import complain
from ctxd.errors import CtxdError, StoreError
from ctxd.projects import current_folder
from ctxd.retrieval.fetches import count_fetch
from ctxd.session.ledger import Fetch
from ctxd.session.names import bounded_name
from ctxd.store import Scope, Store, search_in_turn
from ctxd.store.search import MAX_HITS, render

_CATCH_UP_S = 120  # a busy daemon may store faster than this indexes; what is left is scanned


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="WORDS", nargs="+", help="what to look for")
    parser.add_argument("--session", metavar="ID", help="search this session instead, whatever its project")
    parser.add_argument("--limit", metavar="N", type=int, default=20, help="at most N lines (default: 20)")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    if not 1 <= args.limit <= MAX_HITS:
        raise CtxdError(f"--limit must be from 1 to {MAX_HITS}")
    words = " ".join(args.words)
    scope = Scope(folder=current_folder()) if args.session is None else Scope(session=bounded_name(args.session))
    hits = search_in_turn(map(_caught_up, stores.to_read(args)), words, scope=scope, limit=args.limit)
    if not hits:
        complain("no stored line matches")
        return 1
    lines = render(hits).encode() + b"\n"
    sys.stdout.buffer.write(lines)
    sys.stdout.flush()
    count_fetch(stores.locations(args), Fetch(route="ctxd search", size=len(lines), ref=hits[0].ref, part=words))
    return 0


def _caught_up(store: Store) -> Store:
    if store.absent():
        return store
    with progress.showing("indexing") as show, suppress(StoreError):  # `search` scans what cannot be indexed
        steps = total = 0
        deadline = time.monotonic() + _CATCH_UP_S
        while store.index_step() and time.monotonic() < deadline:
            if (steps := steps + 1) % 32 == 0:
                waiting = store.search_index.waiting_bytes()
                total = max(total, waiting)
                show(total - waiting, total)
    return store
