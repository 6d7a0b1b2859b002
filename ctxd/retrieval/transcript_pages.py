"""A transcript by turn or by pattern, in numbered pages. It only grows, so a page keeps its number."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from ctxd.errors import CtxdError, StoreError
from ctxd.refs import to_bytes, to_text
from ctxd.retrieval import paging
from ctxd.retrieval.paging import Page, Stretch
from ctxd.store import index
from ctxd.store.files import read_file
from ctxd.store.scope import Scope
from ctxd.store.store import Store
from ctxd.text import clip
from ctxd.transcript import form
from ctxd.transcript.form import Entry

PAGE_BYTES = 16_000  # well under what agents let a command print
MAX_FILES, MAX_READ_BYTES = 2000, 128 * 2**20  # the bytes apply to earlier files, and again to linked texts
MAX_MATCH_BYTES, MAX_LINKED_MATCH_BYTES = 2**22, 1500  # in all, and from one linked text
MAX_LINE_BYTES, MAX_SPOKEN_LINE_BYTES = 400, 2000
FIRST_LINES, LAST_LINES = 8, 5  # of a call or a result, where several turns are shown
_MAX_SUMMARY_BYTES = 2**18


class Asked(NamedTuple):
    turns: str | None = None
    pattern: str | None = None
    context: int = 0
    page: int = 1


class _Part(NamedTuple):
    entry: Entry
    lines: list[bytes]  # under its heading
    offset: int  # of the first of them
    file: str  # the ref of an earlier one, or else empty
    sources: tuple[str, ...] = ()  # the refs of the outputs that it is a summary or a stub of

    @property
    def title(self) -> bytes:
        date, file = self.entry.date and f" | {self.entry.date} UTC", self.file and f" | in {self.file}"
        return to_bytes(f"=== turn {self.entry.turn}: {self.entry.heading}{date}{file}\n")


class _Block(NamedTuple):
    turn: int
    title: bytes  # repeated where a page begins within it
    rows: list[bytes]


def page(data: bytes, ref: str, store: Store, scope: Scope, asked: Asked, *, is_whole: bool) -> Page:
    """`is_whole` gives all pages as one, and clips nothing of a turn. Raises CtxdError."""
    parts, gaps = _parts(data, ref, store, scope)
    if asked.turns is not None or asked.pattern is None:
        parts = _numbered_as_one(parts)
    last = parts[-1].entry.turn if parts else 0
    parts = _within(parts, asked.turns, last)
    if asked.pattern is None:
        folds = len({part.entry.turn for part in parts}) > 1
        rows = ([line + b"\n" for line in part.lines] if is_whole else _clipped(part, ref, folds) for part in parts)
        blocks = [_Block(part.entry.turn, part.title, each) for part, each in zip(parts, rows, strict=True)]
    else:  # what the model read back stands where it was first said
        parts = [_with_sources(part, store) for part in parts if asked.turns or part.entry.kind != "fetched"]
        blocks = _matches(parts, _linked(parts, store, scope, gaps), asked, gaps)
    pages = list(_paged(blocks, sys.maxsize if is_whole else PAGE_BYTES))
    if not pages:
        return Page(b"", "; ".join([paging.NO_MATCH, *gaps]))
    if not 1 <= asked.page <= len(pages):
        raise CtxdError(f"there is no page {asked.page}: they go from 1 to {len(pages):,}")
    body, turn = pages[asked.page - 1]
    if asked.page < len(pages):
        command = ["ctxd", "get", ref, *(["--turn", asked.turns] if asked.turns else [])]
        command += [f"--grep={asked.pattern}"] if asked.pattern is not None else []
        command += [*(["--context", str(asked.context)] if asked.context else []), "--page", str(asked.page + 1)]
        place = f"page {asked.page:,} of {len(pages):,} ends in turn {turn} of {last}"
        gaps.append(f"{place}; read on with: {shlex.join(command)}")
    return Page(body, "; ".join(gaps) or None)


def _parts(data: bytes, ref: str, store: Store, scope: Scope) -> tuple[list[_Part], list[str]]:
    """Oldest first, with those of the files that it goes on from; and what could not be read."""
    files, gaps, seen, waiting, room = list[list[_Part]](), list[str](), {ref}, [("", data)], MAX_READ_BYTES
    while waiting:
        file, data = waiting.pop()
        text, lines = to_text(data), data.split(b"\n")
        entries, offsets = list(form.read(text)), list(accumulate((len(line) + 1 for line in lines), initial=0))
        ends = [*(entry.line - 1 for entry in entries[1:]), len(lines) - 1]
        spans = zip(entries, ends, strict=False)
        files.append([_Part(entry, lines[entry.line : end], offsets[entry.line], file) for entry, end in spans])
        room -= len(data)
        for earlier in (each for each in form.earlier_than(text, entries) if each not in seen):
            seen.add(earlier)
            if room < 0 or len(seen) > MAX_FILES:
                gaps.append(f"older turns are in {earlier}")
                continue
            try:
                if store.resolve(earlier, scope)[0] == earlier:  # else it is another conversation's
                    waiting.append((earlier, store.read(earlier)))
            except StoreError:
                gaps.append(f"the older turns in {earlier} are no longer stored")
    return [part for parts in reversed(files) for part in parts], gaps


def _numbered_as_one(parts: list[_Part]) -> list[_Part]:
    """Another session's transcript has turn numbers of its own, and so has each piece of an older store's chain."""
    for at in range(len(parts) - 1, 0, -1):
        before, after = parts[at - 1], parts[at]
        if before.file != after.file and (after.entry.turn < before.entry.turn or not before.entry.date):
            return parts[at:]
    return parts


def _within(parts: list[_Part], turns: str | None, last: int) -> list[_Part]:
    if turns is None:
        return parts
    start, end = paging.bounds(turns, "turns", "40:45")
    chosen = [part for part in parts if (start or 0) <= part.entry.turn <= (last if end is None else end)]
    if not chosen:
        known = f"they go from {parts[0].entry.turn} to {last}" if parts else "it is empty"
        raise CtxdError(f"this transcript has no turn {turns.strip()}: {known}")
    return chosen


def _clipped(part: _Part, ref: str, folds: bool) -> list[bytes]:
    is_spoken, first = part.entry.kind in form.SPOKEN, part.entry.line + 1
    most, command = MAX_SPOKEN_LINE_BYTES if is_spoken else MAX_LINE_BYTES, f"ctxd get {part.file or ref} --lines"
    rows = [
        line + b"\n"
        if len(line) <= most + 100  # else the way to the rest would be longer than the rest
        else to_bytes(f"{clip(to_text(line), most)} [whole line: {command} {number}]\n")
        for number, line in enumerate(part.lines, first)
    ]
    if folds and not is_spoken and (left_out := len(rows) - FIRST_LINES - LAST_LINES) > FIRST_LINES:
        start = first + FIRST_LINES
        rows[FIRST_LINES:-LAST_LINES] = [to_bytes(f"[{left_out} lines: {command} {start}:{start + left_out - 1}]\n")]
    return rows


def _matches(parts: list[_Part], linked: dict[str, bytes], asked: Asked, gaps: list[str]) -> list[_Block]:
    """Adds to `gaps` what was not looked at."""
    places, stretches = list[tuple[_Part, str]](), list[Stretch]()
    for part in parts:
        has_ends = part.entry.kind != "call" and any(ref in linked for ref in part.entry.links)
        own = [(ref, linked.pop(ref)) for ref in (*part.entry.links, *part.sources) if ref in linked]
        heading = to_bytes(f"=== turn {part.entry.turn}: {part.entry.heading}\n")
        places += [(part, ref) for ref in ("", *(ref for ref, _ in own))]
        text = heading + b"\n".join([] if has_ends else part.lines)
        stretches.append(Stretch(text, part.entry.line, part.offset - len(heading), MAX_MATCH_BYTES))
        stretches += [Stretch(data, 1, 0, MAX_LINKED_MATCH_BYTES) for _, data in own]
    found, blocks = paging.matches(stretches, asked.pattern or "", asked.context, MAX_MATCH_BYTES), []
    for (part, ref), (body, resume) in zip(places, found, strict=False):
        rows = [row + b"\n" for row in body.split(b"\n")[:-1]]
        if ref and rows:
            rest = [to_bytes(f"[more matches: {shlex.join(['ctxd', 'get', ref, f'--grep={asked.pattern}'])}]\n")]
            title = part.title + to_bytes(f"=== in its whole text, {ref}\n")
            blocks.append(_Block(part.entry.turn, title, rows + rest * (resume is not None)))
        elif rows:
            heading_rows = (b"%d:" % part.entry.line, b"%d-" % part.entry.line)
            blocks.append(_Block(part.entry.turn, part.title, rows[rows[0].startswith(heading_rows) :]))
    if len(found) < len(stretches):
        gaps.append(f"the search stopped in turn {places[len(found) - 1][0].entry.turn}; narrow it with --turn")
    return blocks


def _with_sources(part: _Part, store: Store) -> _Part:
    """A result may have been shortened before it was told of, as by `ctxd run` or an earlier cut."""
    text = part.entry.text
    if part.entry.kind not in ("result", "failure") or "[ctxd: " not in text:
        return part
    from ctxd.cuts import marks  # slow to import

    if part.entry.links:
        with suppress(OSError):
            text = to_text(read_file(store.path(part.entry.links[0]), count=_MAX_SUMMARY_BYTES) or b"")
    return part._replace(sources=tuple(link.ref for link in marks.in_result(text)))


def _linked(parts: list[_Part], store: Store, scope: Scope, gaps: list[str]) -> dict[str, bytes]:
    """The long texts that are on this disk, the newest as far as there is room."""
    session, texts, room = scope.session, dict[str, bytes](), MAX_READ_BYTES
    held = None if session is None else store.index.read(lambda sql: index.seen_in(sql, session))
    newest_first = (part for part in reversed(parts) if part.entry.text)
    refs = dict.fromkeys(ref for part in newest_first for ref in (*part.entry.links, *part.sources))
    for ref in refs:
        with suppress(OSError):
            if room > 0 and (held is None or ref in held) and (data := read_file(store.path(ref))) is not None:
                texts[ref], room = data, room - len(data)
    if missed := len(refs) - len(texts):
        why = "are not in the store" if room > 0 else "are too many for one search, which --turn narrows"
        gaps.append(f"only the ends were searched of {missed:,} long texts, which {why}")
    return texts


def _paged(blocks: Iterable[_Block], max_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Each page, with the turn that it ends in."""
    body, turn = bytearray(), 0
    for block in blocks:
        title = block.title
        for row in block.rows or [b""]:
            if body and row != b"\n" and len(body) + len(title) + len(row) > max_bytes:
                yield bytes(body), turn
                body, title = bytearray(), block.title
            body += title + row
            title, turn = b"", block.turn
    if body:
        yield bytes(body), turn
