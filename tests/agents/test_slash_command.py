"""`/ctxd` in real agents. It answers the person, and the model is neither asked nor told."""

import json

import pytest

from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.plugin_profiles import CurrentPi
from tests.agents.profiles import Claude, Codex, Gemini, Opencode, Pi, write
from tests.agents.sandbox import PROGRAMS, run_isolated
from tests.agents.terminal import at_the_keyboard
from tests.agents.test_at_the_keyboard import converse
from tests.harness import CTXD, ctxd, eventually

TASK = "Fix the rounding of refunds."
FINDING = "The cause is the cache; the disk is ruled out."
SEARCH = "/ctxd search --cause cache disk ruled !`>ran` $(>ran)"


def hook(agent, folder, event, session="mine", **fields):
    payload = {"hook_event_name": event, "session_id": session, "cwd": str(folder), **fields}
    done = ctxd("hook", agent, input=json.dumps(payload).encode())
    assert done.returncode == 0
    return json.loads(done.stdout or "{}")


def typed(folder, line, **fields):
    return hook("codex", folder, "UserPromptSubmit", prompt=line, **fields).get("reason")


def earlier_session(folder, task=TASK):
    typed(folder, task, session="earlier")
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": "built"}
    hook("codex", folder, "PostToolUse", "earlier", **call)
    hook("codex", folder, "Stop", "earlier", last_assistant_message=FINDING)
    eventually(lambda: ctxd("search", "disk", cwd=folder).returncode == 0)


def test_it_shows_the_session_and_its_project_with_the_daemon_up_or_down(home, daemon):
    for name in ("project", "other"):
        (home / name).mkdir()
    project = home / "project"
    earlier_session(project, f"{TASK} \x1b[2J")
    assert "nothing is stored" in typed(project, "/ctxd")
    hook("codex", project, "UserPromptSubmit", prompt="Why is part 7 corrupt?", model="gpt-5.5")

    shown = typed(project, "/ctxd", tokens=50_000)
    assert "% full, 50,000 of" in shown and "0 cuts" in shown and '"continue ID"' in shown
    assert TASK in shown and "\x1b" not in shown and "part 7" not in shown
    transcript = home / shown.partition("Transcript: ")[2].partition("\n")[0]
    assert "/ctxd" not in eventually(lambda: transcript.exists() and transcript.read_text())
    assert TASK in (listed := typed(project, "/ctxd sessions refunds")) and "part 7" not in listed
    assert TASK not in typed(home / "other", "/ctxd sessions --all")
    assert "Use /ctxd" in typed(project, "/ctxd purge") and "could not be run" in typed(home / "gone", "/ctxd")
    assert typed(project, "/ctxd/cli has a bug") is None and typed(project, "/ctxd", agent_id="helper") is None

    daemon.kill()
    assert FINDING in typed(project, SEARCH) and not (project / "ran").exists()
    assert "No daemon answers" in typed(project, "/ctxd")


def test_gemini_keeps_a_command_of_the_users_own(home):
    file = home / ".gemini/commands/ctxd.toml"
    succeed("install", "gemini")
    assert file.exists()
    succeed("uninstall", "gemini")
    assert not file.parent.exists()
    write(file, own := 'prompt = "Mine."\n')
    for command in ("install", "uninstall"):
        succeed(command, "gemini")
        assert [each.read_text() for each in file.parent.iterdir()] == [own]


@pytest.mark.agent
@pytest.mark.parametrize("profile", [Claude, Opencode, CurrentPi, Codex, Gemini])
def test_it_answers_on_the_screen_and_not_to_the_model(home, daemon, profile):
    agent = profile(home)
    succeed("install", agent.name)
    earlier_session(agent.project)
    # Codex has no commands but its own. In opencode and Gemini CLI, Enter would first complete the name.
    before, after = " " * (profile is Codex), " " * (profile in (Opencode, Gemini))
    with at_the_keyboard(agent) as terminal:
        converse(terminal, "Look at part 7.")
        terminal.type(f"{before}/ctxd{after}")
        screen = terminal.wait_for("Also: /ctxd")
        assert "% full, 12,0" in screen and "Transcript: " in screen and TASK in screen
        terminal.wait_until_idle()
        terminal.type(before + SEARCH)
        terminal.wait_for("ruled out")
        terminal.wait_until_idle()
        converse(terminal, "Thanks.")
        _, last = terminal.model.requests
    assert not any(text in last.text for text in (TASK, FINDING, "Transcript: "))
    assert not (agent.project / "ran").exists()


@pytest.mark.agent
@pytest.mark.parametrize("profile", [Claude, Opencode, Pi])
def test_wrap_brings_it_with_no_install(home, daemon, profile):
    agent = profile(home)
    earlier_session(agent.project)
    program, *arguments = (
        agent.command("sessions", "--command", "ctxd") if profile is Opencode else agent.command("/ctxd")
    )
    run = run_isolated(home, [CTXD, "wrap", PROGRAMS / program, *arguments], agent.environment, [])
    assert TASK in run.output and not run.requests


@pytest.mark.agent
@pytest.mark.parametrize(
    ("profile", "file"),
    [
        (Claude, ".claude/commands/ctxd.md"),
        (Opencode, ".config/opencode/commands/ctxd.md"),
        (Pi, ".pi/agent/prompts/ctxd.md"),
    ],
)
def test_a_command_of_the_users_own_wins(home, daemon, profile, file):
    agent = profile(home)
    write(home / file, "Say my own thing.")
    succeed("install", agent.name)
    run = (
        agent.run([Step()], "--command", "ctxd", prompt="now")
        if profile is Opencode
        else agent.run([Step()], prompt="/ctxd")
    )
    assert "Say my own thing." in run.requests[0].text
