"""Shortens one line to the parts that matter: its ends, what was asked for, a failure, a link or a cursor."""

import re

from ctxd.tiers.summaries.output import RED
from ctxd.tiers.summaries.vocabulary import ANY_FAILURE

MAX_OPAQUE_BYTES = 4096  # longer than any link or cursor: it is encoded data
CURSOR = re.compile(rb"(?i:token|cursor|marker|continu|next|after)")

_SEARCHED_BYTES = 1 << 20
_MAX_KEPT = 2  # links and cursors
_LINK = re.compile(rb"https?://[^\s\"'<>\\|]++")
_VALUE = re.compile(rb"[\w+/=.~%-]{40,}+")
_LABEL_BYTES = 30

Span = tuple[int, int]


def clip(line: bytes, width: int, asked: re.Pattern[bytes] | None = None, *, opaque: bool = True) -> bytes:
    """About `width` bytes of the line. With `opaque`, a link or a cursor is never cut, though that takes more."""
    line = line.replace(RED, b"").rstrip()
    if len(line) <= width:
        return line
    room = max(width - 2 * len(mark(len(line))), width // 2)
    head = room * 3 // 4
    spans = [(0, head), (len(line) - room // 4, len(line))]
    if hits := _hits(line, asked, head - room // 8):
        each = room // 2 // len(hits)
        spans[:1] = [(0, room // 4), *((max(0, hit - each // 3), hit + each * 2 // 3) for hit in hits)]
    if opaque:
        spans += _opaque(line, spans)
    parts, done = [], 0
    for start, stop in sorted(spans):
        gap = mark(start - done)
        parts += [gap, line[start:stop]] if start - done > len(gap) else [line[done:stop]]
        done = max(done, stop)
    return b"".join(parts).decode(errors="ignore").encode()


def mark(size: int) -> bytes:
    return f"[…{size} bytes…]".encode()


def _hits(line: bytes, asked: re.Pattern[bytes] | None, head: int) -> list[int]:
    """Where the line matches the call, or else tells of a failure, unless its start shows that."""
    for pattern in (asked, ANY_FAILURE):
        if pattern and (first := pattern.search(line, 0, _SEARCHED_BYTES)):
            later = pattern.search(line, max(head, first.end() + head), _SEARCHED_BYTES) if pattern is asked else None
            if not later and first.end() <= head:
                return []
            return [hit.start() for hit in (first, later) if hit]
    return []


def _opaque(line: bytes, spans: list[Span]) -> list[Span]:
    """The links that the spans would cut through, and the cursors wherever they are."""
    line = line[:_SEARCHED_BYTES]
    links = (link.span() for link in _LINK.finditer(line))
    found = [(start, stop) for start, stop in links if any(start < edge < stop for span in spans for edge in span)]
    for value in _VALUE.finditer(line):
        label = max(0, value.start() - _LABEL_BYTES)
        if CURSOR.search(line, label, value.start()):
            found.append((label, value.end()))
    return [(start, stop) for start, stop in found if stop - start <= MAX_OPAQUE_BYTES][:_MAX_KEPT]
