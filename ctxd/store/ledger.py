"""Each session's ledger: small values by kind, such as its cuts. A kind is either kept by key or appended to."""

from collections.abc import Sequence

from ctxd.refs import to_bytes, to_text
from ctxd.store import index, sessions
from ctxd.store.database import Sql

MAX_APPENDED = 10_000  # of one session and kind

Row = tuple[str, str, bytes]  # a session, a kind and a value


def keep_first(sql: Sql, session: str, kind: str, key: str, value: bytes, keep: int) -> bytes:
    owner = sessions.keep_live(sql, session)
    first = load(sql, session, kind, key)
    if first is not None:
        return first
    row = (owner, kind, to_bytes(key), value)
    sql.execute("INSERT INTO entries(session, kind, key, value) VALUES (?, ?, ?, ?)", row)
    _trim(sql, owner, kind, keep)
    return value


def append(sql: Sql, rows: Sequence[Row]) -> None:
    owners = {session: sessions.keep_live(sql, session) for session in {row[0] for row in rows}}
    owned = [(owners[session], kind, value) for session, kind, value in rows]
    sql.executemany("INSERT INTO entries(session, kind, value) VALUES (?, ?, ?)", owned)
    for owner, kind in {row[:2] for row in owned}:
        _trim(sql, owner, kind, MAX_APPENDED)


def load(sql: Sql, session: str, kind: str, key: str) -> bytes | None:
    query = "SELECT value FROM entries WHERE session = ? AND kind = ? AND key = ?"
    row = sql.execute(query, (index.digest(session), kind, to_bytes(key))).fetchone()
    return row[0] if row else None


def keys(sql: Sql, session: str, kind: str) -> list[str]:
    query = "SELECT key FROM entries WHERE session = ? AND kind = ? AND key IS NOT NULL ORDER BY id"
    return [to_text(key) for (key,) in sql.execute(query, (index.digest(session), kind))]


def values(sql: Sql, session: str, kind: str) -> list[bytes]:
    query = "SELECT value FROM entries WHERE session = ? AND kind = ? ORDER BY id"
    return [value for (value,) in sql.execute(query, (index.digest(session), kind))]


def _trim(sql: Sql, owner: bytes, kind: str, keep: int) -> None:
    # To count the entries is to visit each, so first see whether their ids leave room for too many.
    span = "SELECT (SELECT max(id) FROM entries) - min(id) FROM entries WHERE session = ? AND kind = ?"
    if sql.execute(span, (owner, kind)).fetchone()[0] < keep:
        return
    sql.execute(
        "DELETE FROM entries WHERE id IN"
        " (SELECT id FROM entries WHERE session = ? AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
        (owner, kind, keep),
    )
