import pytest

from ctxd.session.handoff import asks_to_carry_on


@pytest.mark.parametrize(
    "prompt",
    [
        "continue",
        " Continue.\n",
        "ok, please continue",
        "Carry on where you left off",
        "go on",
        "continue the task",
        "continue with the tests",
        "Keep going, and skip the docs",
        "resume from the handoff",
    ],
)
def test_words_that_ask_for_the_brief(prompt):
    assert asks_to_carry_on(prompt)


@pytest.mark.parametrize(
    "prompt",
    [
        "Continue button is broken",
        "resume.pdf needs a new font",
        "Fix the loop so that it can continue",
        "continued",
        "",
    ],
)
def test_words_that_start_a_new_task(prompt):
    assert not asks_to_carry_on(prompt)
