"""Recent sessions, held in memory and written behind to the store."""

import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import anyio
import msgspec

from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.logs import log
from ctxd.session.commons import Commons
from ctxd.session.ledger import Entry, Output, Source
from ctxd.session.names import Key
from ctxd.session.record import Record
from ctxd.session.session import Session
from ctxd.store import Store

MAX_IN_MEMORY = 2000
LEDGER, SOURCES = "ledger", "source"  # kinds in the store
_SAVE_DELAY_S = 0.05
_RETRY_S = 1.0


class Sessions:
    def __init__(self, store: Store, commons: Commons) -> None:
        self._store = store
        self._commons = commons
        self._lane = Lane("reading or writing sessions", 4, 5)
        self._held: OrderedDict[Key, Session] = OrderedDict()
        self._pins: dict[Key, int] = {}
        self._unsaved: dict[Key, Session] = {}
        self._being_saved: dict[Key, Session] = {}
        self._windows_loaded = False
        self._saving = anyio.Lock(fast_acquire=True)
        self._work_waits = anyio.Event()
        self._failing = False
        self._generation = store.generation()
        self._generation_checked_at = 0.0

    @asynccontextmanager
    async def pinned(self, key: Key) -> AsyncIterator[Session]:
        """A session that stays in memory meanwhile, and is saved afterwards. It is not a lock."""
        session = await self.get(key)
        self.pin(key)
        try:
            yield session
        finally:
            self.unpin(key)

    def pin(self, key: Key) -> None:
        for each in _with_main(key):
            self._pins[each] = self._pins.get(each, 0) + 1

    def unpin(self, key: Key) -> None:
        for each in _with_main(key):
            if count := self._pins.pop(each) - 1:
                self._pins[each] = count
            if held := self._held.get(each):  # none after a purge
                self._changed(held)

    async def get(self, key: Key) -> Session:
        """A session to read. It may be dropped at the next wait."""
        main_key = key[0], None
        while key not in self._held or main_key not in self._held:
            await self.load([key])
        self._held.move_to_end(main_key)
        self._held.move_to_end(key)
        session = self._held[key]
        session.main = self._held[main_key] if key[1] else None
        return session

    async def load(self, keys: Iterable[Key]) -> None:
        """Brings sessions into memory, each with its main agent, all in one visit to the store."""
        self._forget_if_purged()
        wanted = list(dict.fromkeys(each for key in keys for each in _with_main(key)))[:MAX_IN_MEMORY]
        if not (missing := [key for key in wanted if key not in self._held]):
            return
        waiting = {key: each for key in missing if (each := self._unsaved.get(key) or self._being_saved.get(key))}
        stored: dict[Key, Record] = {}
        try:
            stored = await self._lane.in_thread(self._read, [key for key in missing if key not in waiting])
        except CtxdError as error:
            self._complain(error)
        for key in missing:
            session = self._unsaved.get(key) or waiting.get(key)
            self._held.setdefault(key, session or Session(stored.get(key) or Record(*key), self._commons))
        self._make_room(spared=[key for key in wanted if key in self._held])

    def begin_private(self, name: str) -> None:
        """A session that was just named has nothing in the store."""
        if self._windows_loaded and len(self._held) < MAX_IN_MEMORY:
            self._held[name, None] = Session(Record(name, None), self._commons)

    def end_private(self, name: str) -> None:
        self._held.pop((name, None), None)

    async def save(self) -> None:
        """Returns when every change so far is in the store, or at once while the store is failing."""
        if not self._failing:
            await self.try_saving()

    async def try_saving(self) -> None:
        commons = self._commons
        async with self._saving:
            self._forget_if_purged()
            if not self._has_work:
                return
            self._being_saved, self._unsaved = self._unsaved, {}
            counts, commons.counts = commons.counts, Counter()
            entries = commons.take_entries()
            records = {_store_key(key): msgspec.json.encode(each.record) for key, each in self._being_saved.items()}
            windows = msgspec.json.encode(commons.learnt_windows) if commons.windows_changed else None
            commons.windows_changed = False
            try:
                await self._lane.in_thread(self._write, records, counts, windows, entries)
                self._failing = False
            except CtxdError as error:
                self._unsaved = self._being_saved | self._unsaved
                commons.counts.update(counts)
                commons.entries.extend([*entries, *commons.take_entries()])
                commons.windows_changed |= windows is not None
                self._complain(error)
            finally:
                self._being_saved = {}

    async def keep_saving(self) -> None:
        """Saves the changes that no reply waits for."""
        while True:
            await self._work_waits.wait()
            await anyio.sleep(_RETRY_S if self._failing else _SAVE_DELAY_S)
            self._work_waits = anyio.Event()
            await self.try_saving()
            if self._has_work:
                self._work_waits.set()

    async def recent(self, limit: int) -> list[Session]:
        """The sessions last active, newest first, to read. They come from memory alone while the store is failing."""
        self._forget_if_purged()
        records: dict[Key, Record] = {}
        with suppress(CtxdError):
            records = await self._lane.in_thread(self._read_recent, limit)
        in_memory = self._being_saved | self._unsaved | self._held
        records |= {key: each.record for key, each in in_memory.items() if _is_newer(each, records.get(key))}
        keys = sorted(records, key=lambda key: records[key].active_at, reverse=True)[:limit]
        await self.load(key for key in keys if key[1])
        listed = [Session(records[key], self._commons) for key in keys]
        for session in listed:
            session.main = await self.get((session.name, None)) if session.agent else None
        return listed

    async def ledger(self, name: str) -> list[Entry]:
        """A session's entries, oldest first. Raises CtxdError."""
        await self.save()
        entries = []
        for value in await self._lane.in_thread(self._store.entries, name, LEDGER):
            with suppress(msgspec.DecodeError):  # of a kind that a later version added
                entries.append(msgspec.json.decode(value, type=Entry))
        return entries

    @property
    def _has_work(self) -> bool:
        return bool(self._unsaved or self._commons.counts or self._commons.entries)

    def _changed(self, session: Session) -> None:
        if session.record.active_at and session.is_worth_keeping:
            self._unsaved[session.name, session.agent] = session
            if len(self._unsaved) > 2 * MAX_IN_MEMORY:  # the store is failing, or cannot keep up
                del self._unsaved[next(iter(self._unsaved))]
        if self._has_work and not self._work_waits.is_set():
            self._work_waits.set()

    def _make_room(self, spared: list[Key]) -> None:
        for key in spared:
            self._held.move_to_end(key)
        for _ in range(len(self._held) - MAX_IN_MEMORY):
            key, session = self._held.popitem(last=False)
            if key in self._pins:
                self._held[key] = session

    def _read(self, keys: list[Key]) -> dict[Key, Record]:
        if not self._windows_loaded:
            with suppress(msgspec.DecodeError):
                stored = self._store.load_records("windows", ["learnt"]).get("learnt", b"{}")
                learnt = msgspec.json.decode(stored, type=dict[str, int])
                self._commons.learnt_windows = learnt | self._commons.learnt_windows
            self._windows_loaded = True
        return _decoded(self._store.load_records("session", map(_store_key, keys)).values())

    def _read_recent(self, limit: int) -> dict[Key, Record]:
        return self._read([]) | _decoded(self._store.recent_records("session", limit).values())

    def _write(
        self, records: dict[str, bytes], counts: Counter[str], windows: bytes | None, entries: list[tuple[str, Entry]]
    ) -> None:
        if windows is not None:
            self._store.save_records("windows", {"learnt": windows})
        sources = {
            entry.ref: msgspec.json.encode(Source(name, entry.agent, entry.name if entry.is_excerpt else None))
            for name, entry in entries
            if isinstance(entry, Output) and entry.ref
        }
        if sources:
            self._store.save_records(SOURCES, sources)
        rows = [(name, LEDGER, msgspec.json.encode(entry)) for name, entry in entries]
        self._store.save_records("session", records, counts, rows)

    def _forget_if_purged(self) -> None:
        if (now := time.monotonic()) - self._generation_checked_at < _SAVE_DELAY_S / 2:
            return
        self._generation_checked_at = now
        generation = self._store.generation() or self._generation
        if self._generation and generation != self._generation:
            for table in (self._held, self._unsaved, self._commons.counts, self._commons.learnt_windows):
                table.clear()
            self._commons.entries.clear()
            log.info("purged")
        self._generation = generation

    def _complain(self, error: CtxdError) -> None:
        if not self._failing:
            log.warning("sessions_not_stored", reason=str(error), meanwhile="budgets are kept in memory")
        self._failing = True


def _with_main(key: Key) -> tuple[Key, ...]:
    return ((key[0], None), key) if key[1] else (key,)


def _is_newer(session: Session, stored: Record | None) -> bool:
    """Another process on this store may have gone on with a session that this one holds."""
    active_at = session.record.active_at
    return bool(active_at) and session.is_worth_keeping and active_at >= (stored.active_at if stored else 0)


def _store_key(key: Key) -> str:
    return msgspec.json.encode(key).decode()


def _decoded(values: Iterable[bytes]) -> dict[Key, Record]:
    records = {}
    for value in values:
        with suppress(msgspec.DecodeError):
            record = msgspec.json.decode(value, type=Record)
            records[record.session, record.agent] = record
    return records
