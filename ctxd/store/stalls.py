"""Notices a disk that has stopped answering, so that it is waited for once and not by every output.

A thread cannot be taken out of a system call. So whoever waits for such a thread learns here when to give up on it, and
further writes are refused until a probe has come back quickly.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from ctxd.errors import StoreError

STALL_S = 4.0
_HEALTHY_S = 1.0
_PROBE_EVERY_S = 0.25
REASON = "the store's disk is stalled"

_Result = TypeVar("_Result")


class Disk:
    def __init__(self, probe: Callable[[], None], report: Callable[..., None]) -> None:
        """`probe` writes something through to the disk."""
        self._probe = probe
        self._report = report
        self._began: dict[object, float] = {}
        self._probing = threading.Lock()

    @property
    def is_stalled(self) -> bool:
        return self._probing.locked() or self._is_overdue()

    @contextmanager
    def waited_for(self, *, writing: bool) -> Iterator[None]:
        """Around all work on the disk. Raises StoreError for a write while it is stalled."""
        if writing and self.is_stalled:
            self.await_recovery()
            raise StoreError(REASON)
        token, job = object(), _job.get(None) or Job()
        self._began[token] = time.monotonic()
        job.disks.append(self)
        try:
            yield
        finally:
            job.disks.pop()
            del self._began[token]

    def await_recovery(self) -> None:
        if self._probing.acquire(blocking=False):
            self._report("disk_stalled", reason=f"no answer for {STALL_S:g} s", meanwhile="outputs pass whole")
            threading.Thread(target=self._probe_until_healthy, daemon=True).start()

    def _is_overdue(self) -> bool:
        now = time.monotonic()
        return now - min(self._began.copy().values(), default=now) > STALL_S

    def _probe_until_healthy(self) -> None:
        while True:
            time.sleep(_PROBE_EVERY_S)
            began = time.monotonic()
            with suppress(OSError):  # a quick refusal holds nobody up
                self._probe()
            if time.monotonic() - began < _HEALTHY_S and not self._is_overdue():
                break
        self._probing.release()
        self._report("disk_recovered")


class Job:
    """Work in another thread, as whoever waits for it sees it."""

    def __init__(self) -> None:
        self.disks: list[Disk] = []  # that it is waiting for

    def run(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        """In that thread, which has a context of its own."""
        _job.set(self)
        return work(*arguments)

    def is_stuck(self) -> bool:
        """Whether to give up on it."""
        for disk in self.disks[:1]:
            if disk.is_stalled:
                disk.await_recovery()
                return True
        return False


_job: ContextVar[Job] = ContextVar("job")
