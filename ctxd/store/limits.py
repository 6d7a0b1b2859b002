"""The limits on size and age belong to the store, which records them. Whoever opens it has only a say.

- A daemon raises a limit at once. It lowers one after GRACE_S, unless the edit is undone or another daemon objects.
- A command leaves a daemon's limits alone. Where no daemon has set them, it may raise them.
- `ctxd gc` trims to a limit that it was given, and records it where no daemon has set one.
"""

import time
from typing import Literal

from msgspec import Struct
from msgspec.structs import astuple, replace

from ctxd.config import StoreSettings
from ctxd.store import index
from ctxd.store.database import Damaged, Database, Report, Sql

GRACE_S = 600
_NAMES = ("max_mb", "max_age_days")

Role = Literal["daemon", "command", "gc"]


class _Limit(Struct, frozen=True):
    value: float
    by_daemon: bool
    lower: float | None = None  # what a daemon is waiting to lower it to


class Limits:
    """`asked` is always the settings of this process."""

    def __init__(self, role: Role, report: Report) -> None:
        self._role = role
        self._report = report
        self._waits: dict[str, tuple[float, float]] = {}  # each lower value, and when its grace ends

    def in_force(self, sql: Sql, asked: StoreSettings) -> StoreSettings:
        return replace(asked, **{name: self._revised(sql, name, getattr(asked, name)).value for name in _NAMES})

    def unrecorded(self, sql: Sql, asked: StoreSettings) -> dict[str, _Limit]:
        changes = {}
        for name in _NAMES:
            recorded, revised = _load(sql, name), self._revised(sql, name, getattr(asked, name))
            if revised != recorded and (self._role == "daemon" or not (recorded and recorded.by_daemon)):
                changes[name] = revised
        return changes

    def record(self, sql: Sql, asked: StoreSettings) -> StoreSettings:
        """Returns the limits in force."""
        for name, limit in self.unrecorded(sql, asked).items():
            _save(sql, name, limit)
        return self.in_force(sql, asked)

    def lower_in_time(self, database: Database, asked: StoreSettings) -> None:
        """For upkeep to call now and then."""
        if self._role == "daemon":
            for name in _NAMES:
                self._lower(database, name, getattr(asked, name))

    def _lower(self, database: Database, name: str, wanted: float) -> None:
        def announce_or_apply(sql: Sql) -> bool:
            limit = self._revised(sql, name, wanted)
            agreed = waited_for == wanted == limit.lower
            _save(sql, name, _Limit(wanted, True) if agreed else replace(limit, lower=wanted))
            return agreed

        in_force = database.read(lambda sql: self._revised(sql, name, wanted)).value
        waited_for, until = self._waits.get(name, (None, 0))
        if wanted >= in_force:
            self._waits.pop(name, None)
        elif waited_for != wanted or time.monotonic() >= until:
            if database.write(announce_or_apply):
                del self._waits[name]
                self._report("limit_lowered", key=f"store.{name}", to=wanted)
            else:
                self._waits[name] = wanted, time.monotonic() + GRACE_S
                self._report("limit_waits", key=f"store.{name}", in_force=in_force, to=wanted, after_s=GRACE_S)

    def _revised(self, sql: Sql, name: str, asked: float) -> _Limit:
        limit = _load(sql, name)
        if self._role == "gc":
            given = limit is None or asked == limit.lower or asked != getattr(StoreSettings(), name)
            return limit if limit and not given else _Limit(asked, False)
        limit = limit or _Limit(_first(sql, name, asked), False)
        if self._role == "daemon":
            return _Limit(asked, True) if asked >= limit.value else replace(limit, by_daemon=True)
        return limit if limit.by_daemon else _Limit(max(asked, limit.value), False)


def _first(sql: Sql, name: str, asked: float) -> float:
    """A store with no record (of format 1, or rebuilt) that holds more than is asked had a higher limit."""
    held = index.block_bytes(sql) / 2**20 if name == "max_mb" else (time.time() - index.oldest_use(sql)) / 86400
    return asked if held <= asked else 2 * held


def _load(sql: Sql, name: str) -> _Limit | None:
    row = sql.execute("SELECT value, by_daemon, lower FROM limits WHERE name = ?", (name,)).fetchone()
    if row and not (isinstance(row[0], float) and row[0] > 0):
        raise Damaged("a limit makes no sense")
    return _Limit(row[0], bool(row[1]), row[2]) if row else None


def _save(sql: Sql, name: str, limit: _Limit) -> None:
    sql.execute("INSERT OR REPLACE INTO limits VALUES (?, ?, ?, ?)", (name, *astuple(limit)))
