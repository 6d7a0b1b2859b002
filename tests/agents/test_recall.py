"""A real agent's model is reminded of what has left its window, when the user asks about it."""

import pytest

from tests.agents.installs import succeed
from tests.agents.model import Step
from tests.agents.plugin_profiles import WINDOW, CurrentPi
from tests.agents.profiles import Claude
from tests.agents.terminal import at_the_keyboard
from tests.agents.test_at_the_keyboard import converse
from tests.agents.test_making_room import FACT, TASK, reads
from tests.agents.test_plugin_cuts import FACT as VERSE
from tests.agents.test_plugin_cuts import chapters, edits_of
from tests.cuts.test_recall import RECALLED
from tests.harness import ctxd

pytestmark = pytest.mark.agent


def test_claude_gets_it_with_the_prompt_once(home, start_daemon):
    claude = Claude(home)
    start_daemon("[history]\nmax_tokens = 70000")
    succeed("install", "claude")
    with at_the_keyboard(claude, window=90_000) as terminal:
        converse(terminal, TASK, *reads(claude, 7, 9000))
        converse(terminal, "What was the gate code?")
        converse(terminal, "Which code opens the gate?")
        requests = terminal.model.requests[-3:]
        assert [each.text.count(FACT) for each in requests] == [0, 1, 1] and not edits_of(requests)
        assert not terminal.model.refused
    run = claude.run([Step()], "--continue", "--fork-session", prompt="Thanks.")
    assert run.requests[-1].text.count(RECALLED) == 1
    assert b"recalled from earlier" not in ctxd("search", "recalled outdated quotations", cwd=claude.project).stdout


def test_a_plugin_repeats_it_after_the_agent_restarts(home, daemon):
    pi = CurrentPi(home)
    succeed("install", "pi")
    runs = [pi.run([*chapters(pi, 0, 12)], prompt=TASK, window=WINDOW)]
    runs += [
        pi.run([], "--continue", prompt=prompt, window=WINDOW)
        for prompt in ("What does the vault open with?", "Thanks.")
    ]
    requests = [run.requests[-1] for run in runs]
    assert [each.text.count(VERSE) for each in requests] == [0, 1, 1] and not edits_of(requests[1:])
    assert not any(run.refused for run in runs)
