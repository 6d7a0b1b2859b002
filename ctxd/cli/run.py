"""Run a command and print its output, shortened if it is large. The exit code is the command's.

A shortened output links to the whole, which `ctxd get` prints. This works with or without the daemon.

The command's stdout and stderr are read as one, and no shell is involved. If it prints and then runs on for 2 seconds,
you see its progress.

examples:
  ctxd run -- pytest -v
  ctxd run -- sh -c 'make && make test'
"""

import argparse
import base64
import os
import shlex
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ctxd.cli import options
from ctxd.cli.command import Command
from ctxd.cli.preview import Preview
from ctxd.cli.terminal import cannot_run, complain, size, write_out
from ctxd.daemon import embedded
from ctxd.errors import CtxdError
from ctxd.projects import current_folder

if TYPE_CHECKING:
    from ctxd.store.spool import Spool

MAX_OUTPUT_BYTES = 47 * 2**20  # in base64, this fits the default `max_frame_bytes`


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", metavar="ID", help="the session to count the output in")
    options.add_locations(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND...", help="the program to run")


def run(args: argparse.Namespace) -> int:
    _fill_closed_streams()
    arguments = options.program(args.command)
    if not arguments:
        complain("no command to run; try `ctxd run -- pytest -v`")
        return 2
    folder = current_folder()  # the command may remove it
    try:
        command = Command(arguments)
    except OSError as error:
        hint = "; for a shell line use `ctxd run -- sh -c '...'`" if " " in arguments[0] else ""
        return cannot_run(arguments[0], error, hint)
    output = _HeldOutput(args, folder)
    with command.receiving_signals():
        try:
            for chunk in command.output():
                output.add(chunk)
        except BrokenPipeError:  # the command learns that its reader has gone, as it would without ctxd
            command.stop_reading()
        code = command.exit_code()
    later = _spool(args) if command.left_a_writer else None
    if command.left_a_writer:
        command.keep_reading(later.add if later else lambda chunk: None)
    output.finish(shlex.join(arguments), code)
    if later:
        complain(f"something that the command started is still running; what it prints goes to {later.path}")
    return code


class _HeldOutput:
    """Held back until the command ends, but for a preview."""

    def __init__(self, args: argparse.Namespace, folder: str | None) -> None:
        self._args = args
        self._folder = folder
        self._held = bytearray()
        self._preview = Preview(at_terminal=sys.stdin.isatty())
        self._spool: Spool | None = None
        self._too_large = False
        self._began = time.monotonic()
        self._quoted = False
        self._mid_line = False

    def add(self, chunk: bytes) -> None:
        if self._too_large:
            write_out(chunk)
            return
        self._held += chunk
        if len(self._held) > MAX_OUTPUT_BYTES:
            complain(f"the output is larger than {size(MAX_OUTPUT_BYTES)}, and passes unchanged")
            self._too_large = True
            try:
                self._print_the_rest()
            finally:  # or it would be summarised at the end, for a reader that has gone
                self._held.clear()
            return
        had_begun = self._preview.begun
        passed, quoted = self._preview.see(self._held, time.monotonic())
        if self._preview.begun and not had_begun:
            self._spool, chunk = _spool(self._args), bytes(self._held)
        if self._spool and chunk:
            self._spool.add(chunk)
        if passed:
            write_out(passed)
            self._mid_line = not passed.endswith(b"\n")
        if quoted:
            self._quote(quoted)

    def finish(self, command: str, code: int) -> None:
        summary = _shortened(self._args, self._folder, command, bytes(self._held), code) if self._held else None
        if summary is None or len(self._held) <= self._preview.passed_bytes:
            self._print_the_rest()
        else:
            write_out(b"\n" * self._mid_line + summary)
        if self._spool:
            self._spool.remove()

    def _print_the_rest(self) -> None:
        if self._quoted:  # or, with both streams in one, the rest would seem to follow on from the quote
            self._note(
                "here is the rest of the output, in order" if self._preview.passed_bytes else "here is all of it"
            )
        write_out(bytes(self._held[self._preview.passed_bytes :]))

    def _quote(self, lines: bytes) -> None:
        heading = f"running for {time.monotonic() - self._began:.0f} s, {size(len(self._held))} so far"
        if self._spool and not self._quoted:
            heading += f" (in {self._spool.path} until it ends)"
        self._note(f"{heading}; the latest", lines)
        self._quoted = True

    def _note(self, heading: str, lines: bytes = b"") -> None:
        """On stderr, so that an output that ends up unchanged is on stdout exactly."""
        note = b"\n" * self._mid_line + os.fsencode(f"ctxd: {heading}:\n") + lines
        with suppress(OSError):
            os.write(sys.stderr.fileno(), note)
        self._mid_line = not note.endswith(b"\n")


def _fill_closed_streams() -> None:
    """After `2>&-` the next file to be opened would become stderr. The command does not inherit these."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115


def _spool(args: argparse.Namespace) -> "Spool | None":
    from ctxd.store import standby
    from ctxd.store.spool import Spool

    with suppress(CtxdError, OSError):
        return Spool(standby.writable(options.sources(args).load().store.dir), MAX_OUTPUT_BYTES)
    return None


def _shortened(args: argparse.Namespace, folder: str | None, command: str, output: bytes, code: int) -> bytes | None:
    """None if the output stays as it is."""
    request = {
        "type": "ctxd.run",
        "output": base64.b64encode(output).decode(),
        "command": command,
        "exit_code": code,
        "session": args.session,
        "cwd": folder,
    }
    try:
        reply = embedded.request(options.sources(args), request)
    except CtxdError as error:
        complain(f"{error}; the output is unchanged")
        return None
    if reply["message"]:
        print(reply["message"], file=sys.stderr)
    return (str(reply["replacement"]).rstrip("\n") + "\n").encode() if reply["replacement"] else None
