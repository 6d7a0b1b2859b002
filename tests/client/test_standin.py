"""With no daemon, or a broken one, a stand-in does the same work on the same store."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from ctxd import Client, paths
from ctxd.adapters.tools import tools_for
from ctxd.client import link, wire
from ctxd.client.standins import standins
from ctxd.refs import ref_of
from tests import harness
from tests.client.mocks import CAUSE, build_log, false_daemon, is_running
from tests.client.test_fit import history
from tests.cuts.providers import Chat
from tests.harness import ROOT, eventually

LOG = build_log()
REF = ref_of(LOG.encode())
PRELUDE = "import os, sys; from ctxd import Client; from tests.client.mocks import build_log; LOG = build_log()\n"


def program(code, *flags):
    command = [sys.executable, *flags, "-c", PRELUDE + code]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)


def standin_pid():
    (standin,) = standins._running.values()
    return wire.request(standin.socket, {"type": "ctxd.ping"})["pid"]


def test_every_method_works_with_no_daemon(caplog):
    client, messages = Client(window=8000), history(Chat())
    fitted = client.fit(messages)
    assert len(json.dumps(fitted)) < len(json.dumps(messages)) and client.fit(messages) == fitted
    assert REF in client.tier(LOG) and client.get(REF[:6]) == LOG and "Tidy the shop" in client.brief()
    assert [each.signal for each in client.signals()] == ["cut"] and not caplog.records


def test_a_killed_daemons_cut_is_repeated_from_its_own_store(start_daemon):
    daemon = start_daemon("[tiers]\nl0_bytes = 50000\nl1_bytes = 60000", name="other")
    client, messages = Client("s", socket=daemon.socket, window=8000), history(Chat())
    fitted = client.fit(messages)
    daemon.kill()
    assert client.fit(messages) == fitted != messages and client.tier(LOG) == LOG
    assert str(daemon.store) in (summary := client.tier(LOG * 9)) and CAUSE in tools_for(client)[1]("quota")
    later = program(f"print(Client('s', socket={str(daemon.socket)!r}).tier(LOG * 9), end='')")
    assert later.stdout == summary and not os.path.exists(paths.default_store())


@pytest.mark.parametrize("outage", ["killed", "stalled"])
def test_the_daemon_carries_on_from_what_was_done_without_it(daemon, monkeypatch, outage):
    monkeypatch.setattr(link, "REST_AFTER_STALL_S", 0)
    client, messages = Client(window=8000), history(Chat())
    client.tier(LOG, tool="bash", command="make before", exit_code=1)
    daemon.kill() if outage == "killed" else daemon.stall()
    fitted = client.fit(messages)
    client.prompt("Said in between")
    daemon.start() if outage == "killed" else daemon.process.send_signal(signal.SIGCONT)
    os.kill(pid := standin_pid(), signal.SIGKILL)
    assert all(words in client.brief() for words in ("make before", "Tidy the shop", "Said in between"))
    assert client.fit(messages) == fitted and [each.signal for each in client.signals()] == ["cut"]
    assert eventually(lambda: not is_running(pid))
    with pytest.raises(wire.DaemonUnavailable):
        standin_pid()


def test_a_conversation_stays_with_the_store_in_which_it_began(start_daemon, home):
    socket = home / "other" / "run" / "ctxd" / "ctxd.sock"
    client, messages = Client(socket=socket, window=8000), history(Chat())
    fitted = client.fit(messages)
    daemon = start_daemon(name="other")
    assert client.fit(messages) == fitted and str(daemon.store) in Client(socket=socket).tier(LOG)


def test_a_killed_standin_is_replaced():
    client = Client()
    summary = client.tier(LOG)
    os.kill(standin_pid(), signal.SIGKILL)
    assert client.tier(LOG) == summary != LOG


def test_with_a_bad_config_old_cuts_are_repeated_and_originals_still_open(daemon, caplog):
    client, messages = Client(window=8000), history(Chat())
    fitted = client.fit(messages)
    Client().tier(LOG)
    daemon.kill()
    daemon.config.parent.mkdir(parents=True, exist_ok=True)
    daemon.config.write_text("[tiers]\nenabeld = false")
    assert client.fit(messages) == fitted and client.get(REF) == LOG and client.tier(LOG * 2) == LOG * 2
    assert len(caplog.records) == 1 and "enabeld" in caplog.text


def test_where_no_standin_can_start_the_text_passes_with_one_warning(monkeypatch, caplog):
    monkeypatch.setenv("CONTEXT_MODE_MAX_MB", "many")
    client = Client()
    assert [client.tier(LOG), client.tier(LOG)] == [LOG, LOG]
    assert len(caplog.records) == 1 and "CONTEXT_MODE_MAX_MB" in caplog.text


def answering(reply, ping):
    def script(connection):
        asked = b"".join(iter(lambda: connection.recv(65536), b""))
        connection.sendall(ping if b"ctxd.ping" in asked and ping else reply)

    return script


@pytest.mark.parametrize("answers_pings", [False, True])
def test_nonsense_is_no_answer(home, answers_pings):
    ping = harness.jsonl({"store": paths.default_store(), "config": paths.config_file(), "variables": {}})
    replies = [b"", b"HTTP/1.1 400\r\n", b"[]\n", b'{"content":7}\n', b'{"type":"ctxd.signal"}\n', b'{"content":"cut']
    for number, reply in enumerate(replies):
        with false_daemon(home / str(number), answering(reply, answers_pings and ping)):
            assert REF in Client(socket=home / str(number)).tier(LOG), reply


def keep_busy(connection):
    while connection.send(b'{"type":"ctxd.busy"}\n'):
        time.sleep(0.05)


@pytest.mark.parametrize("script", [lambda _: time.sleep(5), keep_busy])
def test_a_stalled_daemon_is_waited_for_only_once(home, monkeypatch, script):
    monkeypatch.setattr(link, "REST_AFTER_STALL_S", 600)
    with false_daemon(home / "s", script) as stalled:
        assert all(REF in Client(socket=home / "s", timeout_s=0.5).tier(LOG) for _ in range(2))
    assert stalled.connections == 1


def test_threads_and_forks_share_one_standin_that_leaves_no_trace():
    code = """
import logging, signal
from concurrent.futures import ThreadPoolExecutor
from ctxd.client import standins, wire
def state():
    return [*map(signal.getsignal, signal.valid_signals()), logging.root.handlers[:], logging.getLogger("ctxd").level]
before, client = state(), Client()
with ThreadPoolExecutor(4) as pool:
    assert all(len(each) < 3000 for each in pool.map(client.tier, [LOG] * 4))
if not os.fork():
    os._exit(client.tier(LOG * 2) == LOG * 2)
assert os.wait()[1] == 0 and state() == before and not {"structlog", "msgspec", "anyio"} & set(sys.modules)
try:
    sys.exit(f"a child is left: {os.wait()}")
except ChildProcessError:
    (standin,) = standins.standins._running.values()
    print(wire.request(standin.socket, {"type": "ctxd.ping"})["pid"], os.path.dirname(standin.socket))
"""
    done = program(code, "-X", "dev")
    assert (done.returncode, done.stderr) == (0, "")
    pid, folder = done.stdout.split()
    assert eventually(lambda: not is_running(pid)) and not os.path.exists(folder)


def test_a_conversation_belongs_to_the_programs_folder_or_the_one_named(daemon, home, monkeypatch):
    shop, blog = home / "shop", home / "blog"
    for folder in (shop, blog):
        folder.mkdir()
    monkeypatch.chdir(shop)
    Client().tier(build_log(name="till"))
    Client(cwd="../blog").tier(build_log(name="post"))
    for folder, own, other in ((shop, b"till", b"post"), (blog, b"post", b"till")):
        found = harness.ctxd("search", "compiling", cwd=folder).stdout
        assert own in found and other not in found


def test_a_deleted_working_folder_is_no_obstacle(home):
    done = program(f"os.mkdir(d := '{home}/gone'); os.chdir(d); os.rmdir(d); print(Client().tier(LOG))")
    assert REF in done.stdout and not done.stderr
