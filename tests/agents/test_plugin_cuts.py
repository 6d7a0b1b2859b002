"""Cuts inside the real opencode and pi, against a model that enforces its window and signs its thinking."""

import json
import re
from itertools import pairwise

import pytest

from tests.agents.installs import succeed
from tests.agents.model import MODEL_SUMMARY, Step
from tests.agents.plugin_profiles import WINDOW, CurrentPi, SmallOpencode, SmallPi
from tests.agents.profiles import write
from tests.agents.rules import AnthropicRules
from tests.agents.terminal import at_the_keyboard
from tests.agents.test_real_agents import BRIEF, WARNING, finished, is_summary, with_check
from tests.harness import ctxd

pytestmark = pytest.mark.agent

TASK = "Read every chapter. Never push to origin."
FACT = "The vault opens with 4711-quince."
NO_CUTS = "[history]\nenabled = false\n"
CHAPTER_TOKENS = 7000  # at least


def for_each(*kinds):
    return pytest.mark.parametrize("agent", kinds, indirect=True, ids=lambda kind: kind.__name__)


every_agent = for_each(SmallOpencode, SmallPi, CurrentPi)
current_agents = for_each(SmallOpencode, CurrentPi)


@pytest.fixture
def agent(request, home):
    return with_check(request.param(home))


def chapters(agent, start, stop):
    """A read of each. The first holds the fact, far from its ends."""
    for number in range(start, stop):
        lines = [f"Chapter {number}, verse {verse}: {'the river ran on, ' * 5}" for verse in range(200)]
        if number == 0:
            lines[120] = FACT
        write(agent.project / f"chapter{number}.md", "\n".join(lines))
        yield agent.read(agent.project / f"chapter{number}.md")


def cuts(daemon):
    return [entry for entry in daemon.logged("signal") if entry["signal"] == "cut"]


def edits_of(requests):
    """How many requests do not extend the one before."""
    prompts = [AnthropicRules.prompt(request.body) for request in requests]
    return sum(after[: len(before)] != before for before, after in pairwise(prompts))


def file_with_fact(daemon, request):
    """By the links in the request, and those in the files that they lead to."""
    unread, seen = [request.text], set()
    for text in unread:
        for ref in set(re.findall(r"\b[0-9a-f]{20}\b", text)) - seen:
            seen.add(ref)
            if (path := daemon.store / "originals" / ref).exists():
                unread.append(path.read_text())
                if FACT in unread[-1]:
                    return path
    return "no link leads to it"


@every_agent
def test_a_run_of_three_windows_ends_well_and_its_first_result_is_a_link_away(agent, daemon):
    succeed("install", agent.name)
    script = [*chapters(agent, 0, 3 * WINDOW // CHAPTER_TOKENS + 1)]
    script.append(lambda request: agent.read(file_with_fact(daemon, request)))
    run = agent.run(script, prompt=TASK, window=WINDOW)

    fetched = finished(run, len(script))[-1]
    assert not run.refused and not run.summary_requests
    assert FACT not in run.requests[-2].text and FACT in fetched.text and not fetched.failed
    assert all(TASK in request.text and "% full" not in request.text for request in run.requests)
    assert 3 <= edits_of(run.requests) == len(cuts(daemon)) == run.output.count("ctxd: ") <= 12, run.output


@every_agent
def test_an_overflow_is_retried_unseen(agent, daemon):
    succeed("install", agent.name)
    script = [*chapters(agent, 0, 6)]
    run = agent.run(script, prompt=TASK, window=WINDOW // 2)  # the model takes less than the agent was told

    finished(run, len(script))
    assert run.refused and all("prompt is too long" in request.refusal for request in run.refused)
    assert not run.summary_requests and "too long" not in run.output


@current_agents
def test_a_cut_that_the_provider_refuses_is_healed_unseen(agent, daemon, monkeypatch):
    def fault(body, usual=AnthropicRules.fault):
        return "invalid tool output" if "lines of chapter" in json.dumps(body) else usual(body)

    monkeypatch.setattr(AnthropicRules, "fault", staticmethod(fault))
    succeed("install", agent.name)
    script = [*chapters(agent, 0, 2 * WINDOW // CHAPTER_TOKENS)]
    run = agent.run(script, prompt=TASK, window=WINDOW)

    finished(run, len(script))
    assert len(run.refused) == 1 and daemon.logged("refusal_healed") and "invalid tool" not in run.output


@every_agent
def test_what_the_model_saw_outlasts_the_daemon_and_the_agent(agent, daemon):
    succeed("install", agent.name)
    small = agent.shell("./check 1 0")
    script = [*chapters(agent, 0, 7), lambda _: daemon.restart() and small, lambda _: daemon.kill() or small]
    first = agent.run(script, prompt=TASK, window=WINDOW)
    second = agent.run([lambda _: daemon.start() and small], "--continue", prompt="Go on.", window=WINDOW)

    finished(first, len(script))
    finished(second, 1)
    assert not first.refused and not second.refused
    assert 0 < edits_of([*first.requests, *second.requests]) == len(cuts(daemon))
    assert ctxd("purge", "--yes").returncode == 0 and not list((daemon.store / "edits").iterdir())


@for_each(SmallOpencode)
def test_notices_and_shortened_errors_outlast_the_daemon_and_the_agent(agent, start_daemon):
    daemon = start_daemon(NO_CUTS + "[tiers]\nl1_bytes = 2000")  # or an error of this size would stay whole
    succeed("install", agent.name)
    missing = agent.mcp("list_directory", agent.project.joinpath(*["nowhere" * 12] * 40))
    first = agent.run([missing, agent.shell("./check 1 0", tokens=int(WINDOW * 0.77))])
    daemon.kill()
    second = agent.run([], "--continue", prompt="Go on.")

    assert is_summary(finished(first, 2)[0]) and WARNING.search(first.requests[-1].text)
    assert second.requests and not edits_of([*first.requests, *second.requests])


@current_agents
def test_with_cuts_turned_off_the_agent_compacts_and_the_brief_follows(agent, start_daemon):
    start_daemon(NO_CUTS)
    succeed("install", agent.name)
    script = [*chapters(agent, 0, 2), agent.shell("./check 1 0", tokens=WINDOW - 2000), agent.shell("./check 2 0")]
    run = agent.run(script, prompt=TASK)

    assert run.code == 0 and FACT in run.requests[2].text
    assert MODEL_SUMMARY in run.requests[-1].text and TASK in run.requests[-1].text.partition(BRIEF)[2]


@current_agents
def test_with_the_daemon_gone_for_good_the_agent_compacts_what_the_model_last_saw(agent, daemon):
    succeed("install", agent.name)
    script = [*chapters(agent, 0, 8), lambda _: daemon.kill() or agent.shell("./check 1 0"), *chapters(agent, 8, 16)]
    run = agent.run(script, prompt=TASK, window=WINDOW)

    summarised = next(request.text for request in run.side_requests if "chapter7.md" in request.text)
    assert TASK in summarised and "Chapter 7, verse 9:" in summarised and "Chapter 1, verse 9:" not in summarised


@for_each(SmallOpencode)
def test_a_sub_agent_is_cut_too(agent, daemon):
    succeed("install", agent.name)
    script = [agent.delegate(TASK), *chapters(agent, 0, 9), Step(text="All read.")]
    run = agent.run(script, window=WINDOW)

    assert finished(run, len(script)) and "All read." in run.requests[-1].result.text
    assert cuts(daemon) and not run.refused and not run.summary_requests


@for_each(CurrentPi)
def test_at_the_keyboard_a_cut_is_one_line_and_a_typed_compact_is_the_users(agent, daemon):
    succeed("install", agent.name)
    with at_the_keyboard(agent, window=WINDOW) as terminal:
        terminal.model.script += [*chapters(agent, 0, 6), Step(text="All read.")]
        terminal.type(TASK)
        screen = terminal.wait_for("All read.")
        assert len(re.findall(r"ctxd: made room, from about [\d,]+ to [\d,]+ tokens", screen)) == len(cuts(daemon)) > 0
        assert "% full" not in screen and not terminal.model.side_requests

        terminal.model.script += [Step(text="Nothing more.")]
        terminal.type("Anything else?")
        terminal.wait_for("Nothing more.")
        terminal.type("/compact keep the plan")
        terminal.wait_for(BRIEF.removeprefix("# "))
        assert any("keep the plan" in request.text for request in terminal.model.side_requests)


@current_agents
def test_a_script_gets_its_results_whole(agent, daemon):
    succeed("install", agent.name)
    for number in range(600):
        write(agent.project / "many" / f"{number:04}-{'x' * 60}.txt", "")
    (result,) = finished(agent.run_script(agent.project / "many"), 1)

    assert int(result.text.split()[-1]) > 600 * 70, result.text
    assert not any("x" * 60 in file.read_text() for file in (daemon.store / "originals").glob("*"))
