"""Takes stories one at a time and shows them as the flags ask. Memory holds only the first few, and the total."""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import IO

from ctxd.cli.stories import cut_text, text
from ctxd.cli.terminal import complain, counted, write_out
from ctxd.errors import CtxdError
from ctxd.framing import jsontext
from ctxd.report.cut_contents import CutContents
from ctxd.report.report_builder import add_up
from ctxd.report.story import Story, Texts, Total

MAX_TOLD_IN_FULL = 3  # more sessions get a line each
_IN_MEMORY = 2**20

TextsOf = Callable[[int], Texts]  # by an output's place
CutOf = Callable[[int], CutContents]  # by a cut's


def add_flags(parser: argparse.ArgumentParser) -> None:
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--cut", metavar="N", type=int, help="print what a session's Nth cut did")
    parser.add_argument("--html", metavar="FILE", help="also write an HTML page that shows each change")


class ReportWriter(ExitStack):
    def __init__(self, args: argparse.Namespace, *, replayed: bool, named: bool = False) -> None:
        """`named` says that one session was asked for, so that it is told in full with all its sub-agents."""
        super().__init__()
        if args.cut is not None and args.cut < 1:
            raise CtxdError("--cut takes a cut's number, counted from 1")
        self.total = Total()
        self._args, self._replayed, self._named = args, replayed, named
        self._first: list[Story] = []
        self._lines = self._spool()
        self._most_cuts = 0
        self._waiting: tuple[Story, TextsOf, CutOf] | None = None  # the page lays out a lone session in its own way
        self._page = None
        if args.html is not None:
            _check_page_file(args.html)
            from ctxd.cli.stories.page import Page

            self._page = Page(self._spool(), replayed=replayed, wanted_cut=args.cut)

    def add(self, story: Story, texts_of: TextsOf, cut_of: CutOf) -> None:
        add_up(self.total, story)
        if self._args.cut:
            self._add_cut(story, self._args.cut, cut_of)
        elif self._args.json:
            self._lines.write("," * (self.total.sessions > 1) + _json(story))
        else:
            self._lines.write(text.row(story) + "\n")
            self._first += [story] if self._named or self.total.sessions <= MAX_TOLD_IN_FULL else []
        if self._page and self._waiting:
            self._page.add(*self._waiting, alone=False)
        self._waiting = story, texts_of, cut_of

    def show(self) -> None:
        if self._args.cut and self._args.cut > self._most_cuts:
            has = "the session has" if self.total.sessions == 1 else "no session has more than"
            why = f"{has} {counted(self._most_cuts, 'cut')}" if self._most_cuts else "nothing was cut"
            raise CtxdError(f"there is no cut {self._args.cut}: {why}")
        if self._page:
            if self._waiting:
                self._page.add(*self._waiting, alone=self.total.sessions == 1)
            self._page.write(self._args.html, self.total)
        self._lines.seek(0)
        for piece in self._as_json() if self._args.json else (f"{line}\n" for line in self._as_text()):
            write_out(piece.encode())
        if self._page:
            complain(f"wrote {self._args.html}")

    def _add_cut(self, story: Story, number: int, cut_of: CutOf) -> None:
        if number <= story.cuts:
            lines = cut_text.details(story, number, cut_of(number - 1), replayed=self._replayed)
            self._lines.write("\n\n" * (number <= self._most_cuts) + "".join(f"{line}\n" for line in lines))
        self._most_cuts = max(self._most_cuts, story.cuts)

    def _as_json(self) -> Iterable[str]:
        yield '{"sessions":['
        yield from iter(lambda: self._lines.read(2**16), "")
        yield f'],"total":{_json(self.total)}}}\n'

    def _as_text(self) -> Iterable[str]:
        sessions = self.total.sessions
        if self._args.cut:
            yield from (line.removesuffix("\n") for line in self._lines)
            return
        if not sessions:
            yield "No sessions yet. `ctxd install AGENT` plugs an agent in, and `ctxd replay AGENT` needs no install."
        elif len(self._first) == sessions:
            for at, story in enumerate(self._first):
                yield from ["", ""] if at else []
                yield from text.details(story, replayed=self._replayed, alone=sessions == 1)
        else:
            yield text.HEADINGS
            yield from (line.rstrip() for line in self._lines)
            yield text.legend(self._replayed)
        if sessions > 1:
            yield from ["", "", *text.in_all(self.total, replayed=self._replayed)]

    def _spool(self) -> IO[str]:
        return self.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY, "w+", encoding="utf-8"))


def _json(value: object) -> str:
    return jsontext.printable(jsontext.encode(value)).decode()


def _check_page_file(file: str) -> None:
    """Before the work, which may be long."""
    if file.lower().endswith((".jsonl", ".json", ".gz", ".db")):
        raise CtxdError(f"--html takes the page to write, and {file} looks like a transcript")
    if os.path.isdir(file) or not file or not os.path.isdir(os.path.dirname(os.path.abspath(file))):
        raise CtxdError(f"--html takes a file in a folder that exists, not {file!r}")
