"""Disk faults against a real daemon: originals pass, the log says why, and service resumes when the cause goes."""

import os
import shutil
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from tests.harness import CTXD, ctxd, eventually
from tests.store.samples import aim_at_loopback, contents, fill, link, log, run_sql, stored

# Root without the capabilities that override file modes.
OBEYING_MODES = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
_numbers = count()


def fresh():
    return log(f"job{next(_numbers)}")


def assert_serves(agent):
    output = fresh()
    path = link(agent.tier(output, id=output[:20]))
    assert path.read_text() == output
    return path


def assert_passes(daemon, agent, cause):
    output = fresh()
    assert agent.tier(output, id=output[:20]) == output
    assert cause in eventually(lambda: daemon.logged("fallback"))[-1]["reason"]


def assert_clean(daemon):
    done = ctxd("fsck", *daemon.flags)
    assert done.returncode == 0, done
    assert "internal error" not in daemon.log_file.read_text()


@pytest.mark.root
def test_a_full_disk(small_disk, start_daemon):
    daemon = start_daemon(store=small_disk / "store")
    with daemon.connect(session="s", window=1000) as agent:
        kept = assert_serves(agent)
        fill(small_disk / "filler")
        assert_passes(daemon, agent, "No space left")
        assert [signal["signal"] for signal in agent.usage(960)] == ["handoff"]
        assert ctxd("get", kept.name, *daemon.flags).stdout == kept.read_bytes()
        assert kept.name.encode() in ctxd("search", "module_7.c", *daemon.flags).stdout
        assert os.listdir(daemon.store / "incoming") == []
        (small_disk / "filler").unlink()
        assert_serves(agent)
    assert_clean(daemon)
    assert not daemon.logged("index_rebuilt")


@pytest.mark.root
def test_a_disk_that_is_full_from_the_start_and_frees_a_page_at_a_time(small_disk, start_daemon):
    fill(filler := small_disk / "filler")
    daemon = start_daemon(store=small_disk / "store")
    with daemon.connect(session="s") as agent:
        assert_passes(daemon, agent, "No space left")
        for _ in range(150):
            os.truncate(filler, filler.stat().st_size - 4096)
            output = fresh()
            reply = agent.tier(output, id=output[:20])
            assert reply == output or link(reply).read_text() == output
        filler.unlink()
        assert_serves(agent)
    assert_clean(daemon)


@pytest.mark.root
@pytest.mark.parametrize("command", ["gc", "purge"])
def test_a_command_frees_a_full_disk(small_disk, start_daemon, monkeypatch, command):
    daemon = start_daemon(store=small_disk / "store")
    with daemon.connect() as agent:
        for _ in range(10):
            assert_serves(agent)
        fill(small_disk / "filler")
        monkeypatch.setenv("CONTEXT_MODE_MAX_MB", "0.001")
        assert ctxd(command, *daemon.flags).returncode == 0
    assert os.listdir(daemon.store / "originals") == []


@pytest.mark.root
@pytest.mark.parametrize("restart", [False, True])
def test_an_unwritable_store(start_daemon, restart):
    daemon = start_daemon(prefix=OBEYING_MODES)
    with daemon.connect() as agent:
        kept = assert_serves(agent)
    subprocess.run(["chmod", "-R", "u-w", daemon.store], check=True)
    if restart:
        daemon.restart()
    with daemon.connect() as agent:
        assert_passes(daemon, agent, "Permission denied")
        for command in (["get", kept.name], ["search", "module_7.c"]):
            done = subprocess.run([*OBEYING_MODES, CTXD, *command], capture_output=True, check=True)
            assert b"module_7.c" in done.stdout
        subprocess.run(["chmod", "-R", "u+w", daemon.store], check=True)
        assert_serves(agent)
    assert_clean(daemon)


def test_a_file_in_the_place_of_the_store(start_daemon, home):
    (home / "store").write_text("mine")
    daemon = start_daemon(store=home / "store")
    with daemon.connect() as agent:
        assert_passes(daemon, agent, "Not a directory")
        assert (home / "store").read_text() == "mine"
        (home / "store").unlink()
        assert_serves(agent)


def test_a_store_deleted_while_running(daemon):
    with daemon.connect(session="s") as agent:
        first = agent.tier(log("app"), id="call")
        shutil.rmtree(daemon.store.rename(daemon.store.with_name("gone")), ignore_errors=True)
        assert_serves(agent)
        assert agent.tier(log("app"), id="call") == first
        assert link(first).read_text() == log("app")
    assert_clean(daemon)


@pytest.mark.parametrize("running", [False, True])
def test_a_damaged_index(daemon, running):
    with daemon.connect() as agent:
        kept = assert_serves(agent)
    if not running:
        daemon.kill()
    for path in daemon.store.glob("*.db*"):
        with path.open("r+b") as file:
            file.write(b"junk" * (path.stat().st_size // 4))
    if not running:
        daemon.start()
    with daemon.connect() as agent:
        assert_serves(agent)
        assert_clean(daemon)
        assert_serves(agent)
    assert kept.name.encode() in ctxd("search", "module_7.c").stdout
    assert run_sql(daemon.store / "index.db", "SELECT count(*) FROM originals") == [(3,)]


def test_a_damaged_original(daemon):
    with daemon.connect(session="s") as agent:
        first = agent.tier(log("app"), id="call")
        link(first).write_text("rot")
        refused = ctxd("get", link(first))
        assert (refused.returncode, refused.stdout, b"damaged" in refused.stderr) == (1, b"", True)
        assert agent.tier(log("app"), id="call") == first
    assert link(first).read_text() == log("app")


def test_a_store_of_a_newer_format(daemon):
    with daemon.connect() as agent:
        assert_serves(agent)
    daemon.kill()
    run_sql(daemon.store / "index.db", "PRAGMA user_version = 99")
    before = contents(daemon.store)
    with daemon.start().connect(session="s") as agent:
        assert_passes(daemon, agent, "newer format")
        eventually(lambda: daemon.logged("upkeep_failed"))
        for command in ("fsck", "gc", "purge"):
            assert b"newer format" in ctxd(command).stderr
        assert before.items() <= contents(daemon.store).items()
        assert len(os.listdir(daemon.store / "originals")) == 1
        run_sql(daemon.store / "index.db", "PRAGMA user_version = 1")
        assert_serves(agent)


def test_a_locked_index(daemon):
    with daemon.connect(session="s") as agent:
        assert_serves(agent)
        with closing(sqlite3.connect(daemon.store / "index.db", isolation_level=None)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            assert_passes(daemon, agent, "locked")
        assert_serves(agent)


def test_a_silent_remote_holds_up_neither_replies_nor_the_exit(start_daemon, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(20)
        aim_at_loopback(monkeypatch, server.getsockname()[1])
        daemon = start_daemon('[store]\nremote = "s3://bucket"\n')
        with daemon.connect() as agent:
            assert_serves(agent)
            with server.accept()[0]:
                assert_serves(agent)
                daemon.process.terminate()
                assert daemon.process.wait(20) == 0


def test_two_daemons_and_the_cli_share_a_store_that_is_evicting(start_daemon, home):
    config = "[store]\nmax_mb = 1\n"
    daemons = [start_daemon(config, name=name, store=home / "shared") for name in ("one", "two")]

    def agent_of(daemon):
        with daemon.connect(session="shared") as agent:
            for n in count():
                assert_serves(agent)
                assert link(agent.tier(log("common"), id="same call")).read_text() == log("common")
                if n >= 60 and operator.done():
                    return

    def operate():
        for command in (["fsck"], ["gc"], ["search", "common"], ["fsck"], ["get", common], ["gc"]):
            done = ctxd(*command, *daemons[0].flags)
            assert (done.returncode, done.stderr) == (0, b""), done

    with daemons[0].connect() as agent:
        common = link(agent.tier(log("common")))
    with ThreadPoolExecutor(3) as pool:
        operator = pool.submit(operate)
        list(pool.map(agent_of, daemons))
        operator.result()
    sizes = [path.stat().st_size for path in (home / "shared" / "originals").iterdir()]
    assert run_sql(home / "shared" / "index.db", "SELECT originals, bytes FROM state") == [(len(sizes), sum(sizes))]
    assert 2**19 < sum(sizes) <= 2**20
    for daemon in daemons:
        assert daemon.logged("evicted")
        assert not daemon.logged("fallback") + daemon.logged("index_rebuilt") + daemon.logged("upkeep_failed")


@pytest.mark.root
def test_the_search_index_leaves_the_last_room_to_originals(small_disk):
    folder = small_disk / "store"
    for _ in range(10):
        stored(os.urandom(40_000).hex(" ", 4).encode() + b"\nthe needle\n", folder)
    fill(filler := small_disk / "filler")
    os.truncate(filler, filler.stat().st_size - 300_000)
    assert b"the needle" in ctxd("search", "needle", "--store", folder).stdout
    assert stored(b"x" * 100_000, folder) and ctxd("fsck", "--store", folder).returncode == 0
