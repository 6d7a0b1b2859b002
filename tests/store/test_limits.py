"""Originals are deleted only by the store's own limits, and a live session's go last."""

import os
import random
import time

import pytest
from msgspec.structs import replace

from ctxd.errors import StoreError
from ctxd.store import Settled, limits, maintenance, records, sessions
from tests.harness import ctxd, eventually
from tests.store.samples import BLOCK_MB, age, end_sessions, finish, kilobyte, link, log, on_disk, run_sql

DAY = 86400


@pytest.fixture
def move_clock(monkeypatch):
    """Sets the time of day back or forward by so many seconds."""
    real, offset = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + offset[0])

    def move(seconds):
        offset[0] += seconds

    return move


@pytest.fixture
def wait_out_grace(monkeypatch):
    real, offset = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: real() + offset[0])

    def wait():
        offset[0] += limits.GRACE_S

    return wait


def edit(store, **settings):
    store.settings = replace(store.settings, **settings)
    finish(store.maintain)


def trim(store):
    maintenance.trim(store, lambda done, total: None)


@pytest.mark.parametrize("keys", ["", "[store]\nmax_age_days = 1\nmax_mb = 0.001"])
def test_a_command_with_another_config_keeps_to_the_daemons_limits(start_daemon, open_store, home, keys):
    store = open_store()
    daemon = start_daemon("[store]\nmax_age_days = 365", store=home / "store")
    with daemon.connect() as agent:
        kept = link(agent.tier(log("old")))
    daemon.kill()
    end_sessions(store)
    store.evict()
    age(store, days=30)
    (home / "project.toml").write_text(keys)
    (home / "build").write_text(f"echo '{log('new')}'")
    flags = "--config", home / "project.toml", "--store", home / "store"
    ran = ctxd("run", *flags, "--", "sh", home / "build")
    assert link(ran.stdout.decode()).exists() and kept.exists()
    assert ctxd("gc", *flags).returncode == 0
    assert kept.exists() == (not keys)  # gc alone obeys a limit that it is given
    assert store.limits().max_age_days == 365


def test_with_no_daemon_a_command_raises_a_limit_and_only_gc_lowers_it(open_store):
    generous, strict = open_store(max_mb=4 * BLOCK_MB), open_store(max_mb=2 * BLOCK_MB)
    refs = [store.put(kilobyte(n)) for n, store in enumerate([strict, generous, strict, strict])]
    assert on_disk(strict) == set(refs)
    trim(open_store(role="gc", max_mb=2 * BLOCK_MB))
    assert {refs[3], strict.put(kilobyte(4))} == on_disk(strict)


def test_a_store_with_no_record_of_its_limits_is_not_trimmed_by_a_passing_command(open_store):
    old = open_store(max_age_days=365)
    ref = old.put(b"a month old")
    age(old, days=30)
    run_sql(old.index.path, "DELETE FROM limits")
    passing = open_store()
    passing.put(b"new")
    finish(passing.maintain)
    assert ref in on_disk(old)


def test_a_limit_that_is_lowered_in_passing_evicts_and_refuses_nothing(open_store, wait_out_grace, reports):
    store = open_store(role="daemon")
    refs = {store.put(kilobyte(n)) for n in range(5)}
    for typed in (BLOCK_MB, 2 * BLOCK_MB, 2048, BLOCK_MB):
        edit(store, max_mb=typed)
        refs.add(store.put(os.urandom(20_000)))
        if typed != BLOCK_MB:
            wait_out_grace()
    assert on_disk(store) == refs
    assert {event for event, _ in reports} == {"limit_waits"}


def test_a_limit_that_stays_lower_applies_after_its_grace(open_store, wait_out_grace, reports):
    store = open_store(role="daemon")
    refs = [store.put(kilobyte(n)) for n in range(5)]
    edit(store, max_mb=2 * BLOCK_MB)
    wait_out_grace()
    finish(store.maintain)
    assert on_disk(store) == set(refs[-2:])
    assert [event for event, _ in reports] == ["limit_waits", "limit_lowered", "evicted"]


def test_of_two_daemons_the_more_generous_holds_while_it_runs(open_store, wait_out_grace):
    generous, strict = open_store(role="daemon"), open_store(role="daemon", max_mb=BLOCK_MB)
    refs = {generous.put(kilobyte(n)) for n in range(3)}
    for running, kept in (([strict, generous], 3), ([strict], 1)):
        for _ in range(3):
            for store in running:
                finish(store.maintain)
            wait_out_grace()
        assert len(on_disk(strict) & refs) == kept


def test_a_running_daemon_says_when_a_lower_limit_will_apply(daemon):
    with daemon.connect() as agent:
        kept = link(agent.tier(log("app")))
        daemon.config.parent.mkdir(parents=True, exist_ok=True)
        daemon.config.write_text("[store]\nmax_mb = 0.001")
        assert eventually(lambda: daemon.logged("limit_waits"))[0]["after_s"] == limits.GRACE_S
        assert link(agent.tier(log("next"))).exists() and kept.exists()


def test_with_the_clock_set_back_the_oldest_still_goes_first(open_store, move_clock):
    store = open_store(max_mb=3 * BLOCK_MB)
    for n in range(3):
        store.put(kilobyte(n))
    move_clock(-400 * DAY)
    assert {store.put(kilobyte(n)) for n in range(3, 6)} == on_disk(store)


@pytest.mark.parametrize("jumps", [[400], [-400], [400, -400], [-400, 400], [400, -800, 400]])
def test_a_jump_of_the_clock_takes_nothing_from_a_live_session(store, move_clock, jumps):
    put, touched = store.put(b"put", session="s"), store.put(b"touched")
    store.touch([touched], session="s")
    store.settle("s", "call", put, "short")
    store.keep_entry("s", "cut", "key", b"cut", keep=1)
    store.save_records("session", {'["s",null]': b"record"})
    for days in jumps:
        move_clock(days * DAY)
        finish(store.maintain)
    assert on_disk(store) == {put, touched}
    assert (store.settled("s", "call", put), store.entry("s", "cut", "key")) == (Settled("short"), b"cut")
    assert store.recent_records("session", 1)


def test_a_sessions_things_age_from_its_last_use_and_not_from_their_own(store, move_clock):
    def days_pass(count, active=False):
        for _ in range(3 * count):
            move_clock(DAY / 3)
            store.save_records("session", {'["s",null]': b""} if active else {})
            finish(store.maintain)

    ref = store.put(b"from the first day", session="s")
    store.settle("s", "call", ref, "short")
    store.keep_entry("s", "cut", "key", b"cut", keep=1)
    days_pass(95, active=True)
    days_pass(89)
    assert (on_disk(store), store.entry_keys("s", "cut")) == ({ref}, ["key"])
    assert run_sql(store.index.path, "SELECT count(*) FROM records") == [(2,)]
    days_pass(2)
    assert (on_disk(store), store.entry_keys("s", "cut"), store.settled("s", "call", ref)) == (set(), [], None)


def test_what_a_live_session_links_to_goes_last_also_once_it_has_come_back(open_store):
    store = open_store(max_mb=3 * BLOCK_MB)
    back, _ = store.put(kilobyte(0), session="back"), store.put(kilobyte(1), session="ended")
    end_sessions(store)
    finish(store.maintain)
    store.save_records("session", {'["back","helper"]': b""})
    refs = [store.put(kilobyte(n)) for n in range(2, 9)]
    assert on_disk(store) == {back, *refs[-2:]}


def test_a_session_that_floods_the_store_pays_for_itself(open_store, reports):
    store = open_store(max_mb=6 * BLOCK_MB)
    quiet = {store.put(kilobyte(n), session="quiet") for n in range(2)}
    flood = [store.put(kilobyte(n), session="flood") for n in range(2, 20)]
    assert on_disk(store) == quiet | set(flood[-4:])
    assert reports[-1][1]["live"] == 1


def test_a_flood_of_empty_sessions_is_bounded_and_spares_one_with_links(store, monkeypatch):
    monkeypatch.setattr("ctxd.store.sessions.MAX_UNLINKED", 50)
    store.put(b"linked", session="first")
    store.keep_entry("first", "cut", "k", b"cut", keep=1)
    store.save_records("session", {f'["s{n}",null]': b"" for n in range(6000)})
    assert store.index.read(lambda sql: sql.execute("SELECT count(*) FROM sessions").fetchone()[0]) < 2000
    assert store.entry("first", "cut", "k") == b"cut"


def test_many_short_sessions_give_way_to_one_that_goes_on(open_store):
    store = open_store(max_mb=6 * BLOCK_MB)
    kept = {store.put(kilobyte(n), session="long") for n in range(3)}
    for n in range(3, 20):
        store.put(kilobyte(n), session=f"short {n}")
        store.save_records("session", {'["long",null]': b""})
    assert kept < on_disk(store)


def test_a_live_sessions_answers_outlast_newer_ones(store, monkeypatch):
    monkeypatch.setattr(records, "MAX_SETTLED_ROWS", 2)
    for session in ("back", "ended"):
        store.settle(session, "call", "ref", session)
    end_sessions(store)
    store.evict()
    store.save_records("session", {'["back",null]': b""})
    store.settle("new", "call", "ref", "new")
    assert (store.settled("back", "call", "ref"), store.settled("ended", "call", "ref")) == (Settled("back"), None)


def test_the_limit_counts_blocks_and_both_databases(open_store, home):
    store, chance = open_store(max_mb=10), random.Random(1)
    for session in map(str, range(12)):
        texts = [chance.randbytes(700).hex(" ", 5).encode() for _ in range(250)]
        store.put_many([(text, "bash") for text in texts], session=session)
        finish(store.maintain)
    finish(store.maintain)
    sizes = [path.stat().st_size for path in (home / "store").rglob("*")]
    assert 9 < sum(-(-size // 4096) * BLOCK_MB for size in sizes) < 10.2


def test_the_answers_of_ended_sessions_do_not_crowd_out_originals(open_store):
    store = open_store(max_mb=4)
    for n in range(20):
        store.settle("ended", str(n), "ref", "x" * 200_000)
    end_sessions(store)
    store.settle("live", "call", "ref", "short")
    finish(store.maintain)
    assert run_sql(store.index.path, "PRAGMA page_count")[0][0] * 4096 < 1.3 * 2**20
    assert store.settled("live", "call", "ref") == Settled("short")


def test_an_output_larger_than_the_limit_in_force_is_refused(open_store):
    open_store(role="daemon", max_mb=BLOCK_MB).put(b"x")
    with pytest.raises(StoreError, match="cannot fit"):
        open_store().put(bytes(5000))


def test_storing_takes_no_more_steps_among_many_sessions(store):
    def steps_to_store(data):
        steps = []
        store.index.read(lambda sql: sql.set_progress_handler(lambda: steps.append(1), 10))
        store.put(data, session="s")
        return len(steps)

    store.put(b"first", session="s")
    alone = steps_to_store(b"second")
    store.index.write(lambda sql: [sessions.use(sql, str(number)) for number in range(2000)])
    assert steps_to_store(b"third") < 2 * alone
