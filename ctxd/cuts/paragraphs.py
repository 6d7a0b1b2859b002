"""Divides a text into paragraphs, and joins some of them again with a mark for each gap."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from ctxd.cuts.definitions import LINE_NUMBER
from ctxd.session.brief_thread import GAP

_LEAST_CHARS, _MOST_CHARS = 60, 350
_MAX_HEADING_CHARS = 120
_END_CHARS = 100_000  # of a longer text, only this much at each end is offered

_LINE = re.compile(r"[^\n]+\n?|\n")
_MARGIN = re.compile(rf"{LINE_NUMBER}?\s*")
_BLANK = re.compile(rf"(?>{LINE_NUMBER}?[^\S\n]*+(?:\n|\Z))*+")
_HEADING = re.compile(r"#{1,6} \S.*|\*\*[^*]+\*\*:?")
# Where a long line may end, best first: after a sentence, between words, anywhere.
_BREAKS = [re.compile(rf".{{{_LEAST_CHARS},{_MOST_CHARS}}}{end}") for end in (r"(?:[.!?;] |[。！？；।])", " ", "")]


class Paragraph(NamedTuple):
    start: int
    end: int
    is_code: bool = False
    heading: str = ""  # the line that it stands under, unless it opens with that line
    own_heading: str = ""  # the last that it holds


def split(text: str) -> list[Paragraph]:
    """A heading or a lead-in stays with what follows it. The marks of earlier gaps belong to no paragraph."""
    if len(text) <= _MOST_CHARS and "\n" not in text:
        return [Paragraph(0, len(text))] if text.strip() not in ("", GAP) else []
    found: list[Paragraph] = []
    heading, in_fence, is_open, follows_a_break = "", False, False, False
    for start, end in _lines(text):
        line = _MARGIN.sub("", text[start:end], count=1).rstrip()
        if line in ("", GAP):
            is_open, follows_a_break = is_open and not line, not in_fence
            continue
        is_fence = line.startswith("```")
        title = line if not in_fence and len(line) <= _MAX_HEADING_CHARS and _HEADING.fullmatch(line) else ""
        is_code = in_fence or is_fence
        starts_anew = follows_a_break or title or (is_fence and not in_fence)
        last = found[-1] if is_open else None
        if last and (last.end - last.start < _LEAST_CHARS or (not starts_anew and end - last.start <= _MOST_CHARS)):
            found[-1] = Paragraph(last.start, end, is_code and last.is_code, last.heading, title or last.own_heading)
        else:
            found.append(Paragraph(start, end, is_code, "" if title else heading, title))
        heading = title or heading
        is_open, follows_a_break, in_fence = end != _END_CHARS, is_fence and in_fence, in_fence != is_fence
    return found


def joined(text: str, paragraphs: Sequence[Paragraph], chosen: Container[int]) -> str:
    """The text itself if all of it is chosen. A paragraph that would stand under another heading gets its own."""
    runs: list[Paragraph] = []
    for each in (paragraph for at, paragraph in enumerate(paragraphs) if at in chosen):
        if runs and _BLANK.fullmatch(text, runs[-1].end, each.start):
            runs[-1] = runs[-1]._replace(end=each.end, own_heading=each.own_heading or runs[-1].own_heading)
        else:
            runs.append(each)
    lines, above = list[str](), ""
    for run in runs:
        if lines or not _BLANK.fullmatch(text, 0, run.start):
            lines += [GAP, run.heading, GAP] if above and run.heading not in ("", above) else [GAP]
        lines.append(text[run.start : run.end].strip("\r\n"))
        above = run.own_heading or (above and run.heading)
    lines += [GAP] if runs and not _BLANK.fullmatch(text, runs[-1].end) else []
    return text if len(lines) == 1 else "\n".join(lines)


def _lines(text: str) -> Iterator[tuple[int, int]]:
    is_too_long = len(text) > 2 * _END_CHARS
    for first, stop in ((0, _END_CHARS), (len(text) - _END_CHARS, len(text))) if is_too_long else ((0, len(text)),):
        for line in _LINE.finditer(text, first, stop):
            start, end = line.span()
            while end - start > _MOST_CHARS + _LEAST_CHARS:
                piece = next(filter(None, (pattern.match(text, start) for pattern in _BREAKS)))
                yield piece.span()
                start = piece.end()
            yield start, end
