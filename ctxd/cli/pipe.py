"""Pass an agent's or a model API's stream, in SSE or JSONL, from stdin to stdout.

Large tool results are shortened, and a `ctxd.signal` frame is added when the window is filling. All else passes byte
for byte. This works with or without the daemon, and goes on if the daemon dies midway.

example:
  claude -p "fix the tests" --output-format stream-json --verbose | ctxd pipe
"""

import argparse
import socket
import sys
import threading
import time
from concurrent.futures import Future

from ctxd.cli import options
from ctxd.cli.terminal import complain, write_out
from ctxd.client.stream_relay import StreamRelay
from ctxd.config_sources import Sources
from ctxd.daemon import embedded
from ctxd.errors import CtxdError, DaemonUnavailable
from ctxd.projects import current_folder

_LOOK_EVERY_S = 0.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", metavar="ID", help="the session that the stream belongs to")
    parser.add_argument("--model", metavar="NAME", help="the model, where the stream does not say")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    if sys.stdin.isatty():
        complain("reading a stream from the terminal; Ctrl-D ends it")
    hello = {"session": args.session, "model": args.model, "cwd": current_folder()}
    relay = StreamRelay(sys.stdin.fileno(), write_out, hello)
    try:
        _pass_on(relay, options.sources(args), args.session)
    except CtxdError as error:
        complain(f"{error}; the stream passes unchanged")
        relay.unchanged()
        return 1
    return 0


def _pass_on(relay: StreamRelay, sources: Sources, session: str | None) -> None:
    daemon = embedded.to_daemon(sources, session=session)
    while True:
        if daemon:
            try:
                relay.through(daemon)
                return
            except DaemonUnavailable as error:
                complain(f"{error}; carrying on in this process")
        here, found = embedded.start(sources), _look_for_daemon(sources, session)
        if relay.through(here, leave=found.done):
            return
        daemon = found.result()


def _look_for_daemon(sources: Sources, session: str | None) -> Future[socket.socket]:
    """In a thread, so that a daemon that hangs holds up no frame."""
    found = Future[socket.socket]()

    def look() -> None:
        while not found.done():
            time.sleep(_LOOK_EVERY_S)
            if conn := embedded.to_daemon(sources, session=session):
                found.set_result(conn)

    threading.Thread(target=look, daemon=True).start()
    return found
