"""The store's own time, which holds when the system's clock is set back or forward.

A *stamp* is the time of day, except that each is later than the last, so that the order of use is always right.
*Worked* time counts the seconds for which the store has been in use. It never runs backwards, and a gap adds at most
MAX_GAP_S to it, since a leap of the clock cannot be told from a time in which nothing ran.
"""

import time

from ctxd.store.database import Damaged, Sql

MAX_GAP_S = 8 * 3600
_TICK_S = 600
_LEAST_STEP_S = 1e-5


def stamp(sql: Sql) -> float:
    wall, last, seconds = _read(sql)
    now = time.time()
    latest = max(now, last + _LEAST_STEP_S)
    seconds += min(max(0, now - wall), MAX_GAP_S)
    sql.execute("UPDATE clock SET wall = ?, stamp = ?, worked = ?", (now, latest, seconds))
    return latest


def worked(sql: Sql) -> float:
    return _read(sql)[2]


def behind(sql: Sql) -> bool:
    """Whether it is time for a stamp, if only to count the time that has passed."""
    return abs(time.time() - _read(sql)[0]) > _TICK_S


def _read(sql: Sql) -> tuple[float, float, float]:
    row = sql.execute("SELECT wall, stamp, worked FROM clock").fetchone()
    if row is None or not all(isinstance(number, float) for number in row):
        raise Damaged("its clock is missing")
    return row[0], row[1], row[2]
