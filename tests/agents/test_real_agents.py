"""Real agents, set up by `ctxd install` alone. Each assertion is on a request that the model received.

Cuts are off here, so that the agents are warned and compact by themselves.
"""

import os
import re
import shutil
import signal

import pytest

from tests.agents.installs import succeed
from tests.agents.model import MODEL_SUMMARY, Step
from tests.agents.profiles import Claude, Codex, Gemini, Opencode, Pi, write
from tests.agents.sandbox import run_isolated
from tests.harness import jsonl

pytestmark = pytest.mark.agent

ERROR = "ERROR: the checksum of part 7 differs"
WARNING = re.compile(r"context window is 7\d% full")
BRIEF = "# Handoff brief from ctxd"
TASK = "Find out why part 7 is corrupt."
CHECK = f"""#!/bin/bash
for n in $(seq "$1"); do
    [ "$n" = 30 ] && echo "{ERROR}"
    printf 'step %05d is fine %s\\n' "$n" {"." * 60}
done
sleep 0.3  # Claude Code writes its transcript a moment late
exit "$2"
"""
# How each agent tells the model that a command failed. opencode does not.
FAILURE_MARKS = {
    Claude: "Exit code 3\n",
    Pi: "\nCommand exited with code 3",
    Codex: "Process exited with code 3\n",
    Gemini: "\nExit Code: 3\n",
}


def for_each(*kinds):
    return pytest.mark.parametrize("agent", kinds, indirect=True, ids=lambda kind: kind.name)


every_agent = for_each(Claude, Opencode, Pi, Codex, Gemini)


@pytest.fixture
def daemon(start_daemon):
    return start_daemon("[history]\nenabled = false")


def with_check(agent):
    write(agent.project / "check", CHECK)
    (agent.project / "check").chmod(0o755)
    return agent


@pytest.fixture
def agent(request, home):
    return with_check(request.param(home))


def install(agent, *flags):
    succeed("install", agent.name, *flags)


def finished(run, steps):
    assert run.code == 0, run.output
    assert len(run.requests) == steps + 1, run.output
    return [request.result for request in run.requests[1:] if request.results]


def ref_in(result):
    return re.search(r"/originals/([0-9a-f]{20})", result.text)[1]


def original(daemon, result):
    return (daemon.store / "originals" / ref_in(result)).read_text()


def is_summary(result):
    return len(result.text) < 3000 and "/originals/" in result.text


def overflows(daemon):
    return sum(entry["reason"] == "overflow" for entry in daemon.logged("signal"))


def follow(agent, daemon):
    """Opens the latest link with the agent's own read tool. Gemini's cannot leave the workspace."""

    def step(request):
        ref = ref_in(request.result)
        if isinstance(agent, Gemini):
            return agent.shell(f"ctxd get {ref}")
        return agent.read(daemon.store / "originals" / ref)

    return step


def holds_every_line(result, text):
    return all(line in result.text for line in text.splitlines())


@every_agent
def test_the_model_gets_summaries_whole_reads_originals_and_one_warning(agent, daemon):
    install(agent)
    source = "".join(f"def function_{n}(): return {n} * {'1' * 50}\n" for n in range(250))
    write(agent.project / "source.py", source)
    script = [
        agent.shell("./check 250 3"),
        follow(agent, daemon),
        lambda request: agent.shell(f"ctxd get {ref_in(request.results[0])} --lines 1:40"),
        agent.read(agent.project / "source.py"),
        agent.shell("./check 700 0"),
        agent.shell("./check 1 0", tokens=int(agent.window * 0.77)),
        agent.shell("./check 2 0", tokens=int(agent.window * 0.78)),
    ]
    run = agent.run(script)
    failure, followed, fetched, read, cut_by_the_agent, *_ = finished(run, len(script))

    assert is_summary(failure) and ERROR in failure.text
    assert failure.failed == isinstance(agent, Claude | Pi)
    assert FAILURE_MARKS.get(type(agent), "") in failure.text
    assert original(daemon, failure).count("is fine") == 250
    assert not followed.failed and holds_every_line(followed, original(daemon, failure))
    assert not fetched.failed and fetched.text.count("is fine") == 39
    assert holds_every_line(read, source)
    assert is_summary(cut_by_the_agent) and not cut_by_the_agent.failed
    assert original(daemon, cut_by_the_agent).count("is fine") == 700
    assert [len(WARNING.findall(request.text)) for request in run.requests] == [0, 0, 0, 0, 0, 0, 1, 1]
    assert run.requests[-1].results[0].text == failure.text


@for_each(Claude, Opencode, Codex, Gemini)
def test_mcp_results_are_tiered_and_errors_stay_errors(agent, start_daemon):
    daemon = start_daemon("[tiers]\nl1_bytes = 2000")  # or an error of this size would stay whole
    install(agent)
    for n in range(2000):
        write(agent.project / ("many" if n < 400 else "too many") / f"{n:04}-{'x' * (30 if n < 400 else 90)}.txt", "")
    missing = agent.project.joinpath(*["nowhere" * 12] * 40)
    script = [agent.mcp("list_directory", agent.project / folder) for folder in ("many", "too many", missing)]
    listing, oversized, error = finished(agent.run(script), len(script))

    assert is_summary(listing) and not listing.failed
    assert original(daemon, listing).count("[FILE]") == 400
    assert is_summary(oversized) and original(daemon, oversized).count("[FILE]") == 1600
    if not isinstance(agent, Codex):  # it calls no hook for an MCP error
        assert is_summary(error) and error.failed


@for_each(Claude, Opencode, Pi)
def test_a_warning_does_not_come_between_the_results_of_parallel_calls(agent, daemon):
    install(agent)
    _, request = agent.run([agent.shell("./check 250 3", copies=2, tokens=int(agent.window * 0.76))]).requests
    called = max(at for at, message in enumerate(request.history) if message["role"] == "assistant")

    assert [block["type"] for block in request.history[called + 1]["content"][:2]] == ["tool_result"] * 2
    assert all(map(is_summary, request.results)) and len(WARNING.findall(request.text)) == 1


@for_each(Claude, Opencode)
def test_a_sub_agent_gets_summaries_and_its_own_warning(agent, daemon):
    install(agent)
    inner = [
        agent.shell("./check 250 3"),
        agent.shell("./check 1 0", tokens=int(agent.window * 0.77)),
        Step(text="Part 7 is corrupt."),
    ]
    run = agent.run([agent.delegate("Run the check."), *inner])
    assert run.code == 0, run.output
    _, _, after_failure, when_full, parent = run.requests

    assert is_summary(after_failure.result) and ERROR in after_failure.result.text
    assert WARNING.search(when_full.text)
    assert "Part 7 is corrupt." in parent.result.text and not WARNING.search(parent.text)


@every_agent
def test_the_brief_follows_a_compaction_and_the_warning_is_armed_again(agent, daemon):
    install(agent)
    failure, full = agent.shell("./check 250 3"), int(agent.window * 0.77)
    before = [failure, agent.shell("./check 1 0", tokens=full)]
    after = [agent.shell("./check 2 0"), agent.shell("./check 3 0", tokens=full)]
    if isinstance(agent, Claude | Opencode):
        run = agent.run([*before, Step(overflow=True), *after], prompt=TASK)
        assert overflows(daemon) == (1 if isinstance(agent, Opencode) else 0)  # Claude Code tells only of a fatal one
    elif isinstance(agent, Codex):
        run = agent.run([*before, agent.shell("./check 0 0", tokens=245_000), *after], prompt=TASK)
    elif isinstance(agent, Pi):  # it compacts when a run ends
        agent.run([*before, Step(tokens=190_000)], prompt=TASK)
        run = agent.run(after, "--continue", prompt="Go on.")
    else:  # Gemini compresses only up to a later prompt
        agent.run([*before, Step(text="Still looking. " * 2000)], prompt=TASK)
        nearly_full = agent.shell("./check 0 0", tokens=950_000)
        run = agent.run([nearly_full, *after], "--resume", "latest", prompt="Go on.")

    assert len(run.requests) >= 3, run.output
    resumed, next_one, full_again = run.requests[-3:]
    assert MODEL_SUMMARY in resumed.text
    # No hook of Gemini's marks a compression, so there the brief comes with the next tool result.
    brief = (next_one if isinstance(agent, Gemini) else resumed).text.partition(BRIEF)[2]
    assert TASK in brief and "./check 250 3" in brief and ERROR in brief and "/originals/" in brief
    assert full_again.text.count(BRIEF) == 1
    assert len(WARNING.findall(full_again.text)) == len(WARNING.findall(next_one.text)) + 1


@for_each(Claude, Opencode, Codex)
def test_no_signal_outlives_the_compaction_that_follows_it(agent, daemon):
    install(agent)
    script = [agent.shell("./check 250 3"), agent.shell("./check 1 0", tokens=int(agent.window * 0.97))]
    resumed = agent.run(script, CLAUDE_CODE_AUTO_COMPACT_WINDOW="200000").requests[-1]
    assert BRIEF in resumed.text and "% full" not in resumed.text.partition(BRIEF)[2]


@for_each(Pi)
def test_pi_retries_an_overflow_with_the_brief(agent, daemon):
    install(agent)
    stdin, commands = os.pipe()
    os.write(commands, jsonl({"type": "prompt", "message": TASK}))
    script = [agent.shell("./check 250 3"), Step(overflow=True), lambda _: os.close(commands) or Step()]
    command = ["pi", "--provider", "mock", "--model", "m1", "--mode", "rpc"]
    retry = run_isolated(agent.home, command, agent.environment, script, stdin).requests[-1]
    os.close(stdin)

    assert MODEL_SUMMARY in retry.text and retry.text.count(BRIEF) == 1
    assert ERROR in retry.text.partition(BRIEF)[2]
    assert overflows(daemon) == 1


@for_each(Claude)
def test_usage_from_before_a_manual_compaction_warns_no_more(agent, daemon):
    install(agent)
    agent.run(
        [agent.shell("./check 250 3", tokens=int(agent.window * 0.76)), Step(tokens=int(agent.window * 0.77))],
        prompt=TASK,
    )
    agent.run([], "--continue", prompt="/compact")
    (resumed,) = agent.run([], "--continue", prompt="Go on.").requests

    assert MODEL_SUMMARY in resumed.text and ERROR in resumed.text.partition(BRIEF)[2]
    assert len(daemon.logged("signal")) == 1


@every_agent
def test_the_run_completes_when_the_daemon_hangs_and_dies(agent, start_daemon):
    daemon = start_daemon(name="the user's $HOME (é)")
    install(agent, *daemon.flags)

    def after(sent):
        return lambda _: daemon.process.send_signal(sent) or agent.shell("./check 250 0")

    script = [agent.shell("./check 250 0"), after(signal.SIGSTOP), after(signal.SIGKILL)]
    if isinstance(agent, Claude | Opencode | Pi):
        script.insert(1, follow(agent, daemon))
    served, *followed, hung, dead = finished(agent.run(script), len(script))

    assert is_summary(served)
    for result in (*followed, hung, dead):
        assert not result.failed and holds_every_line(result, original(daemon, served))


@for_each(Pi, Opencode)
def test_a_plugin_finds_a_socket_that_has_moved_since_the_install(agent, start_daemon):
    install(agent)
    daemon = start_daemon(name="moved")
    write(agent.home / ".config/ctxd/config.toml", f'[daemon]\nsocket = "{daemon.socket}"\n')
    assert is_summary(*finished(agent.run([agent.shell("./check 250 0")]), 1))


@for_each(Claude, Pi)
def test_an_agent_that_a_delegate_started_is_left_alone(agent, daemon):
    install(agent)
    (result,) = finished(agent.run([agent.shell("./check 250 0")], CTXD_IN_DELEGATE="1"), 1)
    assert result.text.count("is fine") == 250


@for_each(Claude)
def test_without_the_module_the_command_hooks_tier_what_they_can(agent, start_daemon):
    daemon = start_daemon("[tiers]\nl1_bytes = 2000")  # a listing gets all the room that there is
    install(agent)
    shutil.rmtree(agent.home / ".claude/skills")
    for n in range(400):
        write(agent.project / "many" / f"{n:04}-{'x' * 30}.txt", "")
    script = [
        agent.shell("./check 250 0"),
        agent.shell("./check 700 0"),
        agent.mcp("list_directory", agent.project / "many"),
        agent.shell("./check 250 3", tokens=int(agent.window * 0.76)),
        agent.shell("./check 1 0", tokens=int(agent.window * 0.78)),
    ]
    run = agent.run(script)
    passed, saved, listing, failed, _ = finished(run, len(script))

    assert is_summary(passed) and is_summary(listing)
    assert is_summary(saved) and original(daemon, saved).count("is fine") == 700
    assert failed.failed and not is_summary(failed)
    assert len(WARNING.findall(run.requests[-1].text)) == 1


@for_each(Codex)
def test_a_code_mode_script_gets_whole_results_and_the_model_the_warning(agent, daemon):
    install(agent)
    code = 'text((await tools.exec_command({cmd: "./check 250 0"})).output.length)'
    run = agent.run([Step("exec", code, tokens=int(agent.window * 0.77))], "--model", "gpt-6.3-astra")
    (result,) = finished(run, 1)

    assert int(result.text.split()[-1]) > 20_000
    assert len(WARNING.findall(run.requests[1].text)) == 1


@for_each(Codex)
def test_codex_still_skips_a_hook_of_someone_elses_that_is_not_trusted(agent, daemon):
    other = {"hooks": [{"type": "command", "command": f"touch {agent.home}/ran"}]}
    write(agent.home / ".codex/hooks.json", {"hooks": {"PostToolUse": [other]}})
    install(agent)
    assert is_summary(*finished(agent.run([agent.shell("./check 250 0")]), 1))
    assert not (agent.home / "ran").exists()
