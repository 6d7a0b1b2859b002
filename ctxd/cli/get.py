"""Print a stored original, or a part of it. It works with the daemon down.

A bare get prints the exact original if it is at most 1 MiB or goes to a file. Anything
else is cut to a page of 64 KiB, and stderr says how to read on; --all lifts that.

A session's transcript is read by --turn or --grep, in numbered pages that clip long
lines. There --grep also looks in the long texts that the transcript links to.

example:
  ctxd get 3fa9c2 --lines 120:180
  ctxd get 3fa9c2 --grep '(?i)error|panic' --context 3
  ctxd get 3fa9c2 --pointer /items/0/name
  ctxd get 7c01be --turn 40:45
"""

import argparse
import os
import re
import shlex
import stat
import sys

from ctxd.cli import options, stores
from ctxd.cli.terminal import complain, printable
from ctxd.errors import CtxdError
from ctxd.projects import current_folder
from ctxd.refs import PAGE_BYTES, to_text
from ctxd.retrieval import paging
from ctxd.retrieval.fetches import count_fetch
from ctxd.retrieval.parts import Part
from ctxd.session.ledger import Fetch
from ctxd.store import Scope, names, read_from_first

WHOLE_BYTES = 2**20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ref", metavar="REF", help="a ref or the path in a link; in its project, a prefix will do")
    span = parser.add_mutually_exclusive_group()
    span.add_argument("--lines", metavar="A:B", help="lines A to B, counted from 1, both included")
    span.add_argument("--bytes", metavar="A:B", help="bytes A to B, counted from 0, both included")
    span.add_argument("--turn", metavar="A:B", help="of a transcript, one turn or turns A to B")
    parser.add_argument("--grep", metavar="RE", help="the lines that match a Python regular expression, numbered")
    parser.add_argument("--context", metavar="N", type=int, default=0, help="with --grep, N lines around each match")
    parser.add_argument("--pointer", metavar="P", help="the value at a JSON pointer; the other flags then apply to it")
    parser.add_argument("--page", metavar="N", type=int, help="of a transcript, this page of what was asked for")
    parser.add_argument("--all", action="store_true", help="do not stop at a page")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    in_turn, scope = stores.to_read(args), Scope(folder=current_folder())  # it keeps the one that answers open
    store, data = read_from_first(in_turn, args.ref, scope)
    ref = names.ref_for(args.ref, data)
    part = Part(**{name: getattr(args, name) for name in Part.__struct_fields__})
    flags = part.described("--")
    if not flags and (args.all or len(data) <= WHOLE_BYTES or stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)):
        page = paging.Page(data)
    else:
        page = part.of(data, ref, store, scope, None if args.all else PAGE_BYTES)
    sys.stdout.buffer.write(_inert(page.body) if sys.stdout.isatty() else page.body)
    sys.stdout.flush()
    count_fetch(stores.locations(args), Fetch(route="ctxd get", size=len(page.body), ref=ref, part=flags or None))
    if page.more and not page.body:
        raise CtxdError(page.more)
    if page.more:
        complain(page.more + (f" --store {shlex.quote(args.store)}" if args.store else ""))
    return 0


def _inert(body: bytes) -> bytes:
    text = to_text(body).replace("\r\n", "\n").removesuffix("\n")
    spelled = re.sub(r"[^\n\t -~]+", lambda run: printable(run[0]), text)
    return (spelled + "\n" * bool(body)).encode()
