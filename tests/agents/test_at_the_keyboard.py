"""What a person sees on the screen of a real agent."""

import re

import pytest

from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.profiles import Claude, Codex, write
from tests.agents.terminal import at_the_keyboard
from tests.agents.test_making_room import BRIEF, TASK, reads

pytestmark = pytest.mark.agent


def converse(terminal, line, *steps):
    """The screen once the model has taken these steps and answered."""
    answer = f"Answer {len(terminal.model.requests)}."
    terminal.model.script += [*steps, Step(text=answer)]
    terminal.type(line)
    terminal.wait_for(answer)
    terminal.wait_until_idle()
    return terminal.screen


def reach_a_usage_limit(terminal):
    retries = 6
    terminal.model.script += [Step(status=400, text="You have reached your specified API usage limits.")] * retries
    terminal.type("And the docs.")
    terminal.wait_for("run `ctxd continue AGENT` here")
    terminal.wait_until_idle()
    terminal.model.script.clear()


def clear(terminal):
    terminal.type("/clear")
    terminal.wait_until_gone("Answer ")


def test_claude_shows_a_cut_carries_on_after_clear_and_says_when_the_daemon_is_down(home, start_daemon):
    claude, daemon = Claude(home), start_daemon("[history]\nmax_tokens = 80000")
    succeed("install", "claude")
    with at_the_keyboard(claude, window=90_000) as terminal:
        screen = converse(terminal, TASK, *reads(claude, 5, 9000))
        assert len(re.findall(r"ctxd: made room, from about [\d,]+ to [\d,]+ tokens", screen)) == 1
        assert "% full" not in screen and not terminal.model.refused

        clear(terminal)
        assert "ctxd: carrying on" in converse(terminal, "continue")
        assert TASK in terminal.model.requests[-1].text.partition(BRIEF)[2]

        reach_a_usage_limit(terminal)

        clear(terminal)
        daemon.kill()
        screen = converse(terminal, "Write a poem.")
        assert TASK not in terminal.model.requests[-1].text
        assert "ctxd: no daemon answers" in screen and "See `ctxd doctor`." in screen and "ctxd: ctxd" not in screen


def test_codex_explains_a_shortened_output_carries_on_after_clear_and_says_when_the_daemon_is_down(home, daemon):
    codex = Codex(home)
    succeed("install", "codex")
    write(
        codex.project / "check", "for n in $(seq 400); do echo step $n of the long build is fine so far; done; exit 3"
    )
    with at_the_keyboard(codex) as terminal:
        assert "ctxd shortened this output" in converse(terminal, TASK, codex.shell("sh check"))

        clear(terminal)
        assert "ctxd: carrying on" in converse(terminal, "continue")
        assert TASK in terminal.model.requests[-1].text.partition(BRIEF)[2]

        daemon.kill()
        assert "ctxd: no daemon answers" in converse(terminal, "Write a poem.")
