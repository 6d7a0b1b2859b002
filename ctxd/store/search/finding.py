"""One search of the stored texts. An index chooses the parts to read; without it, the latest are scanned."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice

from msgspec.structs import replace

from ctxd.errors import StoreError
from ctxd.matching import passages, query, ranking, showing
from ctxd.matching.passages import Passage
from ctxd.store import index, transcripts
from ctxd.store.database import Database, Sql
from ctxd.store.files import Files, explained, read_file
from ctxd.store.project_lists import ProjectLists
from ctxd.store.scope import Scope
from ctxd.store.search import lookup, parts, reading
from ctxd.store.search.hits import MAX_HITS, Hit
from ctxd.store.search.parts import Part
from ctxd.store.search.reading import Document
from ctxd.transcript.form import DIGEST_DIGITS, Entry

OWN_PARTS, OTHER_PARTS = 160, 80  # that are read: of the asking session, and of the rest
LATEST_PARTS = 400  # that are scanned when the index finds nothing
SCANNING_S = 2.0  # without an index
_LAST_PARTS = 2  # of the asker's transcript are always read
_OWN = 1.6
_COPY = 0.9  # an original, against the transcript that has the same words


class Search:
    def __init__(
        self, originals: Database, words: Database, files: Files, text: str, scope: Scope | None, limit: int
    ) -> None:
        """`words` is the search index. No scope is the whole store."""
        self._originals, self._words, self._files = originals, words, files
        self._query, self._scope, self._limit = query.parse(text), scope, max(0, min(limit, MAX_HITS))
        self._asker = scope.session if scope else None
        self._own = self._linked_by(self._asker)
        self._own_transcript: str | None = None
        self._documents: dict[str, Document | None] = {}
        self._transcripts: list[str] = []  # in the scope; the one that grew last comes first
        self._latest: list[Part] = []

    def hits(self, caught_up: bool, within: Callable[[], Iterable[str]]) -> list[Hit]:
        """`within` lists all that the scope holds, which is slow."""
        if not self._query.terms:
            return []
        chosen: list[Part] = []
        try:
            chosen = self._words.read(self._look_up)
        except StoreError:
            caught_up = False
        if not caught_up or not any(map(parts.fts_query, self._query.terms)):  # it knows no punctuation
            with explained(f"read {self._files.originals}"):
                chosen += self._scanned(self._every_part(within()))
        # Nor does the index know the middles of words.
        return self._hits_in(chosen) or self._hits_in(self._scanned(self._with_text(self._latest)))

    @cached_property
    def _hidden(self) -> set[str]:
        """To be read after the refs that it filters: whatever is stored by then is listed by then."""
        if not self._scope or self._scope.session is not None:
            return set()
        with explained(f"read {self._files.projects}"):
            if not (lists := ProjectLists(self._files)).exist():
                self._originals.write(lists.create)
            return lists.hidden_from(self._scope.folder)

    def _linked_by(self, session: str | None) -> set[str]:
        return set() if session is None else self._originals.read(partial(index.seen_in, session=session))

    def _look_up(self, sql: Sql) -> list[Part]:
        is_confined = bool(self._scope and self._scope.session is not None)
        grown = [ref for ref in lookup.transcripts(sql) if ref not in self._hidden]
        self._transcripts = [ref for ref in grown if ref in self._own or not is_confined]
        if not is_confined:
            self._choose_asker(grown)
        own_transcripts = (ref for ref in grown if ref in self._own and self._owner(ref) == self._asker)
        self._own_transcript = next(own_transcripts, None)
        more = max(1, self._limit // 40)
        within = lookup.only(sql, self._own)
        chosen = lookup.best(sql, self._query.terms, within, OWN_PARTS * more)
        if not is_confined:
            within = lookup.all_but(sql, self._hidden)
            chosen += lookup.best(sql, self._query.terms, within, OTHER_PARTS * more)
        self._latest = lookup.latest(sql, within, LATEST_PARTS)
        return chosen + lookup.last_parts(sql, self._own_transcript or "", _LAST_PARTS)

    def _choose_asker(self, grown: list[str]) -> None:
        """Of the sessions that may be asking, the one that was active last. With none, of all in the project."""
        linked = {name: self._linked_by(name) for name in (self._scope.askers if self._scope else ())}
        known = set[str]().union(*linked.values())
        owners = filter(None, (self._owner(ref) for ref in grown if ref in known or not linked))
        self._asker = next((each for each in owners if each in linked or not linked), next(iter(linked), None))
        self._own = self._linked_by(self._asker) - self._hidden

    def _owner(self, ref: str) -> str | None:
        with suppress(OSError):
            return transcripts.owner_of(self._files, ref)
        return None

    def _hits_in(self, chosen: list[Part]) -> list[Hit]:
        matches = ranking.rank(self._query, self._passages_in(chosen))
        found = showing.chosen(self._query, matches)
        return list(islice(filter(None, map(self._hit, found)), self._limit))

    def _passages_in(self, chosen: list[Part]) -> list[Passage]:
        by_ref: dict[str, list[Part]] = defaultdict(list)
        for part in chosen:
            by_ref[part.ref].append(part)
        found, echoes = list[Passage](), set[str]()
        for document in sorted(filter(None, map(self._document, by_ref)), key=lambda each: not each.has_entries):
            ref, weight = document.ref, _OWN if self._is_own(document) else 1.0
            if document.has_entries:
                read = reading.entries_in(self._files, document, by_ref[ref])
                entries = [each for each in read if not reading.has_only_ends(self._files, each)]
                echoes.update(each.digest for each in entries if passages.is_echo(each))
                told = list(passages.of_entries(entries, ref, weight))
                found += showing.with_requests_marked(told, entries, is_askers=ref == self._own_transcript)
            elif ref[:DIGEST_DIGITS] not in echoes:
                for entry in reading.entries_in(self._files, document, by_ref[ref]):
                    found += passages.of_text(entry, entry.line + 1, ref, weight * _COPY)
        return found

    def _document(self, ref: str) -> Document | None:
        """None if it is not to be read. A transcript that a session only links to may have gone on without it."""
        if ref not in self._documents:
            tool = None
            with suppress(StoreError):
                tool = self._originals.read(partial(index.tool, ref=ref))
            document = reading.opened(self._files, ref, tool)
            session = self._scope.session if self._scope else None
            is_barred = document and session is not None and document.owner not in (None, session)
            self._documents[ref] = None if is_barred else document
        return self._documents[ref]

    def _is_own(self, document: Document) -> bool:
        return document.ref in self._own if document.owner is None else document.owner == self._asker

    def _hit(self, passage: Passage) -> Hit | None:
        if not (document := self._document(passage.ref)):
            return None
        hit = Hit(document.ref, passage.line, passage.text, document.tool)
        if not (told := (document, passage.entry) if document.has_entries else self._linking(document.ref)):
            return hit
        transcript, entry = told
        if passages.is_echo(entry):
            return None
        return replace(
            hit,
            source=f"sub-agent's {entry.heading}" if transcript.is_of_a_sub_agent else entry.heading,
            turn=entry.turn,
            date=entry.date,
            other_session=None if self._asker is None or self._is_own(transcript) else transcript.owner or "",
            is_in_transcript=document.has_entries and bool(entry.turn),
            only_asks=showing.only_asks(passage),
        )

    def _linking(self, ref: str) -> tuple[Document, Entry] | None:
        """The entry that links to a long text, in a transcript of the scope."""
        places = []
        with suppress(StoreError):
            places = self._words.read(partial(lookup.links_to, ref=ref))
        for place in sorted(places, key=lambda each: each.ref not in self._own):
            transcript = self._document(place.ref) if place.ref in self._transcripts else None
            if transcript and (entry := reading.entry_at(self._files, place)):
                return transcript, entry
        return None

    def _scanned(self, found: Iterable[tuple[Part, bytes]]) -> list[Part]:
        """Those with the most terms."""
        deadline, counts, complete = time.monotonic() + SCANNING_S, {}, 0
        needed = [term for term in self._query.terms if term.is_needed]
        for part, data in found:
            folded = query.readable(data).casefold()
            if count := sum(term.may_be_in(folded) for term in needed):
                counts[part], complete = count, complete + (count == len(needed))
            if complete >= OWN_PARTS or time.monotonic() > deadline:
                break
        return sorted(counts, key=counts.__getitem__, reverse=True)[:OWN_PARTS]

    def _with_text(self, chosen: Iterable[Part]) -> Iterator[tuple[Part, bytes]]:
        for part in chosen:
            with suppress(OSError):
                yield part, read_file(self._files.path(part.ref), part.start, part.size) or b""

    def _every_part(self, refs: Iterable[str]) -> Iterator[tuple[Part, bytes]]:
        written = {}
        for ref in refs:
            with suppress(FileNotFoundError):
                written[ref] = os.stat(self._files.path(ref)).st_mtime
        for ref in sorted(written, key=written.__getitem__, reverse=True):
            start, line = 0, 1
            with suppress(OSError):
                while block := read_file(self._files.path(ref), start, parts.PART_BYTES):
                    data, advance = parts.cut(block)
                    yield Part(ref, start, len(data), line), data
                    start, line = start + advance, line + data.count(b"\n")
