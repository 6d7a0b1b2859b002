"""Gets originals and transcripts safely into the store, and keeps it within its limits."""

import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ctxd import system
from ctxd.config import StoreSettings
from ctxd.errors import StoreError
from ctxd.refs import ref_of
from ctxd.store import clock, eviction, formats, index, sessions, tombstones, transcripts, upkeep
from ctxd.store.database import Database, Report, Sql
from ctxd.store.eviction import Evicted
from ctxd.store.files import MAX_ORIGINAL_BYTES, Files, explained, is_ref, read_file, sync_folder
from ctxd.store.generations import refuse_outdated
from ctxd.store.limits import Limits, Role
from ctxd.store.project_lists import ProjectLists
from ctxd.store.stalls import Disk
from ctxd.store.transcripts import Growth, Version
from ctxd.store.values import Values

_CATCH_UP_S = 0.25  # what one `put` spends on a rebuild or a long eviction; `maintain` does the rest


class Originals(Values):
    """The part of `Store` that writes files."""

    def __init__(self, settings: StoreSettings, report: Report, role: Role) -> None:
        self.settings = settings
        self._limits = Limits(role, report)
        self.files = Files(settings.dir)
        self._disk = Disk(self.files.probe, report)
        super().__init__(Database(os.path.join(settings.dir, "index.db"), formats.STEPS, self._index_made, self._disk))
        self.projects = ProjectLists(self.files)
        self._report = report
        self._generation = "0"
        self._puts = 0
        self._reconciling: Iterator[int] | None = None
        self._reconcile_turn = threading.Lock()

    def path(self, ref: str) -> str:
        return self.files.path(ref)

    def put(self, data: bytes, *, session: str | None = None, tool: str | None = None) -> str:
        """The ref. The original is on the disk when this returns."""
        return self.put_many([(data, tool)], session=session)[0]

    def put_again(self, data: bytes, *, session: str, tool: str | None) -> None:
        """For an original that is already linked to. If it is still there, the store need not be writable."""
        try:
            self.put_back([(data, tool)], session=session)
        except StoreError:
            with self._disk.waited_for(writing=False):
                if not self.files.holds(ref_of(data), data):
                    raise

    def put_back(self, items: Sequence[tuple[bytes, str | None]], *, session: str) -> list[str]:
        """As `put_many`, for originals that links already lead to. What a person had ctxd forget is left out."""
        gone = self.forgotten(ref_of(data) for data, _ in items)
        return self.put_many([item for item in items if not gone or ref_of(item[0]) not in gone], session=session)

    def put_many(self, items: Sequence[tuple[bytes, str | None]], *, session: str | None) -> list[str]:
        """The ref of each original, given with the tool that printed it. All are on the disk when this returns."""
        refs = [ref_of(data) for data, _ in items]
        batch = dict(zip(refs, items, strict=True))
        if not batch:
            return []
        self._puts += 1
        deadline = time.monotonic() + _CATCH_UP_S
        # This fills a rebuilt index, and refuses a newer format before anything is written.
        while self._reconcile_step(every_s=math.inf) and time.monotonic() < deadline:
            pass
        size = sum(len(data) for data, _ in batch.values())
        if size > (limit := self.max_original_bytes()):
            raise StoreError(f"an output of {size:,} bytes cannot fit: store.max_mb allows {limit:,}")
        with self._disk.waited_for(writing=True), explained(f"write to {self.files.root}"):
            # The second try is for an original that was there, and was evicted before the first had the lock.
            entered = self._enter(batch, session) or self._enter(batch, session)
            if entered is None:
                raise StoreError(f"{self.files.root} is being purged or deleted")
            sync_folder(self.files.originals)
        stamp, evicted = entered
        self._tell(evicted)
        with suppress(StoreError):  # the originals are safe, and `maintain` evicts the rest
            while evicted.more and time.monotonic() < deadline:
                evicted = self.evict(before=stamp)
        return refs

    def extend(self, growth: Growth, *, synced: bool) -> Version | None:
        """Adds to a transcript. None if another process has changed it meanwhile.

        What is `synced` is on the disk when this returns. The rest outlasts a killed process.
        """
        ref, grown = growth.ref, None

        def enter(sql: Sql) -> Evicted | None:
            nonlocal grown
            refuse_outdated(self.generation)
            if not grown and transcripts.version_of(self.files, ref) != growth.version:
                return None
            stamp, limits = clock.stamp(sql), self._limits.record(sql, self.settings)
            self.projects.create(sql)
            self.projects.add_for_session(sql, [ref], growth.session)
            grown = grown or transcripts.extend(self.files, growth)  # once, though the transaction be repeated
            if growth.data or synced:
                transcripts.enter(sql, ref, grown.size)
            key = sessions.use(sql, growth.session)
            index.sight(sql, [ref], key)
            transcripts.note_written(sql, growth, key)
            return eviction.evict(sql, self.files, limits, before=stamp)

        with self._disk.waited_for(writing=True), explained(f"write to {self.files.root}"):
            try:
                evicted = self.index.write(enter)
            except StoreError:
                if grown:
                    transcripts.take_back(self.files, growth, grown)
                raise
            if evicted and synced:
                system.sync_files([self.path(ref)])
                sync_folder(self.files.originals)
        self._tell(evicted or Evicted())
        return grown

    def max_original_bytes(self) -> int:
        return min(eviction.max_bytes(self.limits()), MAX_ORIGINAL_BYTES)

    def touch(self, refs: Iterable[str], *, session: str | None = None) -> set[str]:
        """Counts these originals as just used, and as linked to by the session. Returns those that are there."""

        def renew(sql: Sql) -> set[str]:
            there = [ref for ref in wanted if self.files.has(ref)]
            upkeep.adopt(sql, self.files, there)
            index.renew(sql, there)
            if session is not None:
                self.projects.add_for_session(sql, wanted, session)
                index.sight(sql, wanted, sessions.use(sql, session))
            return set(there)

        with self._disk.waited_for(writing=False), explained(f"read {self.files.originals}"):
            may_be_remote = session is not None and self.settings.remote
            wanted = [ref for ref in refs if self.files.has(ref) or (may_be_remote and is_ref(ref))]
        return self.index.write(renew) if wanted else set()

    def generation(self) -> str:
        """A token that only `purge` and `forget` change."""
        try:
            self._generation = (read_file(self.files.generation, count=32) or b"").hex() or self._generation
        except OSError:
            return ""
        return self._generation

    def limits(self) -> StoreSettings:
        """The settings, with the limits that are in force."""
        return self.index.read(lambda sql: self._limits.in_force(sql, self.settings))

    def reconcile(self) -> Iterator[int]:
        return upkeep.reconcile(self.index, self.files, eviction.max_age_s(self.limits()))

    def evict(self, before: float = math.inf) -> Evicted:
        def step(sql: Sql) -> Evicted:
            return eviction.evict(sql, self.files, self._limits.record(sql, self.settings), before)

        evicted = self.index.write(step)
        self._tell(evicted)
        return evicted

    def _enter(
        self, batch: Mapping[str, tuple[bytes, str | None]], session: str | None
    ) -> tuple[float, Evicted] | None:
        """A stamp from just before the batch's, and what made way for it. None if one of its files has vanished."""

        def enter(sql: Sql) -> tuple[float, Evicted] | None:
            refuse_outdated(self.generation)
            stamp, limits = clock.stamp(sql), self._limits.record(sql, self.settings)
            self.projects.create(sql)
            if session is not None:
                self.projects.add_for_session(sql, batch, session)
            tombstones.clear(sql, new)
            for ref, path in zip(new, staged, strict=True):
                with suppress(FileNotFoundError):  # it has been placed, if the transaction is being repeated
                    self.files.place(path, ref)
            if not all(map(self.files.has, batch)):
                return None
            index.add(sql, [(ref, len(data), tool) for ref, (data, tool) in batch.items()])
            if session is not None:
                index.sight(sql, list(batch), sessions.use(sql, session))
            return stamp, eviction.evict(sql, self.files, limits, before=stamp)

        new = {ref: data for ref, (data, _) in batch.items() if not self.files.holds(ref, data)}
        with self.files.staged(list(new.values())) as staged:
            return self.index.write(enter)

    def _reconcile_step(self, every_s: float) -> bool:
        due = self.index.read(lambda sql: upkeep.reconcile_due(sql, every_s))
        if not due or not self._reconcile_turn.acquire(blocking=False):
            return False
        try:
            steps = self._reconciling or self.reconcile()
            self._reconciling = None  # a step that raises ends the pass
            if next(steps, None) is not None:
                self._reconciling = steps
            return True
        finally:
            self._reconcile_turn.release()

    def _index_made(self, damage: str | None) -> None:
        if damage or next(self.files.refs(), None):
            self._report("index_rebuilt", reason=f"it was damaged: {damage}" if damage else "it was missing")

    def _tell(self, evicted: Evicted) -> None:
        if evicted.originals:
            losses = {"uncopied": evicted.uncopied, "live": evicted.live}
            self._report("evicted", originals=evicted.originals, bytes=evicted.bytes, **losses)
