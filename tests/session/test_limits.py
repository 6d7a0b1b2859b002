"""The size that a session works within: stated by its agent, or learnt when the agent compacts first."""

import pytest

from ctxd.apis import MESSAGES
from ctxd.budget.limit import LESSON_LASTS_S, Limit
from ctxd.budget.load import Load
from ctxd.events import AgentLimit, Compacted, Compacting, Event, ModelSeen
from ctxd.history import History
from tests.session.driver import Driver

MODEL = {"model": "m", "window": 1_000_000}
STATED = AgentLimit("agent", 400_000)
HISTORY = History(shape=MESSAGES, messages=[])


def text_of(size):
    return Load(size, size, 0, 1, [])


def goal_after(agent, *calls):
    """For one more request, no larger than the last. A token is three bytes."""
    for tokens in calls:
        agent.session.meter.see_history(HISTORY, text_of(3 * tokens), is_just_cut=False, is_cold=False)
        agent.usage(tokens)
    return agent.session.meter.see_history(HISTORY, text_of(3 * calls[-1]), is_just_cut=False, is_cold=False)


@pytest.mark.parametrize(
    ("config", "stated", "limit"),
    [
        ("", STATED, Limit(400_000, "agent")),
        ("", AgentLimit("agent", None), Limit(1_000_000, "window")),
        ("[history]\nmax_tokens = 150000", STATED, Limit(150_000, "config")),
        ("[models.m]\nwindow = 200000", STATED, Limit(200_000, "window")),
    ],
)
def test_the_least_size_is_in_force(config, stated, limit):
    assert Driver(config, limit=stated, **MODEL).session.room.limit == limit


def test_passing_the_agents_limit_calls_for_a_cut_and_is_no_overflow():
    agent = Driver(limit=STATED, **MODEL)
    goal = goal_after(agent, 500_000)
    assert (goal.reason, goal.window, agent.signal) == ("threshold", 400_000, None)
    assert goal.limit > goal.size and agent.session.room.window.tokens == 1_000_000


def test_a_cut_comes_while_another_step_like_the_last_still_fits():
    assert not goal_after(Driver(limit=STATED, **MODEL), 320_000, 340_000)
    assert goal_after(Driver(limit=STATED, **MODEL), 270_000, 340_000)


def test_a_sub_agent_has_its_parents_limit_and_another_model_has_none():
    main = Driver(limit=STATED, **MODEL)
    assert Driver(beside=main, agent="a", **MODEL).session.room.limit == Limit(400_000, "agent")
    main.see(ModelSeen(model="other", window=900_000))
    assert main.session.room.limit == Limit(900_000, "window")


@pytest.mark.parametrize(("floats", "tokens"), [(True, 400_000), (False, 450_000)])
def test_a_limit_is_not_raised_by_ctxds_own_cut(floats, tokens):
    agent = Driver(limit=AgentLimit("agent", 400_000, floats), **MODEL)
    agent.session.meter.see_cut(goal_after(agent, 390_000), text_of(600_000), "anchor", has_notes=False, key="key")
    agent.see(ModelSeen(limit=AgentLimit("agent", 450_000, floats)))
    assert agent.session.room.limit.tokens == tokens


def test_a_compaction_teaches_that_agent_with_that_model_and_those_settings_for_a_while():
    first = Driver(limit=STATED, **MODEL)
    first.usage(100_000)
    first.see(Compacting(added_bytes=9000))

    def next_session(limit=STATED, model="m", at=2.0):
        later = Driver(beside=first, name="later", limit=limit, model=model, window=1_000_000).session
        later.wake(Event(), at)
        return later.room.limit

    assert next_session() == Limit(100_000, "learnt")
    assert next_session(model="other").source == next_session(at=2.0 + LESSON_LASTS_S).source == "agent"
    assert (
        next_session(AgentLimit("other", 400_000)).source == next_session(AgentLimit("agent", 9**6)).source == "agent"
    )


@pytest.mark.parametrize(
    ("tokens", "overflows", "event"),
    [
        (100_000, False, Compacted()),
        (100_000, True, Compacting()),
        (9000, False, Compacting()),
        (50_000, False, Compacting(added_bytes=400_000)),
        (350_000, False, Compacting(added_bytes=200_000)),
    ],
)
def test_a_compaction_that_has_another_cause_teaches_nothing(tokens, overflows, event):
    agent = Driver(limit=STATED, **MODEL)
    agent.usage(tokens)
    if overflows:
        agent.failure("Your input exceeds the context window of this model.")
    agent.see(event)
    assert agent.session.room.limit == Limit(400_000, "agent")
