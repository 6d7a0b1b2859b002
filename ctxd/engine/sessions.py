"""Recent sessions, held in memory and written behind to the store."""

import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import islice, starmap
from typing import TypeVar

import anyio
import msgspec

from ctxd.budget.limit import Lesson
from ctxd.engine.learning import read_lessons, write_lessons
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.logs import log
from ctxd.recent import remember
from ctxd.session.ledger import Entry, Output, Source
from ctxd.session.names import Key
from ctxd.session.record import Record
from ctxd.session.session import Session
from ctxd.session.shared_state import SharedState
from ctxd.store import Store
from ctxd.store.records import places, session_key

MAX_IN_MEMORY = 2000
LEDGER, SOURCES = "ledger", "source"  # kinds in the store
_SAVE_DELAY_S = 0.05
_RETRY_S = 1.0

Asked = TypeVar("Asked")


class Sessions:
    def __init__(self, store: Store, shared: SharedState) -> None:
        self._store = store
        self._shared = shared
        self._lane = Lane("reading or writing sessions", 4, 5)
        self._held: OrderedDict[Key, Session] = OrderedDict()
        self._pins: dict[Key, int] = {}
        self._unsaved: dict[Key, Session] = {}
        self._being_saved: dict[Key, Session] = {}
        self._has_learnt = False  # what the store holds of windows and limits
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
            if held := self._held.get(each):  # none after the store has changed
                self._changed(held)

    async def get(self, key: Key) -> Session:
        """A session to read. It may be dropped at the next wait."""
        main_key = key[0], None
        self._glance_at_store()
        while key not in self._held or main_key not in self._held:
            await self.load([key])
        self._held.move_to_end(main_key)
        self._held.move_to_end(key)
        session = self._held[key]
        session.room.main = self._held[main_key].room if key[1] else None
        return session

    async def load(self, keys: Iterable[Key]) -> None:
        """Brings sessions into memory, each with its main agent, all in one visit to the store."""
        self._glance_at_store()
        wanted = list(dict.fromkeys(each for key in keys for each in _with_main(key)))[:MAX_IN_MEMORY]
        if not (missing := [key for key in wanted if key not in self._held]):
            return
        waiting = {key: each for key in missing if (each := self._unsaved.get(key) or self._being_saved.get(key))}
        stored: dict[Key, Record] = {}
        generation = self._generation
        try:
            stored = await self._in_store(self._read, [key for key in missing if key not in waiting])
        except CtxdError as error:
            self._complain(error)
        if self._look_at_store() != generation:
            return
        for key in missing:
            session = self._unsaved.get(key) or waiting.get(key)
            self._held.setdefault(key, session or Session(stored.get(key) or Record(*key), self._shared))
        self._make_room(spared=[key for key in wanted if key in self._held])

    async def catch_up(self, key: Key) -> None:
        """Takes over the stored record, if another engine has taken the session further."""
        generation = self._look_at_store()
        with suppress(CtxdError):  # while the store is failing, no other engine can have written to it either
            stored, held = (await self._in_store(self._read, [key])).get(key), await self.get(key)
            if stored and stored.active_at > held.record.active_at and self._look_at_store() == generation:
                held.catch_up(stored)

    def begin_private(self, name: str) -> None:
        """A session that was just named has nothing in the store."""
        if self._has_learnt and len(self._held) < MAX_IN_MEMORY:
            self._held[name, None] = Session(Record(name, None), self._shared)

    def end_private(self, name: str) -> None:
        self._held.pop((name, None), None)

    async def save(self) -> None:
        """Returns when every change so far is in the store, or at once while the store is failing."""
        if not self._failing:
            await self.try_saving()

    async def try_saving(self) -> None:
        shared = self._shared
        async with self._saving:
            generation = self._look_at_store()
            if not self._has_work:
                return
            self._being_saved, self._unsaved = self._unsaved, {}
            counts, shared.counts = shared.counts, Counter()
            entries = shared.take_entries()
            records = {session_key(*key): msgspec.json.encode(each.record) for key, each in self._being_saved.items()}
            learnt, shared.unsaved_lessons = shared.unsaved_lessons, {}
            try:
                await self._lane.in_thread(self._write, generation, records, counts, learnt, entries)
                self._failing = False
            except CtxdError as error:
                if self._generation == generation:
                    self._unsaved = self._being_saved | self._unsaved
                    shared.counts.update(counts)
                    shared.entries.extend([*entries, *shared.take_entries()])
                    shared.unsaved_lessons = learnt | shared.unsaved_lessons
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
        self._look_at_store()
        records: dict[Key, Record] = {}
        with suppress(CtxdError):
            records = await self._in_store(self._read_recent, limit)
        in_memory = self._being_saved | self._unsaved | self._held
        records |= {key: each.record for key, each in in_memory.items() if _is_newer(each, records.get(key))}
        keys = sorted(records, key=lambda key: records[key].active_at, reverse=True)[:limit]
        await self.load(key for key in keys if key[1])
        listed = [Session(records[key], self._shared) for key in keys]
        for session in listed:
            session.room.main = (await self.get((session.name, None))).room if session.agent else None
        return listed

    async def main_records(self, is_wanted: Callable[[str | None, str | None], bool], limit: int) -> list[Record]:
        """The records of main agents, newest first. `is_wanted` gets each one's folder and project, in a thread."""

        def read() -> list[Record]:
            records: dict[Key, Record] = {}
            with suppress(CtxdError):
                names = (name for name, *place in self._store.index.read(places) if is_wanted(*place))
                records = self._read([(name, None) for name in islice(names, limit)])
            wanted = {key: each for key, each in mains.items() if is_wanted(each.record.cwd, each.record.project)}
            records |= {key: each.record for key, each in wanted.items() if _is_newer(each, records.get(key))}
            return sorted(records.values(), key=lambda record: record.active_at, reverse=True)[:limit]

        self._look_at_store()
        mains = {key: each for key, each in (self._being_saved | self._unsaved | self._held).items() if not key[1]}
        return await self._lane.in_thread(read)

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
        return bool(self._unsaved or self._shared.counts or self._shared.entries)

    def _changed(self, session: Session) -> None:
        if session.record.active_at and session.record.is_worth_keeping:
            # The limit is reached only if the store is failing, or cannot keep up.
            remember(self._unsaved, session.key, session, 2 * MAX_IN_MEMORY)
        if self._has_work and not self._work_waits.is_set():
            self._work_waits.set()

    def _make_room(self, spared: list[Key]) -> None:
        for key in spared:
            self._held.move_to_end(key)
        for _ in range(len(self._held) - MAX_IN_MEMORY):
            key, session = self._held.popitem(last=False)
            if key in self._pins:
                self._held[key] = session

    async def _in_store(self, read: Callable[[Asked], dict[Key, Record]], asked: Asked) -> dict[Key, Record]:
        """The first read of each generation also brings what has been learnt."""
        generation, has_learnt = self._generation, self._has_learnt
        learnt, records = await self._lane.in_thread(
            lambda: (None if has_learnt else read_lessons(self._store), read(asked))
        )
        if learnt is not None and not self._has_learnt and self._generation == generation:
            for key, lesson in reversed(learnt.items()):  # what is in memory already is newer
                self._shared.lessons.put(key, self._shared.lessons.get(key) or lesson)
            self._has_learnt = True
        return records

    def _read(self, keys: list[Key]) -> dict[Key, Record]:
        return _decoded(self._store.load_records("session", starmap(session_key, keys)).values())

    def _read_recent(self, limit: int) -> dict[Key, Record]:
        return _decoded(self._store.recent_records("session", limit).values())

    def _write(
        self,
        generation: str,
        records: dict[str, bytes],
        counts: Counter[str],
        learnt: dict[str, Lesson],
        entries: list[tuple[str, Entry]],
    ) -> None:
        if self._store.generation() not in (generation, ""):  # it changed while this waited for a thread
            return
        write_lessons(self._store, learnt)
        sources = {
            entry.ref: msgspec.json.encode(Source(name, entry.agent, entry.name if entry.is_excerpt else None))
            for name, entry in entries
            if isinstance(entry, Output) and entry.ref
        }
        if sources:
            self._store.save_records(SOURCES, sources)
        rows = [(name, LEDGER, msgspec.json.encode(entry)) for name, entry in entries]
        self._store.save_records("session", records, counts, rows)

    def _glance_at_store(self) -> None:
        if time.monotonic() - self._generation_checked_at >= _SAVE_DELAY_S / 2:
            self._look_at_store()

    def _look_at_store(self) -> str:
        """The store's generation. After `purge` or `forget`, memory may hold what they removed, so it is dropped."""
        self._generation_checked_at = time.monotonic()
        generation = self._store.generation() or self._generation
        if self._generation and generation != self._generation:
            for table in (self._held, self._unsaved, self._being_saved):
                for session in table.values():
                    session.disown()
                table.clear()
            self._shared.reset()
            self._has_learnt = False
            log.info("store_changed")
        self._generation = generation
        return generation

    def _complain(self, error: CtxdError) -> None:
        if not self._failing:
            log.warning("sessions_not_stored", reason=str(error), meanwhile="budgets are kept in memory")
        self._failing = True


def _with_main(key: Key) -> tuple[Key, ...]:
    return ((key[0], None), key) if key[1] else (key,)


def _is_newer(session: Session, stored: Record | None) -> bool:
    """Another process on this store may have gone on with a session that this one holds."""
    active_at = session.record.active_at
    return bool(active_at) and session.record.is_worth_keeping and active_at >= (stored.active_at if stored else 0)


def _decoded(values: Iterable[bytes]) -> dict[Key, Record]:
    records = {}
    for value in values:
        with suppress(msgspec.DecodeError):
            record = msgspec.json.decode(value, type=Record)
            records[record.session, record.agent] = record
    return records
