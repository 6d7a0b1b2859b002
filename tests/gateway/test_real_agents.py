"""Real agents under `ctxd wrap`, in a network namespace, against a scripted model that enforces its window."""

import itertools
import json
import re

import pytest

from tests.agents.installs import forget_agent_homes, succeed
from tests.agents.model import Step
from tests.agents.profiles import Claude, Codex, Gemini, Opencode, Pi, write
from tests.agents.rules import piece
from tests.agents.sandbox import PROGRAMS, URL, run_isolated
from tests.harness import CTXD, ctxd
from tests.samples import NEEDLE, link_in, log_of

pytestmark = pytest.mark.agent

TASK = "Review each module, and never touch the file called secrets."
WINDOW = 48_000
MODULES = 24


class CodexCodeMode(Codex):
    """Codex as it comes: its default model, which calls tools from JavaScript, and its built-in provider."""

    environment = {"CODEX_API_KEY": "dummy"}  # noqa: RUF012

    def configure(self):
        settings = f'openai_base_url = "{URL}/v1"\napproval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
        write(self.home / ".codex/config.toml", settings)

    def shell(self, command, **step):
        return Step("exec", f"text((await tools.exec_command({{cmd: {json.dumps(command)}}})).output)", **step)


@pytest.fixture(autouse=True)
def scratch_agents_only(monkeypatch):
    forget_agent_homes(monkeypatch)


def run_wrapped(agent, script, *options, prompt=TASK, window=WINDOW):
    program, *arguments = agent.command(prompt, *options)
    command = [CTXD, "wrap", PROGRAMS / program, *arguments]
    run = run_isolated(agent.home, command, agent.environment, script, window=window)
    assert run.code == 0, run.output[-4000:]
    return run


def reading(agent, numbers):
    """Steps that read one module each, of a seventh of the window."""
    for number in numbers:
        lines = (f"def rule_{number}_{n}(order):\n    return order.total * {n} + {number}\n" for n in range(350))
        write(agent.project / f"module_{number}.py", "".join(lines))
        yield agent.read(agent.project / f"module_{number}.py")


def failing_check(agent):
    write(agent.project / "check.log", log_of(400))
    write(agent.project / "check", "#!/bin/sh\ncat check.log\n")
    (agent.project / "check").chmod(0o755)
    return agent.shell("./check all")


def breaks_in(requests):
    """How many requests do not extend the one before."""
    prompts = [b"".join(request.api.prompt(request.body)[1:]) for request in requests]
    return sum(not later.startswith(earlier) for earlier, later in itertools.pairwise(prompts))


def sessions():
    return json.loads(ctxd("report", "--json").stdout)["sessions"]


@pytest.mark.parametrize("profile", [Codex, CodexCodeMode, Gemini])
def test_a_run_of_three_windows_ends_with_no_overflow_and_no_summary(home, profile):
    write(home / ".config/ctxd/config.toml", f'[models."*"]\nwindow = {WINDOW}\n')
    agent = profile(home)
    run = run_wrapped(agent, [failing_check(agent), *reading(agent, range(MODULES))])
    assert len(run.requests) == MODULES + 2 and not run.refused and not run.summary_requests
    assert sum(len(piece(request.history[-1])) for request in run.requests) / 3 > 3 * WINDOW
    assert NEEDLE in run.requests[1].result.text and log_of(400) in link_in(run.requests[1].result.text).read_text()
    for number, request in enumerate(run.requests[2:]):
        assert TASK in request.text and f"rule_{number}_349" in request.result.text
    [session] = sessions()
    assert 3 <= breaks_in(run.requests) == session["cuts"] <= MODULES / 2


def test_a_resumed_codex_gets_the_same_cut_from_a_new_gateway_which_learnt_the_window_from_one_overflow(home):
    agent = Codex(home)
    first = run_wrapped(agent, reading(agent, range(8)))
    assert len(first.refused) == 1 and len(first.requests) == 9 and not first.summary_requests
    second = run_wrapped(agent, [], "resume", "--last", prompt="Go on.")
    assert not second.refused and breaks_in([first.requests[-1], *second.requests]) == 0


def test_gemini_with_only_a_key_in_its_environment_needs_no_setting(home):
    agent = Gemini(home)
    write(home / ".gemini/settings.json", {"privacy": {"usageStatisticsEnabled": False}})
    assert len(run_wrapped(agent, []).requests) == 1
    assert "auth" not in (home / ".gemini/settings.json").read_text()
    [session] = json.loads(ctxd("status", "--json").stdout)["sessions"]
    assert session["window"] == agent.window and session["limit"] <= agent.window / 2
    assert session["program"] == "gemini"


@pytest.mark.parametrize("profile", [Codex, CodexCodeMode])
def test_codex_shows_the_secret_to_no_user_model_or_upstream_and_works_in_the_folder_given(home, profile):
    agent = profile(home)
    agent.environment = agent.environment | {"OPENAI_PROJECT": "proj_mine"}
    (home / "other").mkdir()
    look = agent.shell("tr '\\0' '\\n' </proc/$PPID/cmdline; env | grep -e OPENAI_PROJECT -e CTXD_GATEWAY")
    run = run_wrapped(agent, [look], "-C", home / "other", "--skip-git-repo-check")

    seen, headers = run.requests[-1].result.text, run.requests[-1].headers
    assert "base_url=" in seen and "OPENAI_PROJECT=proj_mine" in seen and not re.search("[0-9a-f]{32}", seen)
    assert headers["openai-project"] == ("proj_mine" if profile is CodexCodeMode else None)
    assert not [name for name in headers if name.lower().startswith("x-ctxd")]
    assert TASK in ctxd("handoff", cwd=home / "other").stdout.decode()


@pytest.mark.parametrize("profile", [Claude, Opencode, Pi])
def test_an_overflow_is_cut_and_retried_without_the_agent_seeing_it(home, profile):
    agent = profile(home)
    if profile is Claude:  # there, the address beats the environment's
        write(home / ".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": URL}})
    run = run_wrapped(agent, reading(agent, range(10)))
    assert [bool(re.match("prompt is too long", request.refusal)) for request in run.refused] == [True]
    assert len(run.requests) == 11 and not run.summary_requests and TASK in run.requests[-1].text
    [session] = sessions()
    assert breaks_in(run.requests) == session["cuts"]


@pytest.mark.parametrize("profile", [Claude, Codex, CodexCodeMode, Gemini, Opencode, Pi])
def test_with_hooks_installed_too_a_result_is_shortened_and_counted_once(home, daemon, profile):
    agent = profile(home)
    succeed("install", agent.name)
    run = run_wrapped(agent, [failing_check(agent), Step(text="Done.")])
    shown = run.requests[1].result.text
    assert NEEDLE in shown and log_of(400) in link_in(shown).read_text() + "\n"
    [session] = json.loads(ctxd("status", "--json").stdout)["sessions"]
    assert session["savings"]["outputs"] == 1 and len(daemon.logged("tiered")) == 1
