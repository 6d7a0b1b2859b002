"""Search what was said, done and printed in this project, and print the best passages. It works with the daemon down.

Ask a question, or give keywords such as a name, a path or an error. Each hit is
REF:LINE: [speaker, turn, date] TEXT, and the asking session's come first. The exit
status is 1 when nothing matches.
The project is the current folder's git repository with its worktrees, or else the folder.

example:
  ctxd search "why did we drop the cache?"
  ctxd search connection refused
  ctxd search --session s1 -- --no-verify src/app.py
"""

import argparse
import os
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
from ctxd.store.search.hits import MAX_HITS, NOTHING, PAGE_BYTES, PAGE_HITS, render

# What agents tell the commands that they run. One that was started by another has both.
_SESSION_VARIABLES = ("CTXD_SESSION", "CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "CODEX_THREAD_ID", "PI_SESSION_ID")
_CATCH_UP_S = 120  # a busy daemon may store faster than this indexes; what is left is scanned


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="WORDS", nargs="+", help="a question, or keywords")
    parser.add_argument("--session", metavar="ID", help="search this session instead, whatever its project")
    parser.add_argument("--limit", metavar="N", type=int, help="at most N hits (default: as many as fit in 4 KB)")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    if args.limit is not None and not 1 <= args.limit <= MAX_HITS:
        raise CtxdError(f"--limit must be from 1 to {MAX_HITS}")
    words = " ".join(args.words)
    askers = tuple(bounded_name(name) for variable in _SESSION_VARIABLES if (name := os.environ.get(variable)))
    scope = Scope(None, current_folder(), askers) if args.session is None else Scope(bounded_name(args.session))
    hits = search_in_turn(map(_caught_up, stores.to_read(args)), words, scope=scope, limit=args.limit or PAGE_HITS)
    if not hits:
        complain(NOTHING)
        return 1
    lines = render(hits, None if args.limit else PAGE_BYTES).encode() + b"\n"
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
