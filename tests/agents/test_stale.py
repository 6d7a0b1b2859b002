"""A plugin and a daemon of different protocols pass texts unchanged, and say once what to do."""

import json
import re
import sys

import pytest

from ctxd import Client
from ctxd.agents import HOOKED, INSTALLABLE
from ctxd.client import wire
from ctxd.errors import CtxdError
from ctxd.install.target import source
from tests.agents.installs import lay_out_release, succeed
from tests.agents.profiles import Claude, Opencode, Pi
from tests.agents.test_real_agents import finished, with_check
from tests.harness import ctxd
from tests.samples import log_of

PLUGINS = {"claude": "claude/register.js", "opencode": "opencode/plugin.js", "pi": "pi/extension.js"}
APPEND = {"hook_event_name": "session.append", "session_id": "s", "content": "ok"}
# What the plugins sent before they had a stamp, where it is not what they send now.
STALE_PAYLOADS = [
    ("claude", APPEND | {"context_tokens": 9000}),
    ("claude", APPEND | {"can_cut": True, "must_fit": False}),
    ("opencode", {"hook": "chat.message", "input": {"sessionID": "s"}, "output": {"parts": []}}),
    ("opencode", {"hook": "model.call", "input": {"sessionID": "s"}, "cwd": "/shop", "fitted": True}),
    ("pi", {"event": {"type": "before_agent_start"}, "ctx": {"sessionId": "s", "contextUsage": {}}}),
    ("pi", {"event": {"type": "model_call"}, "ctx": {"sessionId": "s", "fitted": True, "usage": None}}),
]


def result(agent, session="s", **fields):
    return INSTALLABLE[agent]().probe(session, log_of()) | fields


def is_shortened(daemon, agent, payload):
    reply = wire.request(str(daemon.socket), {"type": "ctxd.hook", "agent": agent, "payload": payload})
    return "/originals/" in json.dumps(reply)


def daemon_of_protocol(start_daemon, protocol):
    code = f"import sys, ctxd.client.wire as w, ctxd.cli; w.PROTOCOL = {protocol}; del sys.argv[0]; ctxd.cli.main()"
    return start_daemon(prefix=[sys.executable, "-c", code])


def test_only_the_protocol_that_the_plugin_states_is_read(daemon):
    for agent, file in PLUGINS.items():
        protocol = int(re.search(r"const PROTOCOL = (\d+)", source(file))[1])
        assert is_shortened(daemon, agent, result(agent, protocol=protocol))
        for other, advice in ((protocol - 1, f"run `ctxd install {agent}`"), (protocol + 1, "older ctxd: restart it")):
            done = ctxd("hook", agent, input=json.dumps(result(agent, protocol=other)).encode())
            assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (0, b"", 1)
            assert advice in done.stderr.decode().partition(";")[0]  # a plugin shows no more of it


@pytest.mark.parametrize(("agent", "stale"), STALE_PAYLOADS)
def test_a_stale_plugins_session_is_refused_until_it_is_installed_again(daemon, agent, stale):
    for payload in (stale, result(agent)):
        with pytest.raises(CtxdError, match=f"ctxd install {agent}"):
            is_shortened(daemon, agent, payload)
    assert is_shortened(daemon, agent, result(agent, session="another"))
    assert is_shortened(daemon, agent, result(agent, protocol=HOOKED[agent]().PROTOCOL))


def test_an_older_daemon_counts_as_none_and_everyone_says_to_restart_it(start_daemon, caplog):
    daemon_of_protocol(start_daemon, None)
    hook = ctxd("hook", "claude", input=json.dumps(result("claude")).encode())
    assert hook.stdout == b"" and wire.OLDER_DAEMON in hook.stderr.decode()
    piped = ctxd("pipe", input=b"{}\n")
    assert (piped.stdout, piped.stderr.decode().count(wire.OLDER_DAEMON)) == (b"{}\n", 1)
    assert Client().tier("ok") == "ok" and wire.OLDER_DAEMON in caplog.text
    assert "restart the daemon" in succeed("install", "pi")
    failures = [line for line in ctxd("doctor").stdout.decode().splitlines() if line.startswith("FAIL")]
    assert [line.split()[1] for line in failures if line.endswith(wire.OLDER_DAEMON)] == ["daemon", "pi"]


def test_a_newer_daemon_is_not_blamed(start_daemon):
    daemon = daemon_of_protocol(start_daemon, wire.PROTOCOL + 1)
    with pytest.raises(wire.DaemonMismatch, match="newer ctxd than this program"):
        wire.request(str(daemon.socket), {"type": "ctxd.ping"})


@pytest.mark.agent
@pytest.mark.parametrize(("kind", "release"), [(Claude, "0.2.0"), (Opencode, "0.2.0"), (Pi, "0.1.0")])
def test_a_real_agent_with_an_earlier_releases_plugin_gets_whole_outputs(home, daemon, kind, release):
    agent = with_check(kind(home))
    settings = home / ".claude/settings.json"
    own = settings.read_bytes() if kind is Claude else None
    lay_out_release(release, home, [agent.name])
    if own:
        settings.write_bytes(own)
    options = ["--output-format", "stream-json", "--verbose"] if kind is Claude else []
    run = agent.run([agent.shell("./check 250 0"), agent.shell("./check 251 0")], *options)
    assert [each.text.count("is fine") for each in finished(run, 2)] == [250, 251]
    if release != "0.1.0":  # whose plugins show a line only at a terminal
        assert run.output.count(f"run `ctxd install {agent.name}`") == 1, run.output
