"""Every reader of usage tells how the prompt cache was used, or that the provider did not say."""

import pytest

from ctxd.agents.codex.stream import usage_of as codex
from ctxd.agents.gemini.stream import usage_of as gemini_cli
from ctxd.agents.opencode.stream import usage_of as opencode
from ctxd.agents.pi.stream import usage_of as pi
from ctxd.events import Usage
from tests.streams.captures import read


def streamed(*frames):
    return read(*frames, only=Usage)[-1]


def anthropic(**usage):
    opening = {"type": "message_start", "message": {"usage": {"input_tokens": 10, **usage}}}
    closing = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}
    return streamed(opening, closing)


def chat(**usage):
    choices = [{"finish_reason": "stop"}]
    return streamed({"object": "chat.completion", "choices": choices, "usage": {"prompt_tokens": 100, **usage}})


def gemini(**usage):
    return streamed({"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 100, **usage}})


def responses(**details):
    usage = {"input_tokens": 100, "input_tokens_details": details}
    return streamed({"object": "response", "status": "completed", "usage": usage})


def bedrock(**usage):
    return streamed({"stopReason": "end_turn", "usage": {"inputTokens": 10, **usage}})


CLAUDE = {"cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
MIXED = {"ephemeral_5m_input_tokens": 10, "ephemeral_1h_input_tokens": 20}
BRIEF = {"ephemeral_5m_input_tokens": 30, "ephemeral_1h_input_tokens": 0}
OPENAI = {"cached_tokens": 60, "cache_write_tokens": 30}
BEDROCK = {"cacheReadInputTokens": 60, "cacheWriteInputTokens": 30}


@pytest.mark.parametrize(
    ("usage_of", "expected"),
    [
        (lambda: anthropic(**CLAUDE), (60, 30, None, 0)),
        (lambda: anthropic(**CLAUDE, cache_creation=BRIEF), (60, 30, 300, 0)),
        (lambda: anthropic(**CLAUDE, cache_creation=MIXED), (60, 30, 3600, 10)),
        (lambda: anthropic(input_tokens=100), (None, None, None, 0)),
        (lambda: chat(prompt_tokens_details=OPENAI), (60, 30, None, 0)),
        (lambda: chat(prompt_cache_hit_tokens=60), (60, None, None, 0)),
        (lambda: chat(), (None, None, None, 0)),
        (lambda: chat(prompt_tokens_details={"cached_tokens": 101, "cache_write_tokens": "x"}), (None, None, None, 0)),
        (lambda: responses(**OPENAI, cache_write_tokens_details={"ttl_12h_tokens": 30}), (60, 30, 43_200, 0)),
        (lambda: gemini(cachedContentTokenCount=60), (60, None, None, 0)),
        (lambda: gemini(), (0, None, None, 0)),
        (lambda: bedrock(**BEDROCK, cacheDetails=[{"ttl": "1h", "inputTokens": 30}]), (60, 30, 3600, 0)),
        (lambda: streamed({"type": "usage", "input_tokens": 100, "cached_tokens": 60}), (60, None, None, 0)),
        (lambda: codex({"input_tokens": 100, "cached_input_tokens": 60}), (60, None, None, 0)),
        (lambda: gemini_cli({"tokens": {"input": 100, "cached": 60}}), (60, None, None, 0)),
        (lambda: opencode({"input": 10, "cache": {"read": 60, "write": 30}}), (60, 30, None, 0)),
        (lambda: pi({"input": 10, "cacheRead": 60, "cacheWrite": 30, "cacheWrite1h": 30}), (60, 30, 3600, 0)),
    ],
)
def test_a_call_tells_what_it_read_from_the_cache_and_wrote_to_it(usage_of, expected):
    usage = usage_of()
    assert usage.input_tokens == 100
    assert (usage.cached_tokens, usage.written_tokens, usage.cache_s, usage.short_lived_tokens) == expected
