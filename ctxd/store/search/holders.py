"""Which sessions hold some words, in what was said or in what they stored."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from ctxd.matching.query import Term, term_of
from ctxd.refs import to_text
from ctxd.store import index
from ctxd.store.files import read_file
from ctxd.store.store import Store
from ctxd.transcript import form

MAX_READING_S = 20.0
_COPIES = (form.FETCHED_TOOL, "brief")  # their words are another text's, or ctxd's
_TRANSCRIPT_COPIES = ("ctxd", "fetched")
_ASKS_FOR_SESSIONS = re.compile(r"\bctxd sessions\b")  # its output holds every other session's task


class Holders:
    """One query. A session must hold every word, as a search would match it, though not all in one text."""

    def __init__(self, store: Store, words: Iterable[str]) -> None:
        self._store, self._terms = store, frozenset(map(term_of, filter(str.strip, words)))
        self._deadline = time.monotonic() + MAX_READING_S
        self._found_in = cache(self._read)
        self.is_cut_short = False

    def holds(self, session: str, known: str) -> bool:
        """`known` is what the session's record holds. Raises StoreError."""
        missing = self._terms - self._among(known)
        for ref in self._refs(session) if missing else ():
            if time.monotonic() > self._deadline:
                self.is_cut_short = True
                break
            if not (missing := missing - self._found_in(ref)):
                break
        return not missing

    def _refs(self, session: str) -> list[str]:
        """Its transcripts come first, since they hold most words."""
        tools = self._store.index.read(lambda sql: {ref: index.tool(sql, ref) for ref in index.seen_in(sql, session)})
        return sorted((ref for ref in tools if tools[ref] not in _COPIES), key=lambda ref: tools[ref] != form.TOOL)

    def _read(self, ref: str) -> frozenset[Term]:
        with suppress(OSError):
            text = to_text(data := read_file(self._store.path(ref)) or b"")
            if (found := self._among(text)) and form.has_entries(ref, data):
                return self._among("\n".join(_said_in(text)))
            return found
        return frozenset()

    def _among(self, text: str) -> frozenset[Term]:
        folded = text.casefold()
        return frozenset(term for term in self._terms if any(term.places(folded, folded)))


def _said_in(transcript: str) -> Iterator[str]:
    for entry in form.read(transcript):
        command = entry.text if entry.kind == "call" else entry.heading
        if entry.kind not in _TRANSCRIPT_COPIES and not _ASKS_FOR_SESSIONS.search(command):
            yield entry.text
