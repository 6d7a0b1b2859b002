"""Print the brief from which a fresh context can carry on a session's work.

With no SESSION it takes this project's last session that has work in it. `ctxd sessions` lists them.

example:
  ctxd handoff > brief.md
"""

import argparse
import sys

from ctxd.cli import options
from ctxd.cli.terminal import complain, printable
from ctxd.daemon import embedded
from ctxd.projects import current_folder


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session", metavar="SESSION", nargs="?", help="a session's name, or the start of one in this project"
    )
    parser.add_argument("--agent", metavar="ID", help="a sub-agent of that session")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    request: dict[str, object] = {
        "type": "ctxd.handoff",
        "session": args.session,
        "agent": args.agent,
        "cwd": current_folder(),
    }
    reply = embedded.request(options.sources(args), request | {"prefix": True})
    brief = str(reply["brief"])
    if sys.stdout.isatty():
        print("\n".join(printable(line.expandtabs()) for line in brief.rstrip("\n").split("\n")))
    else:
        sys.stdout.buffer.write(brief.encode())
    if reply["anchor"] and sys.stderr.isatty():
        complain(f"this is the brief of {reply.get('session')}; `ctxd get {reply['anchor']}` prints it again")
    return 0
