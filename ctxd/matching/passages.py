"""Splits a transcript's entries, or any text, into the passages that are ranked and shown."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ctxd.transcript.form import Entry

MAX_CHARS = 520
_ENDS = (  # as much as fits, up to the first of these that leaves a passage of at least this length
    (1, r"\Z"),
    (MAX_CHARS // 2, r"(?=\n\n)"),
    (MAX_CHARS // 4, r"(?=\n)"),
    (MAX_CHARS // 2, r"(?<=[.!?。])(?![!-~])"),
    (MAX_CHARS // 2, r"(?=\s)"),
    (MAX_CHARS // 2, r"(?!\w)"),
    (1, ""),
)
_PASSAGE = re.compile(
    r"(?s)(?:(?=\S)|(?<=\n)(?=[ \t]{1,40}\S))(?:"
    + "|".join(f".{{{least},{MAX_CHARS}}}{end}" for least, end in _ENDS)
    + ")"
)
_EXCERPT = 0.6  # so that the same lines are shown from the original
_OWN_LINE = re.compile(r"^\[ctxd: .*", re.MULTILINE)
_FETCH = re.compile(r"""(?<![\w.-])ctxd['"]?\s+(?:get|search|sessions|handoff)\b|ctxd_(?:get|search)(?::|$)""")


class Passage(Struct, frozen=True):
    entry: Entry  # that it is part of
    text: str
    line: int  # on which it starts
    ref: str = ""  # of the file that holds it
    weight: float = 1.0  # the caller's own preference
    is_request: bool = False  # it prompted a search


def of_entries(entries: Iterable[Entry], ref: str = "", weight: float = 1.0) -> Iterator[Passage]:
    """Without ctxd's own texts, and without what was asked of the store or read back from it."""
    for entry in entries:
        if not is_echo(entry):
            is_excerpt = entry.kind in ("result", "failure") and bool(_OWN_LINE.search(entry.text))
            yield from of_text(entry, entry.line + 1, ref, weight * (_EXCERPT if is_excerpt else 1))


def of_text(entry: Entry, line: int, ref: str = "", weight: float = 1.0) -> Iterator[Passage]:
    """`line` is that of the start of the entry's text."""
    text, counted = _OWN_LINE.sub("", entry.text) if "[ctxd: " in entry.text else entry.text, 0
    for found in _PASSAGE.finditer(text):
        line += text.count("\n", counted, counted := found.start())
        yield Passage(entry, found[0].rstrip(), line, ref, weight)


def is_echo(entry: Entry) -> bool:
    if (kind := entry.kind) in ("ctxd", "fetched"):
        return True
    asked = f"{entry.text}\n{entry.heading}" if kind == "call" and len(entry.text) <= MAX_CHARS else entry.heading
    return "ctxd" in asked and bool(_FETCH.search(asked))
