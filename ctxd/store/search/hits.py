"""What a search finds, and how that is printed."""

import re

from msgspec import Struct

from ctxd.refs import REF_PATTERN
from ctxd.text import clip

MAX_HITS = 200
PAGE_HITS, PAGE_BYTES = 30, 4000  # unless a number of hits is asked for
NOTHING = "no stored text matches"
_MAX_LABEL_BYTES = 64
_ADVICE_BYTES = 110
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ROW = re.compile(rf"{REF_PATTERN}:\d+: ".encode())


class Hit(Struct, frozen=True):
    ref: str
    line: int  # on which the text starts
    text: str
    source: str | None  # its entry's heading, or else the tool that printed it
    turn: int = 0
    date: str = ""
    other_session: str | None = None  # if it is not the asker's; empty if its name is not known
    is_in_transcript: bool = False  # and not only linked from one
    only_asks: bool = False  # it is what prompted a search


def render(hits: list[Hit], max_bytes: int | None = None) -> str:
    """The best hits that fit, the asker's first."""
    if not hits:
        return f"{NOTHING.capitalize()}."
    rows: dict[Hit, str] = {}
    used = _ADVICE_BYTES
    for hit in hits:
        size = len((row := _row(hit)).encode()) + 1
        if max_bytes is None or used + size <= max_bytes or not rows:
            rows[hit], used = row, used + size
    shown = sorted(rows, key=lambda hit: (hit.only_asks, hit.other_session is not None))
    return "\n".join([*(rows[hit] for hit in shown), _advice(shown)])


def are_hits(data: bytes) -> bool:
    return bool(_ROW.match(data))


def _row(hit: Hit) -> str:
    """Further lines are indented, so that none can pass for a hit."""
    session = None if hit.other_session is None else f"other session {hit.other_session}".strip()
    facts = filter(None, (hit.source, f"turn {hit.turn}" if hit.turn else None, hit.date, session))
    label = ", ".join(_CONTROL.sub(" ", clip(fact, _MAX_LABEL_BYTES)) for fact in facts)
    lines = (_CONTROL.sub(" ", line).strip() for line in hit.text.split("\n"))
    return f"{hit.ref}:{hit.line}: " + (f"[{label}] " if label else "") + "\n ".join(filter(None, lines))


def _advice(hits: list[Hit]) -> str:
    ways = {
        hit.is_in_transcript: f"ctxd get {hit.ref} "
        + (f"--turn {hit.turn}" if hit.is_in_transcript else f"--lines {max(1, hit.line - 10)}:{hit.line + 10}")
        for hit in reversed(hits)
    }
    return "Read on: " + " or ".join(
        ways[each] for each in sorted(ways, key=lambda way: way != hits[0].is_in_transcript)
    )
