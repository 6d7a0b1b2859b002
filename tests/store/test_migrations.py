import shutil
import sqlite3
from contextlib import closing

import pytest

from ctxd.errors import StoreError
from ctxd.store import formats
from ctxd.store.database import Database
from tests.harness import FIXTURES
from tests.store.samples import finish, run_sql

STEPS = ["CREATE TABLE a(x)", "ALTER TABLE a ADD COLUMN y DEFAULT 2", "ALTER TABLE a ADD COLUMN z DEFAULT 3"]
TABLES = "SELECT name, sql FROM sqlite_master ORDER BY name"


def opened(home, steps):
    return closing(Database(str(home / "a.db"), steps, lambda damage: None))


def rows(database):
    return database.read(lambda sql: sql.execute("SELECT * FROM a").fetchall())


def add_row(database):
    database.write(lambda sql: sql.execute("INSERT INTO a(x) VALUES (1)"))


@pytest.mark.parametrize("first", [1, 2, 3])
def test_every_format_reaches_the_latest_with_its_rows(home, first):
    with opened(home, STEPS[:first]) as old:
        add_row(old)
    with opened(home, STEPS) as new:
        assert rows(new) == [(1, 2, 3)]
        assert run_sql(new.path, "PRAGMA user_version") == [(3,)]


def test_a_step_that_fails_changes_nothing(home):
    with opened(home, STEPS[:1]) as old:
        add_row(old)
    with opened(home, [*STEPS[:2], "SELECT abs(-9223372036854775808)"]) as new, pytest.raises(StoreError):
        rows(new)
    with opened(home, STEPS[:1]) as old:
        assert rows(old) == [(1,)]


def test_an_earlier_ctxd_carries_on_for_as_long_as_it_has_the_file_open(home):
    with opened(home, STEPS[:1]) as old:
        add_row(old)
        for _ in range(2):
            with opened(home, STEPS) as new:
                add_row(new)
                add_row(old)
        assert len(rows(old)) == 5
    with opened(home, STEPS) as new:
        assert len(rows(new)) == 5
    with opened(home, STEPS[:1]) as old, pytest.raises(StoreError, match=r"newer format \(3\)"):
        rows(old)


def test_a_migrated_store_has_the_tables_of_a_new_one(open_store, home, reports):
    shutil.copytree(FIXTURES / "store-v1", home / "old")
    old, new = open_store("old", max_age_days=100_000), open_store("new")
    new.put(b"x")
    finish(old.maintain)
    assert run_sql(old.index.path, TABLES) == run_sql(new.index.path, TABLES)
    assert run_sql(old.index.path, "PRAGMA user_version") == [(len(formats.STEPS),)]
    assert run_sql(home / "old" / "search.db", "PRAGMA user_version") == [(2,)]
    assert reports == []


def test_a_migration_waits_for_a_writer_and_is_not_taken_for_damage(open_store, home, monkeypatch):
    shutil.copytree(FIXTURES / "store-v1", home / "store")
    store = open_store()
    with closing(sqlite3.connect(store.index.path, isolation_level=None)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        monkeypatch.setattr("ctxd.store.database.WAIT_S", 0.05)
        with pytest.raises(StoreError, match="locked"):
            store.stats()
    assert '["s1",null]' in store.recent_records("session", 5)
