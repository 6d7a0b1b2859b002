"""Marks the parts of an original that its excerpt shows. It goes by the text alone, so any excerpt will do."""

import re
from collections.abc import Iterator

from msgspec import Struct

_MARK = re.compile(r"\[(?:ctxd|…|\+\d+ similar)[^\]\n]*\]")
_GAP_END = re.compile(r"\[… lines? (?:\d+-)?(\d{1,9})")
_MIN_PIECE_CHARS = 8
_NEAR_CHARS, _FAR_CHARS = 300, 2**20
_EDGE_LINES, _EDGE_CHARS = 2, 300  # of a long hidden stretch, which stay in sight at each end


class Stretch(Struct, frozen=True):
    text: str
    hidden: bool
    tucked: str = ""  # a long stretch's middle; empty where the page has no room for it
    tucked_lines: int = 0
    tucked_chars: int = 0
    end: str = ""


def stretches(original: str, excerpt: str, room: int) -> Iterator[Stretch]:
    """The original in order. The middles of long hidden stretches get `room` characters between them."""
    done = 0
    for start, stop in [*_merged(sorted(_shown_spans(original, excerpt)), original), (len(original), len(original))]:
        if start > done:
            hidden = _tucked(original[done:start], room)
            room -= len(hidden.tucked)
            yield hidden
        if stop > start:
            yield Stretch(original[start:stop], hidden=False)
        done = stop


def _shown_spans(original: str, excerpt: str) -> Iterator[tuple[int, int]]:
    line_starts = [0, *(found.end() for found in re.finditer("\n", original))]
    at = 0
    for line in excerpt.splitlines():
        if gap := _GAP_END.match(line):  # so that a line which repeats is found in the right place
            at = line_starts[min(int(gap[1]), len(line_starts) - 1)]
        for piece in filter(str.strip, _MARK.split(line)):
            whole = _find(original, piece, at)
            for cell in [piece] if whole else piece.split("|"):  # JSON may be shown as a table
                if span := whole or _find(original, cell, at):
                    yield span
                    at = span[1] + 1


def _find(original: str, piece: str, at: int) -> tuple[int, int] | None:
    """Looks at `at`, then after it, then before it. A short piece could match anywhere, so it must be close."""
    if piece and original.startswith(piece, at):
        return at, at + len(piece)
    piece = piece.strip()
    if len(piece) < _MIN_PIECE_CHARS:
        start = original.find(piece, at, at + _NEAR_CHARS) if piece else -1
    elif (start := original.find(piece, at, at + _FAR_CHARS)) < 0:
        start = original.find(piece, max(0, at - _FAR_CHARS), at)
    return (start, start + len(piece)) if start >= 0 else None


def _merged(spans: list[tuple[int, int]], original: str) -> list[tuple[int, int]]:
    """Spans that only white space parts become one, and each takes its line's end."""
    merged: list[tuple[int, int]] = []
    for start, stop in spans:
        stop += original[stop : stop + 1] == "\n"
        if merged and not original[merged[-1][1] : start].strip():
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged


def _tucked(text: str, room: int) -> Stretch:
    lines = text.splitlines(keepends=True)
    start, end = "".join(lines[:_EDGE_LINES])[:_EDGE_CHARS], "".join(lines[-_EDGE_LINES:])[-_EDGE_CHARS:]
    middle = text[len(start) : len(text) - len(end)]
    if len(middle) <= _EDGE_CHARS:
        return Stretch(text, hidden=True)
    return Stretch(start, True, middle if len(middle) <= room else "", middle.count("\n"), len(middle), end)
