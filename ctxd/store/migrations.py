"""Brings a database from any earlier format to the current one, a step at a time.

A database's `steps` are SQL scripts, of which the nth makes format n out of the one before. A new file takes them all,
so it cannot differ from a migrated one. A released step is never edited.

Steps only add. A ctxd of the earlier format that has the file open can therefore carry on, and `user_version`, the
number that shuts it out, is raised only once nobody else has the file open. Until then the table `migrated` says which
steps have been taken.
"""

import sqlite3
from collections.abc import Sequence

from ctxd.errors import StoreError


class NewerFormat(StoreError):
    """A later ctxd wrote this store."""


def format_of(sql: sqlite3.Connection, steps: Sequence[str], path: str) -> int:
    """The format that the file declares; 0 for none. Raises NewerFormat."""
    declared: int = sql.execute("PRAGMA user_version").fetchone()[0]
    if declared > len(steps):
        raise NewerFormat(
            f"{path} has a newer format ({declared}) than this ctxd knows ({len(steps)}); "
            "upgrade ctxd or choose another store.dir"
        )
    return declared


def create(sql: sqlite3.Connection, steps: Sequence[str]) -> None:
    _take(sql, steps, taken=0, declare=len(steps))


def migrate(sql: sqlite3.Connection, steps: Sequence[str], declared: int) -> None:
    """All the steps or none. The caller keeps other processes from doing the same meanwhile."""
    taken = declared
    if sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'migrated'").fetchone():
        taken = sql.execute("SELECT max(format) FROM migrated").fetchone()[0] or declared
    if taken < len(steps):
        _take(sql, steps, taken, declare=declared)
    _declare_if_alone(sql, len(steps))


def _take(sql: sqlite3.Connection, steps: Sequence[str], taken: int, declare: int) -> None:
    note = f"CREATE TABLE IF NOT EXISTS migrated(format INTEGER); INSERT INTO migrated VALUES ({len(steps)})"
    sql.executescript(";".join(["BEGIN IMMEDIATE", *steps[taken:], note, f"PRAGMA user_version = {declare}; COMMIT"]))


def _declare_if_alone(sql: sqlite3.Connection, number: int) -> None:
    sql.execute("PRAGMA locking_mode = EXCLUSIVE")  # every open connection holds a shared lock, even an idle one
    try:
        sql.execute(f"PRAGMA user_version = {number}")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
    finally:
        sql.execute("PRAGMA locking_mode = NORMAL")
    sql.execute("SELECT 1 FROM sqlite_master").fetchall()  # the lock is given up at the end of a read
