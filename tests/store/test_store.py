import hashlib
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ctxd.errors import MissingOriginal, StoreError
from ctxd.refs import ref_of, to_bytes
from ctxd.store import Scope, Settled, StoreStats, index, records
from tests.store.samples import BLOCK_MB, age, end_sessions, finish, kilobyte, on_disk, run_sql

HOSTILE = [
    "../../etc/passwd",
    "a\0b",
    "a\nb",
    "'; DROP TABLE originals; --",
    "\x1b]0;x\x07",
    "\ud83d",
    "x" * 100_000,
    "",
]


def test_an_original_is_a_plain_private_file_named_by_its_hash(store, home):
    data = to_bytes("한글\r\n\0\ud83d")
    ref = store.put(data)
    assert ref == hashlib.sha256(data).hexdigest()[:20]
    assert (home / "store" / "originals" / ref).read_bytes() == data == store.read(ref)
    finish(store.maintain)
    for path in [home / "store", *(home / "store").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path


def test_an_empty_folder_is_made_private_but_one_in_other_use_is_left(open_store, home):
    for name in ("empty", "used"):
        (home / name).mkdir()
        (home / name).chmod(0o755)
    (home / "used" / "mine").touch()
    for name, mode in (("empty", 0o700), ("used", 0o755)):
        open_store(name).put(b"x")
        assert stat.S_IMODE((home / name).stat().st_mode) == mode


def test_looking_for_something_creates_no_store(store, home):
    with pytest.raises(MissingOriginal, match="retrying is useless"):
        store.read("0" * 20)
    assert (store.search("x"), store.maintain(), store.touch(["0" * 20])) == ([], False, set())
    assert not (home / "store").exists()


def test_a_second_put_writes_nothing_and_counts_once(store):
    before = os.stat(store.path(store.put(b"same")))
    after = os.stat(store.path(store.put(b"same")))
    assert (before.st_ino, before.st_mtime_ns) == (after.st_ino, after.st_mtime_ns)
    assert store.stats() == StoreStats(1, 4, 0)


@pytest.mark.parametrize(
    "form", ["{ref}", "{short}", "{path}", " `{path}`.\r\n", "file://{path}", "/far/originals/{ref}"]
)
def test_read_takes_a_name_as_it_gets_copied(store, form):
    ref = store.put(b"wanted")
    assert store.read(form.format(ref=ref, short=ref[:6].upper(), path=store.path(ref))) == b"wanted"


def test_a_path_into_another_store_opens_only_if_its_hash_is_right(open_store):
    here, there = open_store("here"), open_store("there")
    path = there.path(there.put(b"elsewhere"))
    assert here.read(path) == b"elsewhere"
    Path(path).write_bytes(b"something private")
    with pytest.raises(MissingOriginal, match="does not match its hash"):
        here.read(path)


def test_a_pipe_named_like_an_original_is_not_waited_for(store, home):
    os.mkfifo(home / ("a" * 20))
    with pytest.raises(MissingOriginal):
        store.read(str(home / ("a" * 20)))


def test_an_ambiguous_prefix_names_its_candidates(store):
    seen = {}
    first, second = next(
        (seen[p], d) for d in map(kilobyte, range(9999)) if seen.setdefault(p := ref_of(d)[:4], d) != d
    )
    refs = store.put(first), store.put(second)
    with pytest.raises(StoreError, match=f"ambiguous.*{min(refs)} and {max(refs)}"):
        store.read(refs[0][:4])


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_names_stay_text(store, name):
    ref = store.put(b"a needle\n", session=name, tool=name)
    assert [hit.ref for hit in store.search("needle", scope=Scope(session=name))] == [ref]
    assert store.search("needle", scope=Scope(session=name + "x")) == []
    assert store.settle(name, name, ref, name) == store.settled(name, name, ref) == Settled(name)
    store.save_records("session", {name: b"\0"}, {name: 1})
    assert store.load_records("session", [name]) == store.recent_records("session", 1) == {name: b"\0"}
    assert store.counts() == {name: 1}
    assert store.touch([name, "../index.db", ref]) == {ref} == on_disk(store)
    with pytest.raises(MissingOriginal, match="names no original"):
        store.read(name)


@pytest.mark.parametrize("use", ["put", "touch", "read"])
def test_the_least_recently_used_goes_first(open_store, reports, use):
    store = open_store(max_mb=3 * BLOCK_MB)
    first, _, third = (store.put(kilobyte(n)) for n in range(3))
    getattr(store, use)({"put": kilobyte(0), "touch": [first], "read": first}[use])
    assert {first, third, store.put(kilobyte(3))} == on_disk(store)
    assert reports == [("evicted", {"originals": 1, "bytes": 1024, "uncopied": 0, "live": 0})]


def test_what_cannot_fit_is_refused_and_evicts_nothing(open_store):
    store = open_store(max_mb=1 * BLOCK_MB)
    ref = store.put(kilobyte(0))
    with pytest.raises(StoreError, match="cannot fit"):
        store.put(b"x" * 4097)
    assert on_disk(store) == {ref}


def test_age_takes_originals_and_records_that_are_not_in_use(store):
    old, used = store.put(b"old"), store.put(b"used")
    store.settle("s", "call", old, "text")
    store.settle("t", "call", used, "text")
    store.keep_notes(old, "notes")
    end_sessions(store)
    store.evict()
    age(store, days=91)
    store.touch([used])
    store.settled("t", "call", used)
    finish(store.maintain)
    assert on_disk(store) == {used}
    assert (store.settled("s", "call", old), store.notes(old)) == (None, None)
    assert store.settled("t", "call", used) == Settled("text")


def test_the_first_replacement_and_the_first_notes_win_across_processes(open_store):
    one, two = open_store(), open_store()
    assert one.settled("s", "a", "ref") is None
    assert one.settle("s", "a", "ref", "first") == two.settle("s", "a", "ref", None) == Settled("first")
    assert one.settle("s", "b", "ref", None) == two.settle("s", "b", "ref", "late") == Settled(None)
    assert two.settled("sa", "", "ref") is None
    assert one.keep_notes("ref", "first") == two.keep_notes("ref", "late") == two.notes("ref") == "first"


def test_records_come_back_last_saved_first_and_counts_add_up(store):
    store.save_records("session", {"a": b"1", "b": b"2", "c": b"3"}, {"saved": 5})
    store.save_records("session", {"a": b"4"}, {"saved": -2, "huge": 10**30})
    store.save_records("window", {"a": b"5"})
    assert list(store.recent_records("session", 2).items()) == [("a", b"4"), ("c", b"3")]
    assert store.load_records("window", ["a", "b"]) == {"a": b"5"}
    assert store.counts() == {"saved": 3, "huge": 2**62}


def test_a_flood_is_bounded_and_spares_other_kinds(store, monkeypatch):
    monkeypatch.setattr(records, "MAX_ROWS", 10)
    monkeypatch.setattr(records, "MAX_SETTLED_ROWS", 20)
    monkeypatch.setattr(index, "LIVE_SESSIONS_PER_ORIGINAL", 120)
    store.save_records("window", {"model": b"1"})
    for n in range(300):
        store.save_records("session", {str(n): b"", "busy": b""})
        store.settle("s", str(n), store.put(b"one output", session=str(n)), None)
    kinds = run_sql(store.index.path, "SELECT kind, count(*) FROM records GROUP BY kind")
    assert dict(kinds) == {"window": 1, "session": 10, records.SETTLED: 20}
    assert run_sql(store.index.path, "SELECT count(*) FROM sightings") == [(120,)]
    assert store.search("output", scope=Scope(session="299"))
    end_sessions(store)
    finish(store.maintain)
    store.put(b"one output", session="later")
    assert run_sql(store.index.path, "SELECT count(*) FROM sightings") == [(index.SESSIONS_PER_ORIGINAL,)]


def test_many_threads_on_two_handles_keep_the_index_true(open_store):
    stores = open_store(max_mb=40 * BLOCK_MB), open_store(max_mb=40 * BLOCK_MB)

    def work(n):
        store = stores[n % 2]
        store.touch([store.put(kilobyte(n % 90), session=str(n))])
        store.save_records("session", {}, {"puts": 1})
        store.maintain()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(300)))
    assert stores[0].stats() == StoreStats(40, 40 * 1024, 0)
    assert len(on_disk(stores[0])) == 40
    assert stores[1].counts() == {"puts": 300}


def test_with_no_remote_neither_obstore_nor_structlog_is_imported(home):
    script = f"""
import sys
from ctxd.config import StoreSettings
from ctxd.store import Store, remote
store = Store(StoreSettings(dir={str(home / "store")!r}))
remote.check_available(store.settings)
store.read(store.put(b"x")), store.maintain(), store.copy_to_remote()
assert not {{"obstore", "structlog"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
