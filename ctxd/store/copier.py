"""Copies originals to the remote. The queue is a column of the index, so it outlives any process."""

import random
import threading
import time
from concurrent.futures import Future, wait

from ctxd.errors import StoreError
from ctxd.store import index, upkeep
from ctxd.store.database import Database, Report, Sql
from ctxd.store.files import Files, explained, read_file
from ctxd.store.remote import Remote
from ctxd.transcript.form import is_intact

FIRST_BACKOFF_S = 0.5
MAX_BACKOFF_S = 15.0
_STEP_S = 0.1
_BATCH_S = 0.5
_BATCH_ORIGINALS = 32


class Copier:
    def __init__(self, url: str, database: Database, files: Files, report: Report) -> None:
        self.remote = Remote(url)
        self._database = database
        self._files = files
        self._report = report
        self._batch: Future[bool] | None = None
        self._backoff_s = 0.0
        self._resume_at = 0.0
        self._failure: str | None = None

    def step(self) -> bool:
        """True if a batch is under way, or there may be more to copy at once."""
        batch = self._batch or self._start_batch()
        if batch is None:
            return False
        if not wait([batch], _STEP_S).done:
            return True
        self._batch = None
        return batch.result()

    def _start_batch(self) -> Future[bool] | None:
        """In a daemon thread, so that a remote that never answers holds up neither the caller nor its exit."""
        if time.monotonic() < self._resume_at or not self._database.read(self._has_work):
            return None
        batch = self._batch = Future[bool]()

        def run() -> None:
            try:
                batch.set_result(self._copy_batch())
            except Exception as error:
                batch.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return batch

    def _has_work(self, sql: Sql) -> bool:
        return not index.copies_are_in(sql, self.remote.url) or bool(index.uncopied(sql, 1))

    def _copy_batch(self) -> bool:
        url = self.remote.url
        if not self._database.read(lambda sql: index.copies_are_in(sql, url)):
            self._database.write(lambda sql: index.aim_at(sql, url, 10 * upkeep.STEP_ROWS))
            return True
        waiting = self._database.read(lambda sql: index.uncopied(sql, _BATCH_ORIGINALS))
        if self._failure:
            random.shuffle(waiting)  # one original that cannot go must not hold up the rest
        copied: dict[str, int] = {}
        deadline = time.monotonic() + _BATCH_S
        try:
            for ref in waiting:
                if (size := self._copy(ref)) is not None:
                    copied[ref] = size
                if time.monotonic() > deadline:
                    break
        except StoreError as error:
            self._back_off(str(error), progressed=bool(copied))
            waiting = []
        if copied:
            self._database.write(lambda sql: index.mark_copied(sql, url, copied))
        if copied and waiting and self._failure:
            self._report("remote_recovered")
            self._failure, self._backoff_s = None, 0
        return bool(waiting)

    def _copy(self, ref: str) -> int | None:
        """The size of the copy, if one was made."""
        with explained(f"read {self._files.path(ref)}"):
            data = read_file(self._files.path(ref))
        if data is not None and is_intact(ref, data):
            self.remote.upload(ref, data)
            return len(data)
        if self._database.write(lambda sql: upkeep.drop_if_damaged(sql, self._files, ref)):
            self._report("original_damaged", ref=ref)
        return None

    def _back_off(self, reason: str, progressed: bool) -> None:
        self._backoff_s = FIRST_BACKOFF_S if progressed else min(MAX_BACKOFF_S, self._backoff_s * 2 or FIRST_BACKOFF_S)
        self._resume_at = time.monotonic() + self._backoff_s * random.uniform(0.75, 1)
        if reason != self._failure:
            self._report("remote_failed", reason=reason)
        self._failure = reason
