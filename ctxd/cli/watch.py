"""Print every session's signals as they happen, one JSON object a line, until the daemon stops.

A signal says that a window is filling or has overflowed, or that a cut has made room.

example:
  ctxd watch | jq -r '"\\(.session): \\(.message)"'
"""

import argparse
import sys

from ctxd import paths
from ctxd.cli import options
from ctxd.cli.terminal import complain, write_out
from ctxd.client import wire
from ctxd.errors import DaemonUnavailable
from ctxd.framing import jsontext


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    try:
        conn = wire.connect(paths.socket_file(args.socket, args.config))
    except DaemonUnavailable as error:
        raise DaemonUnavailable(f"{error}; start one with `ctxd serve`") from None
    with conn, conn.makefile("rb") as lines:
        conn.sendall(b'{"type":"ctxd.watch"}\n')
        try:
            subscribed = b"ctxd.watch.reply" in lines.readline(1024)
        except TimeoutError:
            subscribed = False
        if not subscribed:
            raise DaemonUnavailable("the daemon did not answer")
        if sys.stderr.isatty():
            complain("waiting for signals; Ctrl-C ends")
        conn.settimeout(None)
        for line in lines:
            if not line.startswith(b'{"type":"ctxd.signal"'):
                raise DaemonUnavailable("signals came faster than they were read, and the daemon gave up")
            if line.endswith(b"\n"):
                write_out(jsontext.printable(line))
    raise DaemonUnavailable("the daemon has stopped")
