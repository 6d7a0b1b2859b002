"""Which sessions are live. What a live session needs is `held`: it is evicted last, and never for its age.

A session is live from its first use until the store has worked for LIVE_S without it (see `clock`), and again as soon
as it comes back. One with no name cannot come back, so it is given only ACTIVE_S.
"""

import time

from ctxd.session.names import is_private
from ctxd.store import clock, index
from ctxd.store.database import Sql

LIVE_S = 86400
ACTIVE_S = 3600
MAX_UNLINKED = 10_000  # sessions that link to no original; the store's size bounds the others
_NAMED, _PRIVATE = 1, 2  # the column `live`, which is 0 for a session that is not
_MOMENT_S = 1
_STEP_SESSIONS = 20
_LINKED = "SELECT ref FROM sightings WHERE session = ?1"
_LIVE_LINKS = "SELECT count(*) FROM sightings CROSS JOIN sessions ON key = session WHERE ref = originals.ref AND live"


def use(sql: Sql, session: str) -> bytes:
    """Makes the session live, and returns its key."""
    key, now = index.digest(session), clock.stamp(sql)
    was_live = sql.execute("SELECT 1 FROM sessions WHERE key = ? AND live", (key,)).fetchone()
    sql.execute(
        "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4) ON CONFLICT(key) DO UPDATE SET live = ?2, worked = ?3, used = ?4",
        (key, _PRIVATE if is_private(session) else _NAMED, clock.worked(sql), now),
    )
    if not was_live:
        sql.execute(f"UPDATE originals SET held = 1 WHERE ref IN ({_LINKED})", (key,))
        sql.execute("UPDATE records SET held = 1 WHERE session = ?", (key,))
        if key[0] == 0:  # one in 256, as it visits every session
            _drop_surplus(sql)
    return key


def keep_live(sql: Sql, session: str) -> bytes:
    """As `use`, but it writes nothing for the session that was used last, a moment ago. Every reply waits for this."""
    key = index.digest(session)
    query = (
        "SELECT key = ?1 AND abs(?2 - wall) + clock.worked - sessions.worked < ?3"
        " FROM sessions, clock WHERE live ORDER BY used DESC LIMIT 1"
    )
    return key if sql.execute(query, (key, time.time(), _MOMENT_S)).fetchone() == (1,) else use(sql, session)


def named_and_live(sql: Sql) -> set[bytes]:
    return {key for (key,) in sql.execute("SELECT key FROM sessions WHERE live = ?", (_NAMED,))}


def idle(sql: Sql, max_age_s: float) -> list[bytes]:
    """Some of the sessions that are marked as live, and no longer are."""
    query, now = "SELECT key, worked FROM sessions WHERE live = ? ORDER BY used LIMIT ?", clock.worked(sql)
    return [
        key
        for live, life_s in ((_NAMED, LIVE_S), (_PRIVATE, min(ACTIVE_S, max_age_s)))
        for key, worked in sql.execute(query, (live, _STEP_SESSIONS))
        if worked < now - life_s
    ]


def retire(sql: Sql, keys: list[bytes]) -> None:
    """What they needed begins to age from their last use."""
    last_use = "(SELECT used FROM sessions WHERE key = ?1)"
    for statement in (
        "UPDATE sessions SET live = 0 WHERE key = ?1",
        f"UPDATE records SET held = 0, saved = {last_use} WHERE session = ?1",
        f"UPDATE originals SET held = ({_LIVE_LINKS}) > 0, used = max(used, {last_use}) WHERE ref IN ({_LINKED})",
    ):
        sql.executemany(statement, [(key,) for key in keys])


def least_needed(sql: Sql, before: float, limit: int) -> list[index.Original]:
    """For a store that is full of what live sessions link to: the oldest originals of the one that must give way.

    That is the session least recently used. But while it is still active, one that holds more and is writing (it was
    used since `before`) pays for itself.
    """
    oldest = sql.execute(
        "SELECT key, worked FROM sessions WHERE live AND EXISTS (SELECT 1 FROM sightings JOIN originals USING (ref)"
        " WHERE session = key AND originals.used < ?) ORDER BY used LIMIT 1",
        (before,),
    ).fetchone()
    if not oldest:
        return []
    payers = [oldest[0]]
    if oldest[1] > clock.worked(sql) - ACTIVE_S:
        payers += [key for (key,) in sql.execute("SELECT key FROM sessions WHERE live AND used >= ?", (before,))]
    rows = sql.execute(
        f"SELECT used, ref, size, copied, held FROM originals WHERE ref IN ({_LINKED}) AND used < ?2"
        f" ORDER BY ({_LIVE_LINKS}), copied DESC, used LIMIT ?3",
        (max(payers, key=lambda key: _bytes_of(sql, key, before)), before, limit),
    )
    return [index.Original(*row) for row in rows]


def expired(sql: Sql, before: float) -> list[bytes]:
    """Some of the sessions that are not live, and were last used before then."""
    query = "SELECT key FROM sessions WHERE live = 0 AND used < ? ORDER BY used LIMIT ?"
    return [key for (key,) in sql.execute(query, (before, _STEP_SESSIONS))]


def remove(sql: Sql, keys: list[bytes]) -> None:
    """Their ledgers go with them."""
    sql.executemany("DELETE FROM sessions WHERE key = ?", [(key,) for key in keys])


def _drop_surplus(sql: Sql) -> None:
    query = (
        "SELECT key FROM sessions WHERE NOT EXISTS (SELECT 1 FROM sightings WHERE session = key)"
        " ORDER BY used DESC LIMIT -1 OFFSET ?"
    )
    keys = [key for (key,) in sql.execute(query, (MAX_UNLINKED,))]
    retire(sql, keys)
    remove(sql, keys)


def _bytes_of(sql: Sql, key: bytes, before: float) -> float:
    query = f"SELECT total(size) FROM originals WHERE ref IN ({_LINKED}) AND used < ?2"
    return float(sql.execute(query, (key, before)).fetchone()[0])
