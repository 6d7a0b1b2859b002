"""The store as its users see it."""

import math
import os
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct

from ctxd import system
from ctxd.config import StoreSettings
from ctxd.errors import MissingOriginal, StoreError
from ctxd.refs import ref_of
from ctxd.session.names import private_name
from ctxd.store import clock, eviction, formats, index, misses, names, sessions, tombstones, transcripts, upkeep
from ctxd.store.copier import Copier
from ctxd.store.database import Database, Report, Sql
from ctxd.store.eviction import Evicted
from ctxd.store.files import MAX_ORIGINAL_BYTES, Files, explained, is_ref, read_file, sync_folder
from ctxd.store.generations import refuse_outdated
from ctxd.store.limits import Limits, Role
from ctxd.store.project_lists import ProjectLists
from ctxd.store.remote import Remote
from ctxd.store.scope import Scope
from ctxd.store.search import Search
from ctxd.store.search_hits import Hit
from ctxd.store.search_index import SearchIndex
from ctxd.store.stalls import Disk
from ctxd.store.transcripts import Growth, Version
from ctxd.store.values import RENEW_WAIT_S, Values
from ctxd.transcript import form

_CATCH_UP_S = 0.25  # what one `put` spends on a rebuild or a long eviction; `maintain` does the rest
_INDEXING_S = 2.0  # what one `search` spends on catching up, before it scans instead


class StoreStats(Struct, frozen=True):
    originals: int
    bytes: int
    remote_backlog: int


def ignore(event: str, **fields: object) -> None:
    """The report of a store that nobody logs."""


class Store(Values):
    """Blocking, and safe between threads and processes. Every failure is a StoreError."""

    def __init__(self, settings: StoreSettings, report: Report = ignore, role: Role = "command") -> None:
        """The `role` is how much say these settings have in the store's limits."""
        self.settings = settings
        self._limits = Limits(role, report)
        self.files = Files(settings.dir)
        self._disk = Disk(self.files.probe, report)
        super().__init__(Database(os.path.join(settings.dir, "index.db"), formats.STEPS, self._index_made, self._disk))
        self.search_index = SearchIndex(self.index, self.files)
        self.projects = ProjectLists(self.files)
        self._report = report
        self._copier: Copier | None = None
        self._generation = "0"
        self._puts = 0
        self._reconciling: Iterator[int] | None = None
        self._reconcile_turn = threading.Lock()

    def close(self) -> None:
        self.index.close()
        self.search_index.database.close()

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

    def resolve(self, name: str, scope: Scope | None = None) -> tuple[str, str | None]:
        """The ref that a name stands for, or its digits if none does; and its path, if it is one. No scope is all."""
        digits, path = names.parse(name)
        if not scope or (is_ref(digits) and scope.session is None):
            among = None
        elif digits not in (among := self._within(scope)) and is_ref(digits):
            raise self._miss(digits, scope)
        with explained(f"read {self.files.originals}"):
            ref = names.complete(self.files, digits, among)
            if not scope or scope.session is None or transcripts.owner_of(self.files, ref) in (None, scope.session):
                return ref, path
        # That session may have gone on since the two parted. This one's own transcript has all that they shared.
        if not (own := self.index.read(partial(transcripts.latest_of, files=self.files, session=scope.session))):
            raise self._miss(ref, scope)
        return own, None

    def read(self, name: str, scope: Scope | None = None) -> bytes:
        """An original by its ref, a unique prefix or its path on any host. Its hash is always checked."""
        ref, path = self.resolve(name, scope)
        problem: StoreError | None = None
        for source in dict.fromkeys(filter(None, (self.path(ref), path))):
            try:
                with explained(f"read {source}"):
                    data = read_file(source)
            except StoreError as error:
                problem = problem or error
                continue
            if data is not None and form.is_intact(ref, data):
                self._renew(ref)
                return data
            if data is not None:
                damage = f"{source} is damaged: it does not match its hash, so retrying is useless; run `ctxd fsck`"
                problem = MissingOriginal(damage)
        if is_ref(ref) and (data := self._download(ref, scope)) is not None:
            return data
        raise problem or self._miss(ref, scope)

    def search(self, words: str, *, scope: Scope | None = None, limit: int = 20) -> list[Hit]:
        if self.absent():
            return []
        caught_up, deadline = False, time.monotonic() + _INDEXING_S
        with suppress(StoreError):  # a store that cannot be written is scanned
            while not caught_up and time.monotonic() < deadline:
                caught_up = not self.index_step()
        search = Search(self.index, self.search_index.database, self.files, words, scope, limit)
        return search.hits(caught_up, lambda: self._within(scope) if scope else self.files.refs())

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

    def stats(self) -> StoreStats:
        remote = self.settings.remote
        return self.index.read(lambda sql: StoreStats(*index.totals(sql), index.backlog(sql, remote) if remote else 0))

    def maintain(self) -> bool:
        """One short step of background work; true if more is waiting."""
        if self.absent():
            return False
        if self._reconcile_step(upkeep.RECONCILE_EVERY_S):
            return True
        self._limits.lower_in_time(self.index, self.settings)
        limits = self.limits()
        due = self.index.read(
            lambda sql: self._limits.unrecorded(sql, self.settings) or eviction.is_due(sql, self.files, limits)
        )
        if (due and self.evict().more) or eviction.expire_records(self.index, limits) or self.index.shrink():
            return True
        puts = self._puts
        return self.index_step() and self._puts == puts  # indexing gives way to replies; a search catches up itself

    def index_step(self) -> bool:
        """One short step towards an index and a search index that know every original; true if more is waiting."""
        with explained(f"read {self.files.originals}"):
            return self._reconcile_step(every_s=math.inf) or self.search_index.step()

    def reconcile(self) -> Iterator[int]:
        return upkeep.reconcile(self.index, self.files, eviction.max_age_s(self.limits()))

    def evict(self, before: float = math.inf) -> Evicted:
        def step(sql: Sql) -> Evicted:
            return eviction.evict(sql, self.files, self._limits.record(sql, self.settings), before)

        evicted = self.index.write(step)
        self._tell(evicted)
        return evicted

    def copy_to_remote(self) -> bool:
        """One bounded step of the queue; true if more can go at once. A failing remote is reported, not raised."""
        url, copier = self.settings.remote, self._copier
        if not url or self.absent():
            return False
        if copier is None or copier.remote.url != url:
            copier = self._copier = Copier(url, self.index, self.files, self._report)
        return copier.step()

    def absent(self) -> bool:
        """Looking for work must not bring back a store that someone is deleting."""
        return not (self.index.exists() or any(map(os.path.exists, (self.files.originals, self.files.running))))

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

    def _renew(self, ref: str) -> None:
        if self.index.exists():
            with suppress(StoreError):
                self.index.write(lambda sql: index.renew(sql, [ref]), RENEW_WAIT_S)

    def _within(self, scope: Scope) -> set[str]:
        """The refs that a search or a prefix may find."""
        if self.absent():
            return set()
        if (session := scope.session) is not None:
            return self.index.read(lambda sql: index.seen_in(sql, session))
        with explained(f"read {self.files.projects}"):
            if not self.projects.exist():
                self.index.write(self.projects.create)
            stored = set(self.files.refs())  # first, as whatever is stored by then is listed by then
            return stored - self.projects.hidden_from(scope.folder)

    def _download(self, ref: str, scope: Scope | None) -> bytes | None:
        url = self.settings.remote
        if not url or self._fate(ref) or (data := Remote(url).download(ref)) is None:
            return None
        if form.stated_ref(data) == ref:  # a copy of a transcript would fall behind
            return data
        session = scope.session if scope else None
        if scope and scope.folder:  # it joins the reader's project
            self.projects.note_folder(session := private_name(), scope.folder)
        with suppress(StoreError):  # the reader is served even if it cannot be kept
            self.put(data, session=session)
            self.index.write(lambda sql: index.mark_copied(sql, url, {ref: len(data)}))
        return data

    def _fate(self, ref: str) -> dict[str, str | None]:
        """As `tombstones.among`. Reading an original must not depend on the index."""
        with suppress(StoreError):
            return self.index.read(lambda sql: tombstones.among(sql, [ref])) if self.index.exists() else {}
        return {}

    def _miss(self, ref: str, scope: Scope | None) -> MissingOriginal:
        fate = self._fate(ref)
        return misses.was_forgotten(ref, fate[ref]) if fate else misses.not_stored(ref, self.settings, scope)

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
