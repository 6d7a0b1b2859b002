"""Ranked lines across the stored originals. An index narrows the parts to read; without it, all are scanned."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

from ctxd.errors import StoreError
from ctxd.store import index, parts
from ctxd.store.database import Database
from ctxd.store.files import Files, explained, read_file
from ctxd.store.ranking import Ranking, terms_of
from ctxd.store.search_index import Place, SearchIndex

MAX_HITS = 200
MAX_PARTS = 2000
READING_S = 2.0  # for each of the three ways to find parts
_ENOUGH_ORIGINALS = 2 * MAX_HITS
_CONTROL = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Hit(Struct, frozen=True):
    ref: str
    line: int
    text: str
    tool: str | None


def render(hits: list[Hit]) -> str:
    if not hits:
        return "No stored line matches."
    rows = [f"{hit.ref}:{hit.line}: " + (f"[{hit.tool}] " if hit.tool else "") + hit.text for hit in hits]
    around = f"{max(1, hits[0].line - 10)}:{hits[0].line + 10}"
    rows.append(f"Read around a hit with: ctxd get {hits[0].ref} --lines {around}")
    return "\n".join(_CONTROL.sub(" ", row) for row in rows)


class Search:
    """One query."""

    def __init__(self, originals: Database, files: Files, words: str, among: set[str] | None) -> None:
        """`among` holds the refs that may be found; None is all."""
        self._originals = originals
        self._files = files
        self._terms = terms_of(words)
        self._ranking = Ranking(self._terms)
        self._among = among

    def hits(self, words_index: SearchIndex, caught_up: bool, limit: int) -> list[Hit]:
        if not self._terms:
            return []
        try:
            self._consult(words_index)
        except StoreError:
            caught_up = False
        if not caught_up or not self._ranking:  # the index knows neither punctuation nor the middles of words
            with explained(f"read {self._files.originals}"):
                self._read(self._every_part())
        lines = self._ranking.best(max(0, min(limit, MAX_HITS)))
        tools: dict[str, str | None] = {}
        with suppress(StoreError):
            tools = self._originals.read(lambda sql: {line.ref: index.tool(sql, line.ref) for line in lines})
        return [Hit(line.ref, line.number, line.text, tools.get(line.ref)) for line in lines]

    def _consult(self, words_index: SearchIndex) -> None:
        queries = [query for query in map(parts.fts_query, self._terms) if query]
        if not queries:
            return
        with_all = words_index.places(" AND ".join(queries), MAX_PARTS, self._among)
        self._read(self._parts_at(with_all))
        if len(self._terms) > 1 and not self._ranking.complete:
            share = MAX_PARTS // 4 // len(queries)
            rarest_first = sorted((words_index.places(query, share, self._among) for query in queries), key=len)
            self._read(self._parts_at(dict.fromkeys(place for places in rarest_first for place in places)))

    def _read(self, found: Iterable[tuple[Place, bytes]]) -> None:
        deadline = time.monotonic() + READING_S
        for place, part in found:
            self._ranking.add(place.ref, place.line, part)
            if len(self._ranking.complete) >= _ENOUGH_ORIGINALS or time.monotonic() > deadline:
                break

    def _parts_at(self, places: Iterable[Place]) -> Iterator[tuple[Place, bytes]]:
        for place in places:
            if block := self._block_at(place):
                yield place, parts.cut(block)[0]

    def _every_part(self) -> Iterator[tuple[Place, bytes]]:
        written = {}
        for ref in self._files.refs() if self._among is None else self._among:
            with suppress(FileNotFoundError):
                written[ref] = os.stat(self._files.path(ref)).st_mtime
        for ref in sorted(written, key=written.__getitem__, reverse=True):
            place = Place(ref, 0, 1)
            while block := self._block_at(place):
                part, advance = parts.cut(block)
                yield place, part
                place = Place(ref, place.start + advance, place.line + part.count(b"\n"))

    def _block_at(self, place: Place) -> bytes | None:
        if self._ranking.wants(place.ref):
            with suppress(OSError):
                return read_file(self._files.path(place.ref), place.start, parts.PART_BYTES)
        return None
