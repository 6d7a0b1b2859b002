"""The refs that `ctxd forget` removed, so that nothing restores them and their links can say what happened."""

from collections.abc import Iterable

from ctxd.store.database import Sql

MAX_REFS = 100_000


def add(sql: Sql, ref: str, rest: str | None = None) -> None:
    """`rest` is the ref of a copy that lacks only the forgotten text."""
    sql.execute("INSERT OR REPLACE INTO forgotten(ref, rest) VALUES (?, ?)", (ref, rest))
    sql.execute("DELETE FROM forgotten WHERE id <= last_insert_rowid() - ?", (MAX_REFS,))


def among(sql: Sql, refs: Iterable[str]) -> dict[str, str | None]:
    """Those that were forgotten, each with its rest."""
    query = "SELECT ref, rest FROM forgotten WHERE ref = ?"
    return dict(row for ref in refs for row in sql.execute(query, (ref,)))


def clear(sql: Sql, refs: Iterable[str]) -> None:
    """They have arrived anew."""
    sql.executemany("DELETE FROM forgotten WHERE ref = ?", [(ref,) for ref in refs])


def last_id(sql: Sql) -> int:
    return int(sql.execute("SELECT coalesce(max(id), 0) FROM forgotten").fetchone()[0])


def since(sql: Sql, last: int) -> dict[str, str | None]:
    """As `among`, for those that came after the one with this id."""
    return dict(sql.execute("SELECT ref, rest FROM forgotten WHERE id > ? ORDER BY id", (last,)))
