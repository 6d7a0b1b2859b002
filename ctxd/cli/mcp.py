"""Wrap a stdio MCP server, so that its large results reach the model shortened, with a link to the whole.

Put `ctxd mcp --` before the server's command in your MCP client's settings. It adds the tools ctxd_get and ctxd_search,
which read what is stored. With no server, it offers only those two.

example:
  ctxd mcp -- npx -y @modelcontextprotocol/server-filesystem ~/project
"""

import argparse
import os
from functools import partial

from ctxd import paths
from ctxd.cli import options, stores
from ctxd.cli.terminal import cannot_run, complain
from ctxd.mcp.child import Child
from ctxd.mcp.link import Link
from ctxd.mcp.serve import serve_alone, serve_around
from ctxd.projects import current_folder
from ctxd.retrieval.fetches import count_fetch
from ctxd.retrieval.retriever import Retriever
from ctxd.store import Scope


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)
    parser.add_argument("server", nargs=argparse.REMAINDER, metavar="-- SERVER...", help="the server's command")


def run(args: argparse.Namespace) -> int:
    command = options.program(args.server)
    count = partial(count_fetch, stores.locations(args))
    retriever = Retriever(partial(stores.to_read, args), count, Scope(folder=current_folder()))
    if not command:
        serve_alone(retriever)
        return 0
    try:
        if os.environ.get(paths.IN_DELEGATE):
            os.execvp(command[0], command)
        child = Child(command)
    except OSError as error:
        return cannot_run(command[0], error)
    return serve_around(child, Link(partial(options.sources, args), complain), retriever)
