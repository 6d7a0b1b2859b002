"""`ctxd continue`, with each real agent."""

import re

import pytest

from tests.agents.installs import succeed
from tests.agents.profiles import Claude, Codex, Gemini, Opencode, Pi
from tests.agents.sandbox import PROGRAMS, run_isolated
from tests.cli.test_sessions import CART, Agents, listed
from tests.harness import CTXD, eventually

pytestmark = pytest.mark.agent

TASK, CAUSE = "Mend the cart; $(touch pwned) is no command.", "The cause is double rounding."


def move_to(agent, daemon, script, *arguments):
    Agents(daemon, agent.project).ask("codex" if agent.name == "claude" else "claude", CART, TASK, answer=CAUSE)
    command = [CTXD, "continue", PROGRAMS / agent.name, "--", *arguments]
    run = run_isolated(agent.home, command, agent.environment, script)
    assert run.code == 0 and "'s session 3fa9c2e1 (" in run.output, run.output
    assert TASK in run.requests[-1].text and CAUSE in run.requests[-1].text and not (agent.project / "pwned").exists()
    eventually(lambda: not list((agent.home / "tmp").glob("ctxd-continue-*")))
    return run


@pytest.mark.parametrize(
    ("profile", "arguments"),
    [
        (Claude, ["-p", "--model", "claude-sonnet-4-5"]),
        (Gemini, ["-m", "gemini-2.5-pro"]),
        (Opencode, ["run"]),
        (Pi, ["--provider", "mock", "--model", "m1", "-p"]),
    ],
)
def test_an_agent_without_ctxd_has_the_brief_in_its_first_request(home, daemon, profile, arguments):
    assert len(move_to(profile(home), daemon, [], *arguments).requests) == 1


def test_codex_without_ctxd_can_read_the_brief_from_its_sandbox(home, daemon):
    codex = Codex(home)
    move_to(
        codex,
        daemon,
        [lambda request: codex.read(re.search(r"/\S+/brief\.md", request.text)[0])],
        "exec",
        "-s",
        "read-only",
    )


def test_an_agent_with_ctxd_takes_the_session_over(home, daemon):
    codex = Codex(home)
    succeed("install", "codex")
    (request,) = move_to(codex, daemon, [], "exec").requests
    assert request.text.count(TASK) == 1
    heir, _ = listed(codex.project)
    assert (heir["agent"], heir["continues"], heir["request"]) == ("codex", CART, TASK)
