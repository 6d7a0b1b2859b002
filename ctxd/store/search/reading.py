"""Reads parts of originals as passages, each under the entry that it belongs to."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ctxd.matching import passages
from ctxd.matching.query import readable
from ctxd.store.files import Files, read_file
from ctxd.store.search.hits import are_hits
from ctxd.store.search.parts import PART_BYTES, Part
from ctxd.text import BRIEF_TITLE
from ctxd.transcript import form
from ctxd.transcript.form import Entry

_MAX_LOOK_BACK_BYTES = 2**22  # for a heading; a chain holds its long texts itself
_BRIEF_WITHIN_BYTES = 2000
_OF_A_HISTORY = (None, "history")  # the tools under which a chain or a brief may be stored


class Document(NamedTuple):
    ref: str
    tool: str | None
    owner: str | None  # of a transcript
    has_entries: bool
    is_of_a_sub_agent: bool


def opened(files: Files, ref: str, tool: str | None) -> Document | None:
    """None for what is gone, and for ctxd's own texts."""
    opening = _read(files, ref, 0, form.MAX_OPENING_BYTES)
    owner = form.owner_of(ref, opening)
    if owner is not None or (tool in _OF_A_HISTORY and form.is_of_a_chain(opening)):
        return Document(ref, tool, owner, True, form.is_of_a_sub_agent(opening))
    is_brief = tool == "brief" or (tool in _OF_A_HISTORY and BRIEF_TITLE.encode() in opening[:_BRIEF_WITHIN_BYTES])
    if not opening or is_brief or tool == form.FETCHED_TOOL or are_hits(opening):
        return None
    return Document(ref, tool, None, False, False)


def entries_in(files: Files, document: Document, parts: Iterable[Part]) -> Iterator[Entry]:
    """In the file's order. Each `line` is the one before its text. A plain original has entries with no heading."""
    for ref, start, size, line in _joined(parts):
        text = readable(_read(files, ref, start, size))
        if not document.has_entries:
            yield Entry("", text, line=line - 1)
        elif not start:
            yield from form.read(text)
        else:
            margin = "" if _read(files, ref, start - 1, 1) == b"\n" else "…"  # or its middle could pass for a heading
            yield from form.read(f"{_heading_before(files, ref, start)}\n{margin}{text}", line - 1)


def entry_at(files: Files, place: Part) -> Entry | None:
    """Its heading, turn and date."""
    return next(form.read(_heading_before(files, place.ref, place.start) + "\n"), None)


def has_only_ends(files: Files, entry: Entry) -> bool:
    """Whether its text is all in an original, where it is found whole."""
    is_long = entry.kind != "call" and " [...] " in entry.text and len(entry.text) < 2 * passages.MAX_CHARS
    return is_long and any(map(files.has, entry.links))


def _heading_before(files: Files, ref: str, end: int) -> str:
    size = PART_BYTES
    while size <= _MAX_LOOK_BACK_BYTES:
        if heading := form.last_heading(_read(files, ref, max(0, end - size), min(end, size))):
            return readable(heading)
        if size >= end:
            break
        size *= 8
    return form.UNKNOWN_HEADING


def _joined(parts: Iterable[Part]) -> list[Part]:
    joined: list[Part] = []
    for part in sorted(parts):
        if joined and part.start <= (last := joined[-1]).start + last.size:
            joined[-1] = last._replace(size=max(last.size, part.start + part.size - last.start))
        else:
            joined.append(part)
    return joined


def _read(files: Files, ref: str, start: int, size: int) -> bytes:
    with suppress(OSError):
        return read_file(files.path(ref), start, size) or b""
    return b""
