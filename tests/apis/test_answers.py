"""A whole reply of each API, read for its words."""

import gzip
import json

import pytest

from ctxd.apis.answers import read_answer
from tests.harness import FIXTURES, jsonl

CALL = {"id": "c", "type": "function", "function": {"name": "ls", "arguments": "{}"}}


def captured(name):
    return gzip.decompress((FIXTURES / "streams" / f"llamacpp-{name}.gz").read_bytes())


def sse(*frames):
    return "".join(f": waiting\r\n\r\ndata: {json.dumps(frame)}\r\n\r\n" for frame in frames).encode()


def document(value):
    return json.dumps(value, indent=2).encode()


def chat(**message):
    usage = {"prompt_tokens": 70, "completion_tokens": 5}
    return {"object": "chat.completion", "choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}


def anthropic(*blocks):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 60, "output_tokens": 5}
    return {"type": "message", "role": "assistant", "content": blocks, "stop_reason": "end_turn", "usage": usage}


def responses(*items):
    usage = {"input_tokens": 70, "output_tokens": 5}
    return {"object": "response", "status": "completed", "error": None, "output": items, "usage": usage}


def gemini(*parts, reason="STOP"):
    usage = {"promptTokenCount": 70, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "usageMetadata": usage,
    }


GEMINI = [gemini({"text": "Hm.", "thought": True}, {"text": "The "}, reason=None), gemini({"text": "notes."})]
THOUGHT = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}
SAID = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "The notes."}]}
WITH_THINKING = {
    "anthropic": document(anthropic({"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "The notes."})),
    "chat": document(chat(content="The notes.", reasoning_content="Hm.")),
    "chat, in tags": document(chat(content="<think>Hm.</think>\n\nThe notes.")),
    "chat, opened by the template": document(chat(content="Hm.\n</think>\n\nThe notes.")),
    "responses": document(responses(THOUGHT, SAID)),
    "gemini": sse(*GEMINI),
    "gemini, as a list": document(GEMINI),
    "gemini, in envelopes": sse(*({"response": frame, "traceId": "t"} for frame in GEMINI)),
    "ollama": jsonl(
        {"model": "m", "message": {"content": "The ", "thinking": "Hm."}, "done": False},
        {"model": "m", "message": {"content": "notes."}, "done": True, "prompt_eval_count": 70, "eval_count": 5},
    ),
}


@pytest.mark.parametrize("api", ["chat", "chat-cached", "messages", "responses"])
def test_a_real_stream_gives_its_words_once_and_is_unfinished_until_its_end(api):
    stream = captured(f"{api}.sse")
    answer = read_answer(stream)

    assert answer.words == "The capital of France is Paris."
    assert (answer.usage.input_tokens, answer.usage.output_tokens) == (37, 8)
    assert answer.has_ended and not answer.has_failed and not answer.calls_a_tool
    assert not any(read_answer(stream[:end]).has_ended for end in range(0, stream.index(b"Paris"), 37))


@pytest.mark.parametrize("name", ["chat-no-usage", "chat-window-full", "messages-window-full", "responses-window-full"])
def test_an_answer_with_no_usage_or_that_met_the_output_limit_has_ended(name):
    answer = read_answer(captured(f"{name}.sse"))
    assert answer.words and answer.has_ended and not answer.has_failed


@pytest.mark.parametrize("reply", WITH_THINKING.values(), ids=WITH_THINKING)
def test_thinking_is_left_out_and_cached_tokens_are_counted(reply):
    answer = read_answer(reply)
    assert (answer.words, answer.usage.input_tokens, answer.usage.output_tokens) == ("The notes.", 70, 5)
    assert answer.has_ended and not answer.has_failed and not answer.calls_a_tool


def test_words_about_thinking_tags_stay_and_thinking_that_never_ended_goes():
    words = "The parser drops <think> and </think>."
    assert [read_answer(document(chat(content=each))).words for each in (words, "<think>Hm")] == [words, ""]


@pytest.mark.parametrize(
    "reply",
    [
        anthropic({"type": "tool_use", "id": "c", "name": "ls", "input": {}}),
        chat(tool_calls=[CALL]),
        responses(SAID, {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}),
        gemini({"functionCall": {"name": "ls", "args": {}}}),
    ],
)
def test_a_tool_call_is_seen(reply):
    assert read_answer(document(reply)).calls_a_tool


@pytest.mark.parametrize(
    "reply",
    [
        *(captured(f"{api}-overflow.json") for api in ("chat", "messages", "responses")),
        captured("messages.sse") + sse({"type": "error", "error": {"type": "overloaded_error"}}),
        sse({"type": "response.failed", "response": {"error": {"message": "The server failed."}}}),
        sse(GEMINI[0], {"error": {"code": 503}}),
    ],
    ids=range(6),
)
def test_an_error_is_seen(reply):
    assert read_answer(reply).has_failed


@pytest.mark.parametrize(
    "reply", [b"", b"<html>Bad gateway</html>", b"[" * 9000, b'{"choices": 7}', b"data: 7\n\n"], ids=range(5)
)
def test_what_is_no_reply_has_no_words_and_no_end(reply):
    answer = read_answer(reply)
    assert not answer.words and not answer.has_ended
