"""Starting and stopping, by hand and as systemd does it."""

import json
import os
import pty
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from ctxd.client import wire
from ctxd.errors import DaemonUnavailable
from ctxd.install.units import unit_files
from tests.harness import CTXD, Connection, ctxd, eventually, jsonl
from tests.samples import NEEDLE, log_of


def test_a_second_daemon_is_refused_and_a_stale_socket_is_reclaimed(daemon):
    second = ctxd("serve")
    assert second.returncode == 1
    assert b"already running" in second.stderr
    assert daemon.exchange(b"{}\n") == b"{}\n"
    assert daemon.restart().exchange(b"{}\n") == b"{}\n"


@pytest.mark.parametrize("folder_too", [False, True])
def test_a_deleted_socket_is_made_again(daemon, home, folder_too):
    (daemon.socket.parent if folder_too else daemon.socket).rename(home / "gone")
    eventually(lambda: daemon.logged("socket_restored"))
    assert daemon.exchange(b"{}\n") == b"{}\n"
    assert b"already running" in ctxd("serve").stderr


def test_a_daemon_whose_socket_was_taken_stops_and_leaves_it_to_the_other(daemon):
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(f"{daemon.socket}.new")
        other.listen()
        os.rename(f"{daemon.socket}.new", daemon.socket)
        assert daemon.process.wait(30) == 0
    assert daemon.logged("socket_lost")
    assert daemon.socket.exists()


def test_a_file_in_the_sockets_place_is_left_alone(home):
    (home / "notes").write_text("mine")
    assert b"not a socket" in ctxd("serve", "--socket", home / "notes").stderr
    assert (home / "notes").read_text() == "mine"


def test_a_socket_path_may_be_longer_than_an_address(start_daemon):
    daemon = start_daemon(name="long" * 30)
    assert wire.request(str(daemon.socket), {"type": "ctxd.ping"})["pid"] == daemon.process.pid


def test_sigterm_finishes_the_frames_in_hand_without_waiting_for_a_delegate(start_daemon):
    daemon = start_daemon("[delegate]\ncommand = ['sleep', '100']\ntimeout_s = 100")
    with daemon.connect() as idle, daemon.connect() as busy:
        busy.socket.sendall(jsonl({"type": "tool_result", "content": log_of()}, {"last": 1}) + b'{"unfinish')
        daemon.process.terminate()
        assert NEEDLE in busy.read()["content"]
        assert busy.replies.read() == b'{"last": 1}\n{"unfinish'
        assert idle.replies.read() == b""
    assert daemon.process.wait(30) == 0
    assert not daemon.socket.exists()


def test_sigterm_answers_a_frame_whose_work_in_a_thread_is_stuck(daemon):
    with daemon.connect() as conn:
        conn.tier(log_of(), id="1")
        with closing(sqlite3.connect(daemon.store / "index.db")) as index:
            index.execute("BEGIN IMMEDIATE")
            conn.socket.sendall(jsonl({"type": "tool_result", "content": log_of(500)}))
            daemon.process.terminate()
            assert conn.read()["content"] == log_of(500)
    assert daemon.process.wait(30) == 0


@pytest.mark.root
def test_another_user_is_refused_even_when_the_modes_let_them_in(daemon, home):
    for path in (home, home / "run", daemon.socket.parent, daemon.socket):
        path.chmod(0o777)
    with socket.socket(socket.AF_UNIX) as conn:
        os.seteuid(65534)
        try:
            conn.connect(str(daemon.socket))
        finally:
            os.seteuid(0)
        assert conn.recv(1) == b""
    assert daemon.logged("connection_refused")[0]["uid"] == 65534


def test_on_a_terminal_the_log_is_in_colour_and_names_stay_text(home):
    reader, terminal = pty.openpty()
    path = home / "s.sock"
    with subprocess.Popen(
        [CTXD, "serve", "--socket", path], stderr=terminal, env=os.environ | {"NO_COLOR": ""}
    ) as serve:
        shown = os.read(reader, 65536)
        with Connection(path) as conn:
            conn.tier(log_of(), tool="\x1b[2Jwipe")
        serve.terminate()
    shown += os.read(reader, 65536)
    assert b"\x1b[32m" in shown
    assert rb"\x1b[2Jwipe" in shown
    assert b"\x1b[2J" not in shown


def test_a_log_that_nobody_reads_stalls_nobody(home):
    path = home / "s.sock"
    with subprocess.Popen([CTXD, "serve", "--socket", path], stderr=subprocess.PIPE) as serve:
        assert json.loads(serve.stderr.readline())["event"] == "started"
        try:
            with Connection(path, window=100) as conn:
                assert sum(len(conn.usage(80, session=f"{n:200}")) for n in range(600)) == 600
        finally:
            serve.kill()


needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd's tools are not installed")


@needs_systemd
def test_the_units_pass_systemds_check_with_awkward_paths(home):
    program = home / "my 100% tools" / "ctxd"
    program.parent.mkdir()
    program.symlink_to(CTXD)
    units = unit_files(str(program), ["--store", '/a "b" $c'], str(home / "ctxd.sock"))
    for path, text in units.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    (home / "run").mkdir()
    verify = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], capture_output=True)
    assert (verify.returncode, verify.stderr) == (0, b"")
    assert '--store "/a \\"b\\" $$c"' in next(iter(units.values()))


@needs_systemd
def test_socket_activation_readiness_watchdog_and_reload(home):
    path = home / "activated.sock"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{home}")
        manager.settimeout(30)
        variables = [f"NOTIFY_SOCKET=@{home}", "WATCHDOG_USEC=300000", f"HOME={home}", f"XDG_RUNTIME_DIR={home}"]
        flags = [flag for variable in variables for flag in ("-E", variable)]

        def heard_until(state):
            return list(iter(lambda: manager.recv(4096).split(b"\n")[0], state))

        with subprocess.Popen(["systemd-socket-activate", "-l", path, *flags, CTXD, "serve"]) as service:
            try:
                eventually(path.exists)
                with Connection(path) as conn:
                    assert NEEDLE in conn.tier(log_of())
                assert heard_until(b"READY=1") + heard_until(b"WATCHDOG=1") + heard_until(b"WATCHDOG=1") == []
                assert b"already running" in ctxd("serve", "--socket", path).stderr
                service.send_signal(signal.SIGHUP)
                assert b"RELOADING=1" in heard_until(b"READY=1")
            finally:
                service.terminate()
            heard_until(b"STOPPING=1")
    assert service.returncode == 0
    assert path.exists()


@needs_systemd
def test_under_systemd_a_config_that_was_never_good_turns_clients_away_until_it_is_mended(home):
    path, config = home / "activated.sock", home / "config.toml"
    config.write_text("[tiers]\nl0_byte = 1")
    command = ["systemd-socket-activate", "-l", path, "-E", f"HOME={home}", CTXD, "serve", "--config", config]

    def answers():
        with suppress(DaemonUnavailable):
            return wire.request(str(path), {"type": "ctxd.ping"})

    with subprocess.Popen(command, stderr=subprocess.PIPE) as service:
        try:
            eventually(path.exists)
            with Connection(path) as conn:
                assert conn.replies.read() == b""
            config.write_text("[tiers]\nl0_bytes = 1")
            assert eventually(answers)["pid"] == service.pid
        finally:
            service.terminate()
        assert service.stderr.read().count(b"did you mean l0_bytes?") == 1
