"""Print a session's brief: your messages, the state of the work and a link to the whole transcript.

Give it to any agent to carry the work on. With no SESSION it takes this project's latest session in which some work was
done. `ctxd sessions` lists them.

example:
  ctxd handoff > brief.md
"""

import argparse
import sys

import msgspec

from ctxd.cli import options
from ctxd.cli.terminal import complain, printable
from ctxd.daemon import embedded
from ctxd.errors import CtxdError
from ctxd.projects import current_folder
from ctxd.session.listing import Listed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session", metavar="SESSION", nargs="?", help="a session's id, or the start of one in this project"
    )
    parser.add_argument("--agent", metavar="ID", help="print the brief of this sub-agent instead")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    sources, folder = options.sources(args), current_folder()
    request = {"type": "ctxd.handoff", "session": args.session, "agent": args.agent, "cwd": folder}
    try:
        reply = embedded.request(sources, request)
    except CtxdError:  # a whole name reaches a session from anywhere, and its start only from its project
        if args.session is None or folder is None:
            raise
        chosen = msgspec.convert(embedded.request(sources, request | {"type": "ctxd.choose"})["session"], Listed)
        reply = embedded.request(sources, request | {"session": chosen.session})
    brief = str(reply["brief"])
    if sys.stdout.isatty():
        print("\n".join(printable(line.expandtabs()) for line in brief.rstrip("\n").split("\n")))
    else:
        sys.stdout.buffer.write(brief.encode())
    if reply["anchor"] and sys.stderr.isatty():
        complain(f"this is the brief of {reply.get('session')}; `ctxd get {reply['anchor']}` prints it again")
    return 0
