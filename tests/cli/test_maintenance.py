"""fsck, gc, purge and sync."""

import os
import pty
import socket
import subprocess
from pathlib import Path

import pytest

from ctxd import paths
from tests.harness import CTXD, ctxd, eventually
from tests.samples import link_in, log_of
from tests.store.samples import BLOCK_MB, aim_at_loopback, contents, kilobyte, link, log, stored


@pytest.fixture
def folder(home):
    return Path(paths.default_store())


def configure(home, remote):
    (home / "config.toml").write_text(f'[store]\nremote = "{remote}"\n')
    return "--config", home / "config.toml"


@pytest.mark.parametrize("command", ["fsck", "gc", "purge"])
def test_a_folder_that_is_no_store_is_left_alone(home, command):
    (home / "notes").write_text("mine")
    done = ctxd(command, "--store", home)
    assert (done.returncode, os.listdir(home)) == (0, ["notes"])
    assert b"nothing is stored" in done.stdout
    assert ctxd(command, "--store", home / "notes").returncode == 1


def test_fsck_sets_a_damaged_original_aside_and_is_then_clean(folder):
    good, bad = stored(b"good"), stored(b"bad")
    (folder / "originals" / bad).write_bytes(b"rot")
    done = ctxd("fsck")
    assert (done.returncode, f"{bad} is damaged" in done.stdout.decode()) == (1, True)
    assert (os.listdir(folder / "originals"), (folder / "damaged" / bad).read_bytes()) == ([good], b"rot")
    assert ctxd("fsck").returncode == 0


def test_fsck_rebuilds_the_index(folder):
    stored(b"good")
    (folder / "index.db").write_bytes(b"junk" * 999)
    done = ctxd("fsck")
    assert (done.returncode, b"rebuilt the index" in done.stdout, b"verified: 1;" in done.stdout) == (0, True, True)


def test_gc_trims_to_the_limit(folder, monkeypatch):
    refs = [stored(kilobyte(n)) for n in range(5)]
    monkeypatch.setenv("CONTEXT_MODE_MAX_MB", str(2 * BLOCK_MB))
    assert ctxd("gc").stdout == b"originals removed: 3 (3.0 KB); kept: 2 (2.0 KB)\n"
    assert set(os.listdir(folder / "originals")) == set(refs[3:])


@pytest.mark.parametrize(("answer", "kept"), [(b"\n", 1), (b"Y\n", 0)])
def test_purge_asks_at_a_terminal(folder, answer, kept):
    stored(b"precious")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    assert subprocess.run([CTXD, "purge"], stdin=terminal, stderr=terminal, timeout=60).returncode == kept
    assert len(os.listdir(folder / "originals")) == kept
    os.close(keyboard)
    os.close(terminal)


def test_purge_beside_a_daemon_forgets_outputs_and_sessions(daemon):
    with daemon.connect(session="s1") as agent:
        agent.send(type="prompt", content="work on hunter2secret")
        agent.tier(log("hunter2secret"), id="call")
        assert ctxd("search", "hunter2secret").returncode == 0
        assert ctxd("purge").returncode == 0
        eventually(lambda: b"hunter2secret" not in ctxd("handoff", "s1").stdout)
        assert link(agent.tier(log("next"))).read_text() == log("next")
    daemon.process.terminate()
    daemon.process.wait()
    assert [path for path, content in contents(daemon.store).items() if b"hunter2secret" in content] == []


def test_sync_drains_with_no_daemon_and_purge_says_what_it_leaves(home):
    ref, flags = stored(b"travels"), configure(home, f"file://{home}/bucket")
    assert ctxd("sync", *flags).returncode == 0
    assert b"bucket remain" in ctxd("purge", *flags).stdout
    assert ctxd("get", ref, *flags).stdout == b"travels"


def test_long_work_shows_progress_on_a_terminal_only(home):
    stored(b"waits")
    (home / "bucket").write_text("in the way")
    command = ["sync", "--timeout", "1.5", *configure(home, f"file://{home}/bucket")]
    screen, terminal = pty.openpty()
    subprocess.run([CTXD, *command], stderr=terminal, timeout=60)
    assert b"\rcopying: 0%" in os.read(screen, 9999)
    assert b"%" not in ctxd(*command).stderr
    os.close(screen)
    os.close(terminal)


def test_sync_drains_the_store_of_the_running_daemon(start_daemon, home):
    start_daemon(store=home / "elsewhere")
    ref = stored(b"travels", home / "elsewhere")
    assert ctxd("sync", *configure(home, f"file://{home}/bucket")).returncode == 0
    assert os.listdir(home / "bucket") == [ref]


def test_sync_fails_with_no_remote():
    done = ctxd("sync")
    assert (done.returncode, b"no remote is set" in done.stderr) == (1, True)


@pytest.mark.parametrize(("listens", "cause"), [(True, b"does not answer"), (False, b"Connection refused")])
def test_sync_gives_up_on_a_silent_or_dead_remote(home, monkeypatch, listens, cause):
    stored(b"waits")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        aim_at_loopback(monkeypatch, server.getsockname()[1])
        done = ctxd("sync", "--timeout", "2", *configure(home, "s3://bucket"))
    assert done.returncode == 1
    assert b"not copied after 2 s: 1;" in done.stderr
    assert cause in done.stderr


def test_with_a_socket_the_store_tended_is_that_daemons(start_daemon):
    usual, other = start_daemon(), start_daemon(name="other")
    with usual.connect() as one, other.connect() as two:
        kept, purged = link_in(one.tier(log_of())), link_in(two.tier(log_of()))
    assert ctxd("purge", "--socket", other.socket).returncode == 0
    other.kill()
    assert b"--store" in ctxd("purge", "--socket", other.socket).stderr
    assert kept.exists() and not purged.exists()
