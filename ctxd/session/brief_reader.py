"""Reads a brief that has come back as text, because a caller kept it or a person pasted it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from ctxd.refs import REF_PATTERN
from ctxd.session import brief_form as form
from ctxd.session import brief_work
from ctxd.session.brief_form import Block
from ctxd.session.journal import Journal
from ctxd.session.user_messages import UserMessage
from ctxd.text import clip
from ctxd.tiers.policy import BRIEF_TITLE

_MAX_TITLES = 8  # that are tried in one message
_MAX_LINE_BYTES = 4096
_TITLE = re.compile(rf"(?:{re.escape(form.PREAMBLE_TITLE)}|{re.escape(BRIEF_TITLE)})(\r?\n)")
# The last two are in briefs that earlier releases wrote.
_REQUEST_HEADINGS = (form.PREAMBLE_TITLE, form.REQUESTS, "## First request", "## Latest request")
_FENCE = re.compile("`{3,}")
_LINKED_PATH = re.compile(rf"/({REF_PATTERN})\s*$")
_OCCASIONS = [re.compile(line.format(r"(`+) ?(.+?) ?\1")) for line in (form.ANSWER, form.REFUSAL)]
_GAP = re.compile(r"\((\d{1,9}) more ")


def read(text: str) -> Journal | None:
    """What the first brief in a text holds."""
    return next((_journal(sections) for sections, _, _ in _briefs(text)), None)


def spans(text: str) -> list[tuple[int, int]]:
    """Where each brief in a text starts and ends."""
    return [(start, end) for _, start, end in _briefs(text)]


def linked_refs(text: str) -> tuple[list[str], list[str]]:
    """What the briefs in a message link to: their transcripts, and all else. A link that they quote is not theirs."""

    def under(*headings: str) -> list[str]:
        lines = (block.line for sections in briefs for heading in headings for block in sections[heading])
        return [found[1] for line in lines if (found := _LINKED_PATH.search(line))]

    briefs = [sections for sections, _, _ in _briefs(text)]
    return under(BRIEF_TITLE), under(*_REQUEST_HEADINGS, form.FAILURES, form.OUTPUTS)


def _briefs(text: str) -> Iterator[tuple[dict[str, list[Block]], int, int]]:
    """The sections of each, and where it starts and ends."""
    end = 0
    for title in islice(_TITLE.finditer(text), _MAX_TITLES):
        if title.start() >= end and (parsed := _sections(text[title.start() :], title[1])):
            end = title.start() + parsed[1]
            yield parsed[0], title.start(), end


def _sections(text: str, newline: str) -> tuple[dict[str, list[Block]], int] | None:
    """The blocks under each heading, and the brief's length. None if it has no end."""
    sections: dict[str, list[Block]] = defaultdict(list)
    heading, fence, inside, at = "", "", list[str](), 0
    for line in text.split(newline):
        if fence and line == fence:
            sections[heading].append(Block(quote="\n".join(inside)))
            fence, inside = "", []
        elif fence:
            inside.append(line)
        elif _FENCE.fullmatch(line):
            fence = line
        elif line.startswith(form.END):
            return sections, at + len(form.END)
        elif at and (line == form.PREAMBLE_TITLE or (line == BRIEF_TITLE and heading != form.PREAMBLE_TITLE)):
            return None  # the title before was only mentioned
        elif line.startswith("#"):
            heading = line
        elif line:
            sections[heading].append(Block(clip(line, _MAX_LINE_BYTES)))
        at += len(line) + len(newline)
    return None


def _journal(sections: dict[str, list[Block]]) -> Journal:
    journal, requests = Journal(), []
    said = [block for heading in _REQUEST_HEADINGS for block in sections[heading]]
    for above, (block, below) in zip([Block(), *said], form.with_next(said), strict=False):
        if block.quote:
            whole = form.LINKED_REF.search(below.line)
            question, refused = (found[2] if (found := line.fullmatch(above.line)) else "" for line in _OCCASIONS)
            requests.append(UserMessage(block.quote, whole[1] if whole else None, question, refused))
        elif gap := _GAP.match(block.line):
            journal.dropped = int(gap[1])
    journal.keep(requests)
    for block in sections[BRIEF_TITLE]:
        if block.line.startswith(form.TRANSCRIPT):
            journal.transcript = block.line.removeprefix(form.TRANSCRIPT)
    brief_work.read_into(journal, sections)
    return journal
