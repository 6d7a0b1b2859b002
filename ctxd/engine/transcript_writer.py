"""Brings transcripts in the store up to date. Its methods block."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from ctxd.agents.judge import JUDGE
from ctxd.cuts.originals import HISTORY
from ctxd.errors import StoreError
from ctxd.recent import Recent
from ctxd.refs import ref_of, to_bytes, to_text
from ctxd.store import Store, transcripts
from ctxd.store.files import explained, read_file
from ctxd.store.generations import as_of
from ctxd.store.project_lists import working_in
from ctxd.store.redaction import MARK
from ctxd.store.remote import Remote
from ctxd.store.transcripts import Growth, Version
from ctxd.transcript import drafts, form
from ctxd.transcript.contents import Contents
from ctxd.transcript.pen import Pen

MAX_TRANSCRIPT_BYTES, _STORE_SHARE = 64 * 2**20, 0.25
MAX_ENTRIES = 10_000  # in one file, since memory holds the tag of each
_MAX_REMEMBERED, _MAX_NEW = 256, 4096
_MAX_TRIES = 5  # against another process that writes to the same one
_WAIT_S = 20


class Target(NamedTuple):
    ref: str
    session: str
    agent: str | None
    folder: str  # empty where none is known

    @property
    def opening(self) -> str:
        return form.opening(self.ref, self.session, self.agent)


class Told(NamedTuple):
    write: Callable[[Pen], None] | None  # None only has any gap before it marked
    at: float
    size: int = 0  # of what it keeps in memory
    follows: float = 0  # the `at` of the one before. If that was never written, as after a crash, there is a gap


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = Recent[tuple[Version, Contents]](_MAX_REMEMBERED)
        self._turn = threading.Lock()  # a thread that has been given up on may still be writing
        self._new = Recent[bool](_MAX_NEW)

    def expect(self, ref: str) -> None:
        """A ref that was just made is in no remote. This does not block."""
        self._new.put(ref, True)

    def write(self, target: Target, told: Sequence[Told], generation: str, *, synced: bool) -> int:
        """Returns the turn at which the last history ended, or else the last turn. Raises StoreError."""
        if not self._turn.acquire(timeout=_WAIT_S):
            raise StoreError("an earlier write to a transcript has not ended")
        try:
            for _ in range(_MAX_TRIES):
                with working_in(target.folder), as_of(generation):
                    if (turn := self._try(target, told, synced)) is not None:
                        return turn
        finally:
            self._turn.release()
        raise StoreError("another process keeps writing to this session's transcript")

    def _try(self, target: Target, told: Sequence[Told], synced: bool) -> int | None:
        store, ref = self._store, target.ref
        with explained(f"read {store.path(ref)}"):
            version, contents, data = self._open(target)
        pen = Pen(ref, contents, JUDGE, self._read)
        if version.size and data:  # its last entry is torn
            pen.date = _date(time.time())
            pen.mark(drafts.GAP)
        written_until = self._tell(pen, ref, contents, told)
        if not contents:
            return 0
        most = store.max_original_bytes()
        if pen.has_filled_a_gap:
            self._leave_out_forgotten(pen)
        self._keep_linked(target.session, pen, most)
        data += to_bytes("".join(form.written(entry, store.files.originals) for entry in pen.entries))
        most, size = min(MAX_TRANSCRIPT_BYTES, int(most * _STORE_SHARE)), version.size + len(data)
        if is_too_large := bool(data) and (size > most or len(contents) > MAX_ENTRIES):
            with explained(f"read {store.path(ref)}"):
                data = (read_file(store.path(ref), count=version.size) or b"") + data
                data = self._shed(target, data, min(most, size) // 2)
        growth = Growth(ref, target.session, data, version, written_until, replaces=is_too_large)
        if not (grown := store.extend(growth, synced=synced)):
            return None
        self._new.pop(ref)
        if not is_too_large:
            self._known.put(ref, (grown, contents))
        return pen.history_turn or contents.turn

    def _tell(self, pen: Pen, ref: str, contents: Contents, told: Sequence[Told]) -> float:
        """Marks each gap on the way. Returns the time of the latest that the transcript has now been told."""
        written_until = self._store.index.read(partial(transcripts.written_until, ref=ref))
        for each in (each for each in told if each.write or contents):
            pen.date = _date(each.at)
            is_evicted = not (contents or self._new.get(ref))
            if (is_evicted or each.follows > (written_until or each.at)) and not contents.ends_with_a_gap:
                pen.mark(drafts.GAP)
            if each.write:
                each.write(pen)
            written_until = max(written_until, each.at)
        return written_until

    def _open(self, target: Target) -> tuple[Version, Contents, bytes]:
        """With what must precede the next entry."""
        version, known = transcripts.version_of(self._store.files, target.ref), self._known.pop(target.ref)
        if known and known[0] == version:
            return *known, b""
        data = read_file(self._store.path(target.ref), count=version.size) or b""
        start = b"" if data else self._from_remote(target)
        text, contents = to_text(data or start), Contents()
        entries, is_torn = list(form.read(text)), not text.endswith("\n\n")  # by a power cut, so it is written again
        for entry in entries[: len(entries) - is_torn]:
            contents.add(entry)
        return version, contents, start + b"\n\n" * is_torn if text else to_bytes(target.opening)

    def _from_remote(self, target: Target) -> bytes:
        """One that has been evicted must go on from its copy, or it would overwrite that."""
        url = self._store.settings.remote
        data = (url and not self._new.get(target.ref) and Remote(url).download(target.ref)) or b""
        return data if form.owner_of(target.ref, data) == target.session else b""

    def _shed(self, target: Target, data: bytes, most: int) -> bytes:
        """Moves the oldest entries into originals, which can be evicted. Returns what is left."""
        *oldest, rest = form.split(data, most)
        ref = None
        for entries in oldest:
            piece = form.as_piece(entries, ref and self._store.path(ref))
            ref = self._store.put(piece, session=target.session, tool=HISTORY)
        link = drafts.mark(drafts.SHED, links=(ref,) if ref else ()).entry
        link = replace(link, turn=next(form.read(to_text(rest))).turn, date=_date(time.time()))
        return to_bytes(target.opening + form.written(link, self._store.files.originals)) + rest

    def _leave_out_forgotten(self, pen: Pen) -> None:
        """For a transcript that is written again from a history."""
        texts = [ref_of(to_bytes(entry.text)) for entry in pen.entries]
        gone = self._store.forgotten([*texts, *(ref for entry in pen.entries for ref in entry.links)])
        pen.originals = [original for original in pen.originals if ref_of(original[0]) not in gone]
        for at, entry in enumerate(pen.entries):
            if not gone.isdisjoint((texts[at], *entry.links)):
                pen.entries[at] = replace(entry, text=to_text(MARK), links=())

    def _keep_linked(self, session: str, pen: Pen, most: int) -> None:
        """One at a time where they do not fit together. One that the store can never hold keeps only its two ends."""
        fitting = [original for original in pen.originals if len(original[0]) <= most]
        batches = [fitting] if sum(len(data) for data, _ in fitting) <= most else [[each] for each in fitting]
        kept = {ref for batch in batches if batch for ref in self._store.put_many(batch, session=session)}
        if others := {link.ref for entry in (*pen.entries, *pen.inherited) for link in drafts.links_of(entry)} - kept:
            self._store.touch(others, session=session)

    def _read(self, ref: str) -> bytes | None:
        with suppress(StoreError):
            return self._store.read(ref)
        return None


def _date(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(at))
