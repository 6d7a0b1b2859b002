"""Overflows that only the size of the prompt gives away, and a signal that nobody received."""

import pytest

from ctxd.events import Sent
from tests.session.driver import Driver
from tests.streams.captures import read


@pytest.mark.parametrize(
    "failure",
    [
        {"message": "", "status": 400},
        {"message": "400 status code (no body)"},
        {"message": "Error code: 413", "code": "APIStatusError"},
        {"message": "Bad Request", "code": "invalid_request_error", "status": 400},
    ],
)
def test_a_refusal_with_no_reason_is_an_overflow_only_when_the_window_is_nearly_full(failure):
    agent = Driver(window=1000)
    agent.usage(500)
    assert agent.failure(**failure) is None
    agent.usage(940)
    assert [agent.failure(**failure) for _ in range(2)] == ["handoff", "stop"]


@pytest.mark.parametrize(
    "failure",
    [
        {"message": "", "status": 500},
        {"message": "429 status code (no body)"},
        {"message": "tools.0.name: invalid", "status": 400},
        {"message": "Bad Request"},
    ],
)
def test_another_failure_at_a_nearly_full_window_is_not(failure):
    agent = Driver(window=1000)
    agent.usage(940)
    assert agent.failure(**failure) is None


def test_a_prompt_that_the_server_cut_to_fit_is_an_overflow():
    request = {"model": "m", "options": {"num_ctx": 32768}, "messages": [{"role": "user", "content": "word " * 37000}]}
    reply = {"model": "m", "done": True, "done_reason": "stop", "prompt_eval_count": 16386, "eval_count": 9}
    agent = Driver()
    assert list(filter(None, map(agent.see, read(request, reply)))) == ["handoff"]
    assert (agent.signal.reason, agent.signal.estimated) == ("overflow", True)
    assert agent.signal.percent > 100
    assert agent.usage(9000) is None


@pytest.mark.parametrize(("chars", "counted"), [(100_000, 2000), (160_000, 24_000)])
def test_a_prompt_that_may_have_fitted_is_believed(chars, counted):
    agent = Driver(window=32768)
    agent.see(Sent(spoken_chars=chars))
    assert agent.usage(counted) is None


@pytest.mark.parametrize(("replacement", "expected"), [(None, "handoff"), ("short", None)])
def test_a_result_counts_as_it_was_sent(replacement, expected):
    agent = Driver(window=32768)
    agent.see(Sent(spoken_chars=100))
    agent.result("x" * 185_000, replacement)
    assert agent.usage(16386) == expected


@pytest.mark.parametrize(("tokens", "kind"), [(800, "warn"), (960, "handoff")])
def test_a_threshold_that_nobody_heard_of_fires_again(tokens, kind):
    agent = Driver(window=1000)
    assert agent.usage(tokens) == kind
    agent.session.meter.take_back_signal(agent.signal)
    assert [agent.usage(tokens + 1), agent.usage(tokens + 2)] == [kind, None]
    assert len(agent.session.record.signals) == agent.commons.counts[f"signals_{kind}"] == 1
