"""Reads a brief that has come back as text, because a caller kept it or a person pasted it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from ctxd.refs import REF_PATTERN
from ctxd.session import brief_form as form
from ctxd.session import brief_thread, brief_work
from ctxd.session.brief_form import Block
from ctxd.session.brief_thread import Entry
from ctxd.session.journal import Journal
from ctxd.session.notes import Notes
from ctxd.text import BRIEF_TITLE, clip
from ctxd.tiers.policy import MAX_NOTES_BYTES

_MAX_TITLES = 8  # that are tried in one message
_MAX_LINE_BYTES = 4096
_TITLE = re.compile(rf"(?:{re.escape(form.PREAMBLE_TITLE)}|{re.escape(BRIEF_TITLE)})(\r?\n)")
_FENCE = re.compile("`{3,}")
_LINKED_PATH = re.compile(rf"/({REF_PATTERN})\s*$")
_GAP = re.compile(r"\((\d{1,9}) more ")

_Blocks = list[tuple[str, Block]]  # each with its heading


def read(text: str) -> Journal | None:
    """What the first brief in a text holds."""
    return next((_journal(blocks) for blocks, _, _ in _briefs(text)), None)


def thread_in(text: str) -> list[Entry]:
    """The thread of the first brief in a text."""
    return next((list(brief_thread.read(blocks)) for blocks, _, _ in _briefs(text)), [])


def spans(text: str) -> list[tuple[int, int]]:
    """Where each brief in a text starts and ends."""
    return [(start, end) for _, start, end in _briefs(text)]


def linked_refs(text: str) -> tuple[list[str], list[str]]:
    """What the briefs in a message link to: their transcripts, and all else. A link that they quote is not theirs."""

    def under(*headings: str) -> list[str]:
        lines = (block.line for heading, block in blocks if heading in headings)
        return [found[1] for line in lines if (found := _LINKED_PATH.search(line))]

    blocks = [each for blocks, _, _ in _briefs(text) for each in blocks]
    wholes = [entry.ref for entry in brief_thread.read(blocks) if entry.ref]
    return under(BRIEF_TITLE), [*wholes, *under(form.FAILURES, form.OUTPUTS)]


def _briefs(text: str) -> Iterator[tuple[_Blocks, int, int]]:
    """The blocks of each, and where it starts and ends."""
    end = 0
    for title in islice(_TITLE.finditer(text), _MAX_TITLES):
        if title.start() >= end and (parsed := _blocks(text[title.start() :], title[1])):
            end = title.start() + parsed[1]
            yield parsed[0], title.start(), end


def _blocks(text: str, newline: str) -> tuple[_Blocks, int] | None:
    """The brief's blocks and its length. None if it has no end."""
    blocks: _Blocks = []
    heading, fence, inside, at = "", "", list[str](), 0
    for line in text.split(newline):
        if fence and line == fence:
            blocks.append((heading, Block(quote="\n".join(inside))))
            fence, inside = "", []
        elif fence:
            inside.append(line)
        elif _FENCE.fullmatch(line):
            fence = line
        elif line.startswith(form.END):
            return blocks, at + len(form.END)
        elif at and (line == form.PREAMBLE_TITLE or (line == BRIEF_TITLE and heading != form.PREAMBLE_TITLE)):
            return None  # the title before was only mentioned
        elif line.startswith("#"):
            heading = line
        elif line:
            blocks.append((heading, Block(clip(line, _MAX_LINE_BYTES))))
        at += len(line) + len(newline)
    return None


def _journal(blocks: _Blocks) -> Journal:
    journal, sections = Journal(), defaultdict[str, list[Block]](list)
    entries = list(brief_thread.read(blocks))
    journal.keep([entry.message for entry in entries if entry.kind == "person"])
    notes = (Notes(clip(entry.text, MAX_NOTES_BYTES), entry.name) for entry in entries if entry.kind == "notes")
    journal.notes = next(notes, None)
    for heading, block in blocks:
        sections[heading].append(block)
        if gap := _GAP.match(block.line):
            journal.dropped = int(gap[1])
        elif heading == BRIEF_TITLE and block.line.startswith(form.TRANSCRIPT):
            journal.transcript = block.line.removeprefix(form.TRANSCRIPT)
    brief_work.read_into(journal, sections)
    return journal
