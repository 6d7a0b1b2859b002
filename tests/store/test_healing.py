"""The store alone, under damage. test_daemon_faults.py has the same faults as an agent meets them."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from ctxd.errors import MissingOriginal, StoreError
from ctxd.matching.query import parse
from ctxd.store import StoreStats, database, formats, maintenance, upkeep
from ctxd.store.search.lookup import all_but, best
from tests.store.samples import BLOCK_MB, contents, finish, kilobyte, on_disk, run_sql


def unseen(done, total):
    pass


DAMAGE = {
    "deleted": os.unlink,
    "emptied": lambda path: os.truncate(path, 0),
    "cut short": lambda path: os.truncate(path, 5000),
    "overwritten": lambda path: Path(path).write_bytes(b"junk" * 9000),
    "pages zeroed": lambda path: Path(path).write_bytes(Path(path).read_bytes()[:8192] + bytes(200_000)),
    "table dropped": lambda path: run_sql(path, "DROP TABLE state"),
    "state deleted": lambda path: run_sql(path, "DELETE FROM state"),
}


@pytest.mark.parametrize("file", ["index.db", "search.db"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_lost_or_damaged_database_is_rebuilt_from_the_files(store, home, reports, damage, file):
    refs = [store.put(kilobyte(n)) for n in range(5)]
    finish(store.maintain)
    store.close()
    DAMAGE[damage](home / "store" / file)
    refs.append(store.put(kilobyte(5)))
    finish(store.maintain)
    assert store.stats() == StoreStats(6, 6 * 1024, 0)
    indexed = store.search_index.database.read(lambda sql: best(sql, parse("000").terms, all_but(sql, set()), 10))
    assert len(indexed) == 6
    assert on_disk(store) == set(refs)
    assert [event for event, _ in reports] == ["index_rebuilt"] * (file == "index.db")


@pytest.mark.parametrize("file", ["index.db", "search.db"])
def test_flipped_bytes_raise_nothing_else_and_fsck_mends_them(open_store, home, file):
    pristine, chance = open_store("pristine"), random.Random(1)
    refs = {pristine.put(b"line %d\n" % n, session="s", tool="t") for n in range(30)}
    for ref in sorted(refs):
        pristine.settle("s", "call", ref, "text")
        pristine.save_records("session", {ref: b"record"}, {"puts": 1})
    finish(pristine.maintain)
    pristine.close()
    for trial in range(25):
        shutil.copytree(home / "pristine", home / str(trial))
        content = bytearray((home / "pristine" / file).read_bytes())
        used = [at for at in range(100, len(content)) if content[at]]
        for at in chance.sample(used, chance.choice([1, 3, 30])):
            content[at] = chance.randrange(256)
        (home / str(trial) / file).write_bytes(content)
        store = open_store(str(trial))
        for call, *arguments in [
            (store.stats,),
            (store.counts,),
            (store.recent_records, "session", 99),
            *((store.settled, "s", "call", ref) for ref in refs),
            (store.put, b"new"),
            (finish, store.maintain),
            (store.search, "line"),
        ]:
            with suppress(StoreError):
                call(*arguments)
        assert not maintenance.verify(store, unseen).lost
        assert store.read(store.put(b"newer")) == b"newer"
        assert store.stats().originals == len(on_disk(store))
        store.close()


def test_a_rebuilt_index_keeps_the_order_of_use(open_store):
    store = open_store(max_mb=3 * BLOCK_MB)
    refs = [store.put(kilobyte(n)) for n in range(3)]
    os.utime(store.path(refs[1]), (time.time() - 60,) * 2)
    os.unlink(store.index.path)
    assert {refs[0], refs[2], store.put(kilobyte(3))} == on_disk(store)


@pytest.mark.parametrize("part", ["", "originals", "incoming"])
def test_every_handle_carries_on_after_a_deletion(open_store, home, part):
    one, two = open_store(), open_store()
    one.put(b"before"), two.stats()
    generation = one.generation()
    shutil.rmtree(home / "store" / part)
    refs = {two.put(b"two"), one.put(b"one"), one.put(b"before")}
    assert on_disk(one) == refs
    assert one.stats() == two.stats() == StoreStats(3, 12, 0)
    assert one.generation() == generation


def test_a_damaged_original_is_refused_and_the_next_put_mends_it(store):
    ref = store.put(b"the truth")
    Path(store.path(ref)).write_bytes(b"the truth!")
    with pytest.raises(MissingOriginal, match="damaged"):
        store.read(ref)
    assert store.read(store.put(b"the truth")) == b"the truth"


def test_a_newer_format_is_refused_and_never_written_to(store, home):
    ref = store.put(b"kept")
    store.close()
    run_sql(store.index.path, f"PRAGMA user_version = {len(formats.STEPS) + 1}")
    before = contents(home / "store")
    for call, *arguments in [
        (store.put, b"new"),
        (store.touch, [ref]),
        (store.settle, "s", "c", ref, None),
        (store.maintain,),
        *((work, store, unseen) for work in (maintenance.verify, maintenance.trim, maintenance.purge)),
    ]:
        with pytest.raises(StoreError, match="newer format"):
            call(*arguments)
    assert store.read(ref) == b"kept"
    assert contents(home / "store") == before
    run_sql(store.index.path, f"PRAGMA user_version = {len(formats.STEPS)}")
    assert store.put(b"new") in on_disk(store)


def test_a_locked_index_fails_writes_but_not_reads_until_it_is_free(store, monkeypatch):
    monkeypatch.setattr(database, "WAIT_S", 0.05)
    ref = store.put(b"kept")
    with closing(sqlite3.connect(store.index.path, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            store.put(b"new")
        assert (store.read(ref), store.stats().originals, os.listdir(store.files.incoming)) == (b"kept", 1, [])
    assert store.read(store.put(b"new")) == b"new"


def test_upkeep_tidies_what_a_crash_leaves_and_nothing_else(store, monkeypatch):
    os.unlink(store.path(store.put(b"a row without a file")))
    kept = store.put(kilobyte(1))
    run_sql(store.index.path, f"DELETE FROM originals WHERE ref = '{kept}'")
    abandoned, in_hand = Path(store.files.incoming, "a" * 20), Path(store.files.incoming, "b" * 20)
    for path in (abandoned, in_hand, Path(store.files.originals, "notes.txt")):
        path.touch()
    os.utime(abandoned, (0, 0))
    run_sql(store.index.path, f"UPDATE state SET reconciled = reconciled - {upkeep.RECONCILE_EVERY_S}")
    finish(store.maintain)
    assert store.stats() == StoreStats(1, 1024, 0)
    assert (on_disk(store), abandoned.exists(), in_hand.exists()) == ({kept, "notes.txt"}, False, True)


def test_a_writer_killed_at_any_moment_leaves_whole_originals(store):
    script = f"""
import os
from ctxd.config import StoreSettings
from ctxd.matching.query import parse
from ctxd.store.search.lookup import all_but, best
from ctxd.store import Store
store = Store(StoreSettings(dir={store.files.root!r}))
while True:
    os.write(1, store.put(os.urandom(20_000), session="s").encode() + b"\\n")
    store.maintain()
"""
    chance, promised = random.Random(2), []
    for _ in range(8):
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as writer:
            promised.append(writer.stdout.readline().strip())
            time.sleep(chance.uniform(0, 0.05))
            writer.send_signal(signal.SIGKILL)
            promised += writer.stdout.read().split()
    assert all(len(store.read(ref)) == 20_000 for ref in promised)
    assert not maintenance.verify(store, unseen).lost
    assert store.stats().originals == len(on_disk(store))


def test_purge_leaves_no_trace_though_another_handle_is_open(open_store, home):
    daemon = open_store()
    ref = daemon.put(b"hunter2secret\n", session="s")
    daemon.settle("s", "c", ref, "hunter2secret")
    daemon.save_records("session", {"s": b"hunter2secret"}, {"n": 1})
    finish(daemon.maintain)
    (home / "store" / "originals" / "mine.txt").write_text("mine")
    generation = daemon.generation()
    assert maintenance.purge(open_store(), unseen) == 1
    assert (daemon.settled("s", "c", ref), daemon.counts(), daemon.search("hunter2secret")) == (None, {}, [])
    assert not any(b"hunter2secret" in content for content in contents(home / "store").values())
    assert on_disk(daemon) == {"mine.txt"}
    purged = daemon.generation()
    shutil.rmtree(home / "store")
    assert generation != purged == daemon.generation()
