"""`ctxd report`, and the count of fetches behind it, through a real daemon."""

import json
import re

import msgspec
import pytest

from ctxd import Client
from ctxd.cli.status import snapshot
from ctxd.config_sources import Sources
from tests.agents.installs import forget_agent_homes, succeed
from tests.agents.profiles import Claude, Pi
from tests.cuts.loop import Loop, OnSocket
from tests.harness import ctxd, jsonl
from tests.report.sessions import printed, source, stories, write_check
from tests.samples import link_in, log_of

LOG = log_of()


@pytest.fixture
def agent(daemon):
    with daemon.connect(session="s1", model="m", window=100_000) as connection:
        yield connection


@pytest.fixture
def link(agent):
    agent.usage(5000)
    return link_in(agent.tier(LOG, tool="Bash", id="1", command="make all"))


def status_of():
    return msgspec.to_builtins(snapshot(Sources(), 50))


def counted():
    """The bytes fetched back: in all, by the session's record, and by its ledger."""
    status = status_of()
    (session,), (story,) = status["sessions"], stories("report", "s1")
    return [each["fetched_bytes"] for each in (status["savings"], session["savings"], story)], story


def over_mcp(tool, **arguments):
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    return json.loads(ctxd("mcp", input=jsonl(request)).stdout)["result"]["content"][0]["text"]


def test_each_output_has_its_tier_and_reason_even_with_the_daemon_gone(daemon, agent, link):
    agent.tier(source("cart"), tool="Read", id="2", path="cart.py")
    agent.tier("ok", tool="Bash", id="3", command="true")
    agent.tier("ok", tool="Bash", id="3", command="true")
    (story,) = stories("report")
    daemon.kill()

    assert stories("report", "s") == [story]
    assert (story["calls"], story["bytes_before"], story["cuts"]) == (3, len(LOG) + len(source("cart")) + 2, 0)
    assert [each["tier"] for each in story["outputs"]] == ["L2", "L0", "L0"]
    assert story["outputs"][0]["ref"] == link.name and "read" in story["outputs"][1]["reason"]
    text = printed("report", "s1")
    assert all(each["reason"] in text for each in story["outputs"]) and "make all" in text


@pytest.mark.parametrize("has_daemon", [True, False])
def test_a_get_on_its_own_counts_where_the_output_was_shown(daemon, link, has_daemon):
    if not has_daemon:
        printed("status")
        daemon.kill()
    done = ctxd("get", link.name[:8], "--lines", "1:50")
    sizes, story = counted()

    assert sizes == [len(done.stdout)] * 3 and not done.stderr
    assert [(each["route"], each["part"]) for each in story["fetch_list"]] == [("ctxd get", "--lines 1:50")]
    assert story["costs"][0]["rule"] == '[commands."make all*"]\nlossless = true'


@pytest.mark.parametrize("command", ["ctxd get {ref} | tail -1", 'ctxd get "$REF" | tail -1'])
def test_a_get_that_the_agent_ran_counts_once_as_what_reached_the_model(agent, link, command):
    last_line = printed("get", link.name).splitlines()[-1]
    agent.tier(last_line, tool="Bash", id="2", command=command.format(ref=link.name[:8]))
    sizes, story = counted()
    assert sizes == [len(last_line)] * 3 and story["fetches"] == 1


def test_the_mcp_tools_count_once_whether_or_not_a_hook_sees_them(agent, link):
    unseen = over_mcp("ctxd_get", ref=link.name, lines="1:10")
    got, found = over_mcp("ctxd_get", ref=link.name, lines="20:50"), over_mcp("ctxd_search", query="module_7")
    agent.tier(got, tool="mcp__ctxd__ctxd_get", id="2", input={"ref": link.name, "lines": "20:50"})
    agent.tier(found, tool="mcp__ctxd__ctxd_search", id="3", input={"query": "module_7"})
    sizes, story = counted()
    assert sizes == [len(unseen + got + found)] * 3
    assert [each["route"] for each in story["fetch_list"]] == ["MCP", "MCP", "ctxd search"]


def test_the_client_a_search_and_a_read_of_the_path_count(agent, link):
    Client(session="s1").get(link)
    found = printed("search", "AssertionError")
    agent.tier(LOG[:2000], tool="Read", id="2", path=str(link))
    sizes, story = counted()
    assert sizes == [len(LOG + found) + 2000] * 3 and story["outputs"][0]["fetches"] == 2


def test_a_command_gets_more_room_once_its_excerpts_were_twice_fetched_back(daemon, agent):
    def shown(connection, command, tag):
        return connection.tier(log_of(tag=tag), tool="Bash", command=command)

    sizes = []
    for tag in ("one", "two", "six"):
        excerpt = shown(agent, f"make all TARGET={tag}", tag)
        sizes.append(len(excerpt))
        if tag != "six":
            command = f"ctxd get {link_in(excerpt).name} --lines 1:9"
            agent.tier(printed(*command.split()[1:]), tool="Bash", command=command)

    assert sizes[0] == sizes[1] < sizes[2] / 1.5
    assert len(shown(agent, "make docs", "ten")) < 1.1 * sizes[0]
    with daemon.connect(session="s2") as other:
        assert len(shown(other, "make all", "ten")) < 1.1 * sizes[0]


def test_a_cut_shows_in_the_report_and_in_status(daemon):
    messages = [{"role": "user", "content": "Read it all."}]
    for n in range(12):
        use = {"type": "tool_use", "id": f"t{n}", "name": "Read", "input": {"file_path": f"{n}.py"}}
        result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": source(f"part{n}")}
        messages += [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    with daemon.connect(session="s1", window=10_000, history=True) as connection:
        _, signals = connection.send(model="m", max_tokens=100, messages=messages)
    (signal,) = [each for each in signals if each["signal"] == "cut"]

    (story,) = stories("report", "s1")
    assert [(cut["before"], cut["after"]) for cut in story["cut_list"]] == [(signal["before"], signal["after"])]
    assert status_of()["sessions"][0]["cuts"] == story["cuts"] == 1
    assert "1 cut" in printed("status") and "CUTS" in printed("top")


def test_a_session_that_showed_only_its_usage_is_not_said_to_be_mostly_reads(agent, link):
    for session in ("quiet", "quiet-2", "quiet-3"):  # enough for a table
        agent.usage(700, session=session)
    rows = {line.split()[0]: line for line in printed("report").splitlines() if line}
    assert rows["s1"].endswith("logs 100%")
    assert "%" not in rows["quiet"]


def test_a_bare_run_is_reported_too_and_purge_forgets_it(home):
    (home / "log").write_text(LOG)
    printed("get", link_in(ctxd("run", "--", "sort", home / "log").stdout.decode()).name)
    (story,) = stories("report")
    assert (story["session"], story["changed"], story["fetched_bytes"]) == ("unnamed", 1, len(LOG))

    found = printed("search", "AssertionError")
    assert stories("report")[0]["fetched_bytes"] == status_of()["savings"]["fetched_bytes"] == len(LOG + found)

    printed("purge", "--yes")
    assert stories("report") == [] and b"no session 'unnamed'" in ctxd("report", "unnamed").stderr


@pytest.mark.agent
@pytest.mark.parametrize("kind", [Claude, Pi], ids=lambda kind: kind.name)
def test_a_get_inside_a_real_agent_counts_once(home, daemon, kind, monkeypatch):
    forget_agent_homes(monkeypatch)
    real = kind(home)
    write_check(real)
    succeed("install", real.name)
    run = real.run(
        [
            real.shell("./check all"),
            lambda request: real.shell(f"ctxd get {link_in(request.result.text).name} --lines 1:9"),
        ]
    )
    assert run.code == 0, run.output

    (story,) = stories("report")
    assert (story["calls"], story["changed"], story["fetches"]) == (2, 1, 1)
    assert story["fetched_bytes"] == status_of()["savings"]["fetched_bytes"] == story["outputs"][1]["bytes_after"]


def test_reading_what_a_cut_set_aside_counts_in_that_session(daemon):
    loop = Loop(OnSocket(daemon), 8000)
    loop.read_until_cut()
    read = sum(len(ctxd("get", ref).stdout) for ref in set(re.findall(r"\b[0-9a-f]{20}\b", loop.text)))
    assert [(story["session"], story["fetched_bytes"]) for story in stories("report")] == [("s", read)]
