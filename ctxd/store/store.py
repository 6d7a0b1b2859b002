"""The store as its users see it. This part finds what is stored, and does the background work."""

import math
import os
import time
from contextlib import suppress
from functools import partial

from msgspec import Struct

from ctxd.config import StoreSettings
from ctxd.errors import MissingOriginal, StoreError
from ctxd.session.names import private_name
from ctxd.store import eviction, index, misses, names, tombstones, transcripts, upkeep
from ctxd.store.copier import Copier
from ctxd.store.database import Report
from ctxd.store.files import explained, is_ref, read_file
from ctxd.store.limits import Role
from ctxd.store.originals import Originals
from ctxd.store.remote import Remote
from ctxd.store.scope import Scope
from ctxd.store.search.finding import Search
from ctxd.store.search.hits import Hit
from ctxd.store.search.word_index import SearchIndex
from ctxd.store.values import RENEW_WAIT_S
from ctxd.transcript import form

_INDEXING_S = 2.0  # what one `search` spends on catching up, before it scans instead


class StoreStats(Struct, frozen=True):
    originals: int
    bytes: int
    remote_backlog: int


def ignore(event: str, **fields: object) -> None:
    """The report of a store that nobody logs."""


class Store(Originals):
    """Blocking, and safe between threads and processes. Every failure is a StoreError."""

    def __init__(self, settings: StoreSettings, report: Report = ignore, role: Role = "command") -> None:
        """The `role` is how much say these settings have in the store's limits."""
        super().__init__(settings, report, role)
        self.search_index = SearchIndex(self.index, self.files)
        self._copier: Copier | None = None

    def close(self) -> None:
        self.index.close()
        self.search_index.database.close()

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
