"""Show how full each session's window is, the latest warnings and cuts, and what has been saved, live.

`q` or Ctrl-C ends it. Into a pipe it prints once.

example:
  ctxd top
"""

import argparse
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.text import Text

from ctxd.cli import options
from ctxd.cli.dashboard import dashboard
from ctxd.cli.status import snapshot
from ctxd.cli.terminal import printable
from ctxd.config_sources import Sources
from ctxd.errors import CtxdError

_REFRESH_S = 1.0
_OTHER_ROWS = 15  # the summary above the sessions, and the signals below


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    sources, console = options.sources(args), Console()
    if not sys.stdout.isatty():
        console.width = 140
        console.print(dashboard(snapshot(sources, 50), time.time(), console.width, gauges=True))
        return 0
    with (
        suppress(KeyboardInterrupt),
        _single_keys() as keyboard,
        Live(console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            live.update(_screen(sources, console), refresh=True)
            if select.select(keyboard, [], [], _REFRESH_S)[0] and os.read(keyboard[0], 1) in (b"q", b"Q", b""):
                break
    return 0


def _screen(sources: Sources, console: Console) -> RenderableType:
    try:
        state = snapshot(sources, min(1000, max(3, console.height - _OTHER_ROWS)))
    except CtxdError as error:
        return Text(printable(str(error)), "red")
    return dashboard(state, time.time(), console.width, gauges=True)


@contextmanager
def _single_keys() -> Iterator[list[int]]:
    if not sys.stdin.isatty():
        yield []
        return
    keyboard = sys.stdin.fileno()
    modes = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    try:
        yield [keyboard]
    finally:
        termios.tcsetattr(keyboard, termios.TCSADRAIN, modes)
