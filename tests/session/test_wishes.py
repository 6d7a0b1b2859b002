import pytest

from ctxd.agents import TITLES
from ctxd.session.wishes import Wish, wish_in


@pytest.mark.parametrize(
    "prompt",
    [
        "continue",
        " Continue.\n",
        "ok, please continue",
        "Carry on where you left off",
        "go on",
        "continue the task",
        "continue session",
        "resume last session",
        "continue session where we stopped",
        "continue with the tests",
        "continue from step 3",
        "continue with the Codex integration",
        "continue from commit 3fa9c2e",
        "Keep going, and skip the docs",
        "resume from the handoff",
    ],
)
def test_words_that_ask_for_the_last_session(prompt):
    wish = wish_in(prompt, TITLES)
    assert wish == Wish() or (wish.otherwise, wish.program) == ("latest", None)


@pytest.mark.parametrize(
    ("prompt", "wish"),
    [
        ("continue 3fa9c2", Wish("3fa9c2")),
        ("Continue session 3fa9c2.", Wish("3fa9c2")),
        ("continue the session 3fa9c2 and add tests", Wish("3fa9c2")),
        ("continue from `019a7b3c-11d2`", Wish("019a7b3c-11d2")),
        ("resume ses_4f2aXk9Q please", Wish("ses_4f2aXk9Q")),
        ("continue fix-tests", Wish("fix-tests")),
        ("carry on with session alpha", Wish("alpha")),
        ("continue from codex", Wish(program="codex")),
        ("continue Codex", Wish(program="codex")),
        ("continue from Claude Code, but skip the docs", Wish(program="claude")),
        ("continue the last gemini session", Wish(program="gemini")),
        ("continue the session from opencode", Wish(program="opencode")),
        ("pick up where pi left off", Wish(program="pi")),
        ("continue with Codex's work", Wish(program="codex")),
        ("continue codex session 3fa9c2", Wish("3fa9c2", "codex")),
    ],
)
def test_words_that_name_a_session_or_an_agent(prompt, wish):
    assert wish_in(prompt, TITLES) == wish


@pytest.mark.parametrize(
    "prompt",
    [
        "Continue button is broken",
        "resume.pdf needs a new font",
        "Resume session handling is broken",
        "Fix the loop so that it can continue",
        "continue refactoring",
        "continued",
        "",
    ],
)
def test_words_that_start_a_new_task(prompt):
    wish = wish_in(prompt, TITLES)
    assert wish is None or wish.otherwise == "nothing"
