"""Show each session's folder and task, how full its window is, and what has been saved.

With no daemon it shows what the store remembers, and exits 1.

examples:
  ctxd status
  ctxd status --json | jq '.sessions[] | {session, percent}'
"""

import argparse
import sys
import time

import msgspec

from ctxd.cli import options
from ctxd.cli.terminal import complain, write_out
from ctxd.config_sources import Sources
from ctxd.daemon import embedded
from ctxd.engine.snapshot import Snapshot
from ctxd.framing import jsontext


def configure(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print one JSON object")
    formats.add_argument(
        "--prometheus", action="store_true", help="print Prometheus metrics, and exit 0 even with no daemon"
    )
    options.add_locations(parser)


def snapshot(sources: Sources, limit: int) -> Snapshot:
    return msgspec.convert(embedded.request(sources, {"type": "ctxd.status", "limit": limit})["status"], Snapshot)


def run(args: argparse.Namespace) -> int:
    sources = options.sources(args)
    state = snapshot(sources, 1000 if args.json else 50)
    if args.prometheus:
        from ctxd.cli.prometheus import exposition

        write_out(exposition(state).encode())
        return 0
    if args.json:
        write_out(jsontext.printable(msgspec.json.encode(state)) + b"\n")
    else:
        from ctxd.cli.dashboard import dashboard
        from ctxd.cli.session_table import as_text

        sys.stdout.write(as_text(lambda width: dashboard(state, time.time(), width, gauges=False)))
    if not state.daemon:
        complain(f"no daemon with these settings answers at {sources.socket}; start one with `ctxd serve`")
    return 0 if state.daemon else 1
