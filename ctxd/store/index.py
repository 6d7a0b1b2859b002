"""The index of originals: sizes, last use, sessions, and what the remote has. Each function is part of a transaction.

Files are placed and removed only inside a write transaction, so no process evicts what another is handing out. A crash
can leave a file without a row or a row without a file. Both are harmless, and `upkeep.reconcile` tidies them.
"""

import hashlib
import math
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ctxd.refs import to_bytes, to_text
from ctxd.store import clock
from ctxd.store.database import Damaged, Sql

SESSIONS_PER_ORIGINAL = 100
LIVE_SESSIONS_PER_ORIGINAL = 10_000  # a conversation's tools open only what it is noted as linking to
RECOPY_AFTER_S = 86400  # an original in use is copied again, so that the bucket's lifecycle rule spares it
_MAX_TOOL_CHARS = 100


class Original(NamedTuple):
    used: float
    ref: str
    size: int
    copied: bool
    held: bool


def digest(*parts: str) -> bytes:
    """A short key for names of any length and content."""
    hashed = hashlib.blake2b(digest_size=16)
    for part in map(to_bytes, parts):
        hashed.update(b"%d:%b" % (len(part), part))
    return hashed.digest()


def add(sql: Sql, originals: Sequence[tuple[str, int, str | None]]) -> None:
    """Each is a ref, a size and the tool that printed it."""
    now = clock.stamp(sql)
    sql.executemany(
        "INSERT INTO originals(ref, size, used, tool) VALUES (?1, ?2, ?3, ?4) ON CONFLICT(ref) DO UPDATE"
        " SET size = ?2, used = ?3, tool = coalesce(tool, ?4), copied = copied AND copied_at > ?5",
        [
            (ref, size, now, to_bytes(tool[:_MAX_TOOL_CHARS]) if tool else None, time.time() - RECOPY_AFTER_S)
            for ref, size, tool in originals
        ],
    )


def adopt(sql: Sql, ref: str, size: int, used: float) -> None:
    sql.execute("INSERT OR IGNORE INTO originals(ref, size, used) VALUES (?, ?, ?)", (ref, size, used))


def renew(sql: Sql, refs: Sequence[str]) -> None:
    now, stale = clock.stamp(sql), time.time() - RECOPY_AFTER_S
    query = "UPDATE originals SET used = ?, copied = copied AND copied_at > ? WHERE ref = ?"
    sql.executemany(query, [(now, stale, ref) for ref in refs])


def size(sql: Sql, ref: str) -> int | None:
    row = sql.execute("SELECT size FROM originals WHERE ref = ?", (ref,)).fetchone()
    return row[0] if row else None


def tool(sql: Sql, ref: str) -> str | None:
    row = sql.execute("SELECT tool FROM originals WHERE ref = ?", (ref,)).fetchone()
    return to_text(row[0]) if row and row[0] else None


def forget(sql: Sql, ref: str) -> None:
    sql.execute("DELETE FROM originals WHERE ref = ?", (ref,))


def after(sql: Sql, last_id: int, limit: int) -> list[tuple[int, str, int]]:
    """Ids, refs and sizes in the order of arrival."""
    query = "SELECT id, ref, size FROM originals WHERE id > ? ORDER BY id LIMIT ?"
    return sql.execute(query, (last_id, limit)).fetchall()


def sight(sql: Sql, refs: Sequence[str], session: bytes) -> None:
    """Notes that a live session links to these, and when it first did."""
    now = clock.stamp(sql)
    new = [ref for ref in refs if not is_seen(sql, ref, session)]
    sql.executemany("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?)", [(ref, session, now) for ref in new])
    sql.executemany("UPDATE originals SET held = 1 WHERE ref = ? AND NOT held", [(ref,) for ref in refs])
    sql.executemany(  # CROSS keeps SQLite from visiting every live session
        "DELETE FROM sightings WHERE ref = ?1 AND session IN (SELECT session FROM sightings"
        " LEFT JOIN sessions ON key = session WHERE ref = ?1 ORDER BY live = 1 DESC, used DESC LIMIT -1 OFFSET"
        " (SELECT max(?2, min(?3, count(*))) FROM sightings CROSS JOIN sessions ON key = session"
        " WHERE ref = ?1 AND live = 1))",
        [(ref, SESSIONS_PER_ORIGINAL, LIVE_SESSIONS_PER_ORIGINAL) for ref in new],
    )


def is_seen(sql: Sql, ref: str, session: bytes) -> bool:
    return sql.execute("SELECT 1 FROM sightings WHERE ref = ? AND session = ?", (ref, session)).fetchone() is not None


def drop_stray_sightings(sql: Sql) -> None:
    """Those of originals that only a remote has, once their session is no longer live."""
    sql.execute(
        "DELETE FROM sightings WHERE ref NOT IN (SELECT ref FROM originals)"
        " AND session NOT IN (SELECT key FROM sessions WHERE live)"
    )


def refs(sql: Sql) -> set[str]:
    return {ref for (ref,) in sql.execute("SELECT ref FROM originals")}


def seen_in(sql: Sql, session: str, until: float = math.inf) -> set[str]:
    query = "SELECT ref FROM sightings WHERE session = ? AND seen <= ?"
    return {ref for (ref,) in sql.execute(query, (digest(session), until))}


def recount(sql: Sql) -> None:
    sums = "count(*), total(size), total(copied), total((size + 4095) / 4096)"
    sql.execute(f"UPDATE state SET (originals, bytes, copied, blocks) = (SELECT {sums} FROM originals)")


def birth(sql: Sql) -> str:
    """Tells this index from any that was rebuilt in its place."""
    row = sql.execute("SELECT birth FROM state").fetchone()
    if row is None:
        raise Damaged("its state is missing")
    return str(row[0])


def totals(sql: Sql) -> tuple[int, int]:
    """How many originals there are, and their bytes."""
    row = sql.execute("SELECT originals, bytes FROM state").fetchone()
    if row is None or not all(isinstance(number, int) for number in row):
        raise Damaged("its totals are missing")
    return row[0], row[1]


def block_bytes(sql: Sql) -> int:
    """What the originals take on a disk with blocks of 4 KiB."""
    row = sql.execute("SELECT blocks FROM state").fetchone()
    if row is None or not isinstance(row[0], int):
        raise Damaged("its totals are missing")
    return row[0] * 4096


def oldest_use(sql: Sql) -> float:
    return float(sql.execute("SELECT coalesce(min(used + 0), ?) FROM originals", (time.time(),)).fetchone()[0])


def least_used(sql: Sql, copied: bool, before: float) -> Original | None:
    """Among those that no live session links to."""
    query = "SELECT used, ref, size FROM originals WHERE held = 0 AND copied = ? AND used < ? ORDER BY used LIMIT 1"
    row = sql.execute(query, (copied, before)).fetchone()
    return Original(row[0], row[1], row[2], copied, held=False) if row else None


def copies_are_in(sql: Sql, remote: str) -> bool:
    return sql.execute("SELECT 1 FROM state WHERE remote = ?", (digest(remote.rstrip("/")),)).fetchone() is not None


def backlog(sql: Sql, remote: str) -> int:
    copied: int = sql.execute("SELECT copied FROM state").fetchone()[0] if copies_are_in(sql, remote) else 0
    return totals(sql)[0] - copied


def aim_at(sql: Sql, remote: str, limit: int) -> None:
    """Forgets some of the copies made to another remote, and changes over once none is left."""
    query = "UPDATE originals SET copied = 0 WHERE id IN (SELECT id FROM originals WHERE copied = 1 LIMIT ?)"
    if not copies_are_in(sql, remote) and sql.execute(query, (limit,)).rowcount < limit:
        sql.execute("UPDATE state SET remote = ?", (digest(remote.rstrip("/")),))


def uncopied(sql: Sql, limit: int) -> list[str]:
    """The last used first: a fresh handoff must not wait behind an old backlog."""
    query = "SELECT ref FROM originals WHERE copied = 0 ORDER BY used DESC LIMIT ?"
    return [ref for (ref,) in sql.execute(query, (limit,))]


def mark_copied(sql: Sql, remote: str, sizes: Mapping[str, int]) -> None:
    """Not a transcript that has grown meanwhile."""
    if copies_are_in(sql, remote):
        query = "UPDATE originals SET copied = 1, copied_at = ? WHERE ref = ? AND size <= ?"
        sql.executemany(query, [(time.time(), *each) for each in sizes.items()])
