"""What must go for the store to stay within its limits, and in which order. `limits` are those in force."""

import math
import time
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from ctxd.config import StoreSettings
from ctxd.store import clock, index, records, sessions
from ctxd.store.database import Database, Sql, used_bytes
from ctxd.store.files import Files, remove

STEP_ROWS = 200
_LEAST_ROOM_BYTES = 2**20  # even empty databases are larger than a very small store


class Evicted(Struct, frozen=True):
    originals: int = 0
    bytes: int = 0
    uncopied: int = 0  # lost before the remote had them
    live: int = 0  # that a live session linked to
    more: bool = False


def max_bytes(limits: StoreSettings) -> int:
    return int(limits.max_mb * 2**20)


def max_age_s(limits: StoreSettings) -> float:
    return limits.max_age_days * 86400


def is_due(sql: Sql, files: Files, limits: StoreSettings) -> bool:
    return bool(clock.behind(sql) or sessions.idle(sql, max_age_s(limits)) or any(_victims(sql, files, limits)))


def evict(sql: Sql, files: Files, limits: StoreSettings, before: float = math.inf) -> Evicted:
    """One step. Originals used at the stamp `before`, or since, are spared."""
    clock.stamp(sql)
    idle = sessions.idle(sql, max_age_s(limits))
    sessions.retire(sql, idle)
    gone = []
    for victim in islice(_victims(sql, files, limits, before), STEP_ROWS):
        index.forget(sql, victim.ref)
        if files.has(victim.ref):
            remove(files.path(victim.ref))
        gone.append(victim)
    return Evicted(
        originals=len(gone),
        bytes=sum(victim.size for victim in gone),
        uncopied=sum(not victim.copied for victim in gone) if limits.remote else 0,
        live=sum(victim.held for victim in gone),
        more=len(gone) == STEP_ROWS or bool(idle),
    )


def expire_records(database: Database, limits: StoreSettings) -> bool:
    """Removes some records and ledgers that are old, or that crowd out originals; true if there were any."""

    def expired(sql: Sql, most: int) -> tuple[list[int], list[bytes]]:
        old = time.time() - max_age_s(limits)
        crowded = used_bytes(sql) > max(_LEAST_ROOM_BYTES, max_bytes(limits) / 4)
        return records.expired(sql, old, most, crowded), sessions.expired(sql, math.inf if crowded else old)

    def expire(sql: Sql) -> None:
        ids, keys = expired(sql, STEP_ROWS)
        records.remove(sql, ids)
        sessions.remove(sql, keys)

    due = any(database.read(lambda sql: expired(sql, 1)))
    if due:
        database.write(expire)
    return due


def _victims(sql: Sql, files: Files, limits: StoreSettings, before: float = math.inf) -> Iterator[index.Original]:
    """The caller removes each before it asks for the next."""
    limit = max_bytes(limits)
    # The databases shrink later and by steps, so they always leave the originals a quarter of the room.
    room = limit - min(files.overhead_bytes(), max(0, limit - _LEAST_ROOM_BYTES) * 3 // 4)
    held: list[index.Original] = []
    while index.block_bytes(sql) > room:
        if not held and (victim := _least_used(sql, limits, before, even_uncopied=True)):
            yield victim
        elif held := held or sessions.least_needed(sql, before, STEP_ROWS):
            yield held.pop(0)
        else:
            break
    before = min(before, time.time() - max_age_s(limits))
    while victim := _least_used(sql, limits, before, even_uncopied=False):  # age alone never takes the only copy
        yield victim


def _least_used(sql: Sql, limits: StoreSettings, before: float, *, even_uncopied: bool) -> index.Original | None:
    """Among those that no live session links to."""
    copied, uncopied = index.least_used(sql, True, before), index.least_used(sql, False, before)
    if limits.remote:
        return copied or (uncopied if even_uncopied else None)
    return min(filter(None, (copied, uncopied)), default=None)
