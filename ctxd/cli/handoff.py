"""Print the brief from which a fresh context can carry on a session's work.

With no SESSION it takes the latest one in this folder. `ctxd status` lists them all.

example:
  ctxd handoff > brief.md
"""

import argparse
import os
import sys

from ctxd.cli import options
from ctxd.cli.terminal import complain, printable
from ctxd.daemon import embedded


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", nargs="?")
    parser.add_argument("--agent", metavar="ID", help="a sub-agent of that session")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    folder = os.getcwd() if args.session is None else None
    request = {"type": "ctxd.handoff", "session": args.session, "agent": args.agent, "cwd": folder}
    reply = embedded.request(options.sources(args), request)
    brief = str(reply["brief"])
    if sys.stdout.isatty():
        print("\n".join(printable(line.expandtabs()) for line in brief.rstrip("\n").split("\n")))
    else:
        sys.stdout.buffer.write(brief.encode())
    if reply["anchor"] and sys.stderr.isatty():
        complain(f"this brief is stored; `ctxd get {reply['anchor']}` prints it again")
    return 0
