"""Brings transcripts in the store up to date. Its methods block."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ctxd.agents.judge import JUDGE
from ctxd.errors import StoreError
from ctxd.recent import Recent
from ctxd.refs import ref_of, to_bytes, to_text
from ctxd.store import Store, transcripts
from ctxd.store.files import explained, read_file
from ctxd.store.transcripts import Version
from ctxd.transcript import drafts, form
from ctxd.transcript.contents import Contents
from ctxd.transcript.pen import Pen

_MAX_REMEMBERED = 256
_MAX_TRIES = 5  # against another process that writes to the same one
_WAIT_S = 20


class Target(NamedTuple):
    ref: str
    session: str
    agent: str | None


class Told(NamedTuple):
    write: Callable[[Pen], None]
    at: float
    size: int  # of what it keeps in memory


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known = Recent[tuple[Version, Contents]](_MAX_REMEMBERED)
        self._turn = threading.Lock()  # a thread that has been given up on may still be writing

    def write(self, target: Target, told: Sequence[Told], *, synced: bool) -> int:
        """Returns the turn at which the last history ended. Raises StoreError."""
        if not self._turn.acquire(timeout=_WAIT_S):
            raise StoreError("an earlier write to a transcript has not ended")
        try:
            for _ in range(_MAX_TRIES):
                if (turn := self._try(target, told, synced)) is not None:
                    return turn
        finally:
            self._turn.release()
        raise StoreError("another process keeps writing to this session's transcript")

    def _try(self, target: Target, told: Sequence[Told], synced: bool) -> int | None:
        store, ref = self._store, target.ref
        with explained(f"read {store.path(ref)}"):
            version, contents, start = self._open(target)
        pen = Pen(ref, contents, JUDGE, self._read)
        for each in told:
            pen.date = time.strftime("%Y-%m-%d %H:%M", time.gmtime(each.at))
            each.write(pen)
        self._keep_linked(target.session, pen)
        text = "".join(form.written(entry, store.files.originals) for entry in pen.entries)
        if text or synced:
            if not (grown := store.extend(ref, to_bytes(start + text), version, session=target.session, synced=synced)):
                return None
            version = grown
        if text or not start:
            self._known.put(ref, (version, contents))
        return pen.turn

    def _open(self, target: Target) -> tuple[Version, Contents, str]:
        """With what must precede the next entry."""
        version, known = transcripts.version_of(self._store.files, target.ref), self._known.pop(target.ref)
        if known and known[0] == version:
            return *known, ""
        contents, text = Contents(), to_text(read_file(self._store.path(target.ref), count=version.size) or b"")
        entries, is_torn = list(form.read(text)), not text.endswith("\n\n")  # by a power cut, so it is written again
        for entry in entries[: len(entries) - is_torn]:
            contents.add(entry)
        return version, contents, "\n\n" * is_torn if text else form.opening(*target)

    def _keep_linked(self, session: str, pen: Pen) -> None:
        """One at a time where they do not fit together. One that the store can never hold keeps only its two ends."""
        store, most = self._store, self._store.max_original_bytes() if pen.originals else 0
        fitting = [original for original in pen.originals if len(original[0]) <= most]
        for batch in [fitting] if sum(len(data) for data, _ in fitting) <= most else ([each] for each in fitting):
            store.put_back(batch, session=session) if batch else None
        own = {ref_of(data) for data, _ in pen.originals}
        if others := {link.ref for entry in pen.entries for link in drafts.links_of(entry)} - own:
            store.touch(others, session=session)

    def _read(self, ref: str) -> bytes | None:
        with suppress(StoreError):
            return self._store.read(ref)
        return None
