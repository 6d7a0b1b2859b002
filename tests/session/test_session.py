"""Thresholds, windows, overflows and the retry decision."""

import pytest

from ctxd.events import Compacted, ModelSeen, ToolCall, ToolResult
from ctxd.session.calls import MAX_ARGUMENT_CHARS, MAX_ARGUMENT_VALUES
from tests.session.driver import Driver


@pytest.mark.parametrize(
    ("seen", "warn", "handoff"),
    [
        ({"window": 128000}, 96000, 121600),
        ({"model": "gpt-4o"}, 96000, 121600),
        ({"model": "claude-sonnet-4-6"}, 750000, 950000),
        ({"model": "claude-opus-4-7"}, 750000, 950000),
    ],
)
def test_each_threshold_fires_once_at_its_token(seen, warn, handoff):
    agent = Driver(**seen)
    fired = [agent.usage(tokens) for tokens in (warn - 1, warn, warn + 1, handoff - 1, handoff, handoff + 1)]
    assert fired == [None, "warn", None, None, "handoff", None]
    assert (agent.signal.used, agent.signal.percent) == (handoff, 95)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([990], ["handoff"]),
        ([400, 400, 400], []),
        ([760, 740, 760], ["warn"]),
        ([760, 0, 760], ["warn"]),
        ([760, 300, 760], ["warn", "warn"]),
        ([760, Compacted(), 760], ["warn", "warn"]),
        ([760, Compacted(id="a"), 760, Compacted(id="a"), 760], ["warn", "warn"]),
        ([960, 800, 960], ["handoff", "handoff"]),
    ],
)
def test_only_a_compaction_or_a_clear_fall_rearms(steps, expected):
    agent = Driver(window=1000)
    fired = [agent.usage(step) if isinstance(step, int) else agent.see(step) for step in steps]
    assert list(filter(None, fired)) == expected


def test_output_sent_since_the_last_call_is_added_as_an_estimate():
    agent = Driver(window=100000)
    assert agent.result("x" * 300000) is None
    agent.usage(70000)
    assert agent.result("x" * 300000, replacement="short") is None
    assert agent.result("x" * 26000) == "warn"
    assert agent.signal.estimated and 80000 <= agent.signal.used < 80010


def test_a_result_bound_for_a_program_fills_no_window():
    agent = Driver(window=100000)
    agent.usage(70000)
    assert agent.result("x" * 300000, keep="bound for a program") is None
    assert agent.result("x" * 26000, keep="not replaceable") == "warn"
    assert agent.session.record.savings.outputs == 0


def test_a_sub_agent_is_measured_apart_against_its_own_model():
    main = Driver(model="claude-sonnet-4-6", window=500000)
    twin, scout = Driver(beside=main, agent="twin"), Driver(beside=main, agent="scout", model="gpt-4o")
    assert [agent.usage(100000) for agent in (main, twin, scout)] == [None, None, "warn"]
    assert (scout.signal.agent, scout.signal.window, twin.session.room.window.tokens) == ("scout", 128000, 500000)


def test_the_window_comes_from_the_first_source_that_has_one():
    first = Driver(
        "[budget]\ndefault_window = 7000\n[models.'my-*']\nwindow = 5000\nwarn = 0.5", model="MY-x", window=9000
    )
    lowered = Driver(beside=first, model="claude-opus-4-7", window=900000)
    lowered.failure()
    others = [Driver(beside=first, model=model) for model in ("claude-opus-4-7", "gpt-4o", "unheard-of")]
    windows = [
        (agent.session.room.window.tokens, agent.session.room.window.source) for agent in (first, lowered, *others)
    ]
    assert windows == [(5000, "config"), (200000, "learnt"), (200000, "learnt"), (128000, "table"), (7000, "default")]
    assert first.usage(2500) == "warn"


def test_a_learnt_limit_goes_when_a_larger_prompt_succeeds():
    agent = Driver(model="claude-opus-4-7")
    agent.failure()
    assert agent.usage(300000) is None
    assert (agent.session.room.window.tokens, agent.session.room.window.source) == (1000000, "table")


def test_an_overflow_gets_one_retry_and_only_a_successful_call_earns_another():
    agent = Driver()
    assert agent.failure("Rate limit reached: 30000 tokens per min (TPM)", status=429) is None
    assert (agent.failure(), agent.signal.retry) == ("handoff", True)
    agent.see(Compacted())
    agent.usage(100, ending="running")
    assert (agent.failure(), agent.signal.retry) == ("stop", False)
    agent.usage(0)
    assert agent.failure() == "handoff"


def test_after_a_stop_another_request_gets_a_retry_but_the_same_one_does_not():
    agent = Driver()
    agent.prompt("Read it all.")
    assert [agent.failure(), agent.failure()] == ["handoff", "stop"]
    agent.prompt("Read it all.")
    assert agent.failure() == "stop"
    agent.prompt("Read less.")
    assert agent.failure() == "handoff"


@pytest.mark.parametrize(("retries", "expected"), [(0, ["stop"] * 3), (2, ["handoff", "handoff", "stop"])])
def test_the_number_of_retries_is_a_setting(retries, expected):
    agent = Driver(f"[budget]\nmax_retries = {retries}")
    assert [agent.failure() for _ in expected] == expected


def test_a_stop_for_length_is_an_overflow_only_at_the_window():
    agent = Driver(window=512)
    assert agent.usage(50, 100, ending="length") is None
    assert (agent.usage(412, 100, ending="length"), agent.signal.reason) == ("handoff", "overflow")


@pytest.mark.parametrize(("may_repeat", "expected"), [(False, []), (True, ["warn"])])
def test_usage_of_the_same_size_is_a_new_call_unless_its_source_repeats_itself(may_repeat, expected):
    agent, fired = Driver(window=100000), []
    for _ in range(5):
        fired += [agent.usage(70000, may_repeat=may_repeat), agent.result("x" * 8000)]
    assert list(filter(None, fired)) == expected


def test_a_stated_window_is_back_after_a_call_to_another_model():
    agent = Driver(model="mine", window=1000)
    assert agent.usage(900, model="gpt-4o") is None
    assert agent.usage(760, model="mine") == "warn"


def test_a_switch_to_another_window_rearms():
    agent = Driver()
    assert agent.usage(800000, model="claude-sonnet-4-6") == "warn"
    assert agent.usage(800000, model="claude-opus-4-7") is None
    assert agent.usage(100000, model="gpt-4o") == "warn"


def test_a_new_window_for_the_same_model_does_not_rearm():
    agent = Driver(window=200000)
    assert agent.usage(160000) == "warn"
    agent.see(ModelSeen(window=199000))
    assert agent.usage(160000) is None


def test_outputs_that_share_an_id_a_size_and_a_start_are_counted_apart():
    agent = Driver(window=100000)
    agent.usage(70000)
    assert [agent.result("x" * 8000 + end, id="1") for end in "aab"] == [None, None, "warn"]


def test_a_result_takes_what_it_lacks_from_its_call_within_limits():
    agent = Driver()
    arguments = {"pattern": "retry", "content": "x" * 10**6, "rows": [[1]] * 10**4}
    agent.see(ToolCall(id="1", tool="grep", path="src", input=arguments))
    result = agent.session.joined(ToolResult(text="", id="1", path="lib"))
    assert (result.tool, result.path, result.input["pattern"]) == ("grep", "lib", "retry")
    assert len(result.input["content"]) == MAX_ARGUMENT_CHARS and len(result.input["rows"]) < MAX_ARGUMENT_VALUES
