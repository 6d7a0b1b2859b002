"""Small values kept in the index: replacements, a delegate's notes, the daemon's records and its counters."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from ctxd.refs import to_bytes, to_text
from ctxd.store.database import Sql

SETTLED = "ctxd.settled"
SESSION = "session"  # its keys are JSON: [session, agent]
NOTES = "ctxd.notes"
ANCESTORS = "ctxd.ancestors"  # the sessions that one branched from, nearest first
MAX_ROWS = 10_000  # of one kind
MAX_SETTLED_ROWS = 50_000
RENEW_AFTER_S = 600
_MAX_COUNT = 2**62
_KEYS_PER_QUERY = 500
_FOLDER = "CASE WHEN json_valid(CAST(value AS TEXT)) THEN CAST(json_extract(CAST(value AS TEXT), '$.cwd') AS BLOB) END"
# A session is saved again and again before its replies. In place, that writes one page and not one for each index.
_REWRITE_NEWEST = (
    "UPDATE records SET saved = ?3, name = ?4, value = ?5 WHERE key = ?2 AND kind = ?1 AND session IS ?6 AND held = ?7"
    " AND id = (SELECT max(id) FROM records WHERE kind = ?1)"
)


class Settled(Struct, frozen=True):
    """What became of an output the first time."""

    text: str | None  # None: it was left unchanged


class Row(Struct, frozen=True):
    value: bytes | None
    saved: float
    held: bool

    def text(self) -> str | None:
        return None if self.value is None else to_text(self.value)


def session_key(session: str, agent: str | None) -> str:
    return msgspec.json.encode((session, agent)).decode()


def owner(kind: str, name: str) -> str | None:
    """The session that a record belongs to."""
    with suppress(ValueError):
        match json.loads(name) if kind == SESSION else None:
            case [str(session), _]:
                return session
    return None


def last_to_link(sql: Sql, ref: str) -> str | None:
    """Of the sessions with a record that link to this original, the one that was used last."""
    query = (
        "SELECT name FROM sightings s CROSS JOIN sessions ON sessions.key = s.session"
        " CROSS JOIN records r ON r.session = s.session WHERE ref = ? AND +kind = ? ORDER BY used DESC LIMIT 1"
    )
    row = sql.execute(query, (ref, SESSION)).fetchone()
    return owner(SESSION, to_text(row[0])) if row else None


def folder_of(sql: Sql, session: bytes) -> str | None:
    """The folder in which a session began, as its records say."""
    query = f"SELECT {_FOLDER} FROM records WHERE session = ? AND +kind = ? ORDER BY length(name)"
    return next((to_text(folder) for (folder,) in sql.execute(query, (session, SESSION)) if folder), None)


def folders(sql: Sql) -> dict[str, str]:
    """The same for every session that has one, by its name."""
    query = f"SELECT name, {_FOLDER} FROM records WHERE kind = ? ORDER BY name"  # a main agent's sorts last
    found = [(owner(SESSION, to_text(name)), folder) for name, folder in sql.execute(query, (SESSION,))]
    return {session: to_text(folder) for session, folder in found if session and folder}


def places(sql: Sql) -> list[tuple[str, str | None, str | None]]:
    """Each main agent's session, folder and project, the last saved first."""
    query = (
        "SELECT json_extract(CAST(value AS TEXT), '$.session', '$.cwd', '$.project') FROM records"
        " WHERE kind = ? AND CAST(name AS TEXT) LIKE '%,null]' AND json_valid(CAST(value AS TEXT)) ORDER BY id DESC"
    )
    found = (json.loads(fields) for (fields,) in sql.execute(query, (SESSION,)))
    return [(name, cwd, project) for name, cwd, project in found if isinstance(name, str)]


def load(sql: Sql, kind: str, key: bytes) -> Row | None:
    row = sql.execute("SELECT value, saved, held FROM records WHERE key = ? AND kind = ?", (key, kind)).fetchone()
    return Row(*row) if row else None


def load_many(sql: Sql, kind: str, keys: Sequence[bytes]) -> dict[bytes, Row]:
    """Those that there are."""
    found: dict[bytes, Row] = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        query = f"SELECT key, value, saved, held FROM records WHERE key IN ({','.join('?' * len(some))}) AND +kind = ?"
        found |= {key: Row(*row) for key, *row in sql.execute(query, (*some, kind))}
    return found


def save(sql: Sql, kind: str, key: bytes, value: bytes | None, name: str = "", session: bytes | None = None) -> None:
    """Makes this the kind's newest record, and drops the oldest beyond its limit. `session` is a live one's key."""
    row = (kind, key, time.time(), to_bytes(name), value, session, session is not None)
    if sql.execute(_REWRITE_NEWEST, row).rowcount:
        return
    discard(sql, kind, key)
    sql.execute("INSERT INTO records(kind, key, saved, name, value, session, held) VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    sql.execute(
        "DELETE FROM records WHERE id IN (SELECT id FROM records WHERE kind = ?1 ORDER BY held, id"
        " LIMIT max(0, coalesce((SELECT rows FROM kinds WHERE kind = ?1), 0) - ?2))",
        (kind, MAX_SETTLED_ROWS if kind == SETTLED else MAX_ROWS),
    )


def keep_first(sql: Sql, kind: str, key: bytes, text: str | None, session: bytes | None = None) -> str | None:
    first = load(sql, kind, key) or Row(None if text is None else to_bytes(text), 0, False)
    save(sql, kind, key, first.value, session=session)
    return first.text()


def recent(sql: Sql, kind: str, limit: int) -> dict[str, bytes]:
    query = "SELECT name, value FROM records WHERE kind = ? ORDER BY id DESC LIMIT ?"
    return {to_text(name): value for name, value in sql.execute(query, (kind, max(0, min(limit, MAX_ROWS))))}


def expired(sql: Sql, before: float, limit: int, crowded: bool) -> list[int]:
    """The ids of some records that no live session needs: old ones, and in a crowded index any answers and notes."""
    query = "SELECT id, saved FROM records WHERE kind = ? AND held = 0 ORDER BY id LIMIT ?"
    return [
        number
        for (kind,) in sql.execute("SELECT kind FROM kinds").fetchall()
        for number, saved in sql.execute(query, (kind, limit))
        if saved < before or (crowded and kind in (SETTLED, NOTES))
    ]


def remove(sql: Sql, ids: list[int]) -> None:
    sql.executemany("DELETE FROM records WHERE id = ?", [(number,) for number in ids])


def discard(sql: Sql, kind: str, key: bytes) -> None:
    sql.execute("DELETE FROM records WHERE key = ? AND kind = ?", (key, kind))


def recount(sql: Sql) -> None:
    sql.execute("DELETE FROM kinds")
    sql.execute("INSERT INTO kinds SELECT kind, count(*) FROM records GROUP BY kind")


def add_counts(sql: Sql, counts: Mapping[str, int]) -> None:
    sql.executemany(
        "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT(name) DO UPDATE SET count = max(-?3, min(?3, count + ?2))",
        [(to_bytes(name), max(-_MAX_COUNT, min(_MAX_COUNT, count)), _MAX_COUNT) for name, count in counts.items()],
    )


def counts(sql: Sql) -> dict[str, int]:
    return {to_text(name): count for name, count in sql.execute("SELECT name, count FROM counters")}
