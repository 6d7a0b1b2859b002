"""The model APIs, in the layouts that their SDKs define."""

import json

import pytest

from ctxd.events import Compacted, Failure, ModelSeen, Prompt, Said, ToolCall, ToolResult, Usage
from tests.streams.captures import read, replaced


def start(**usage):
    return {"type": "message_start", "message": {"model": "m", "usage": usage}}


def end(reason="end_turn", **usage):
    return {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}


def chunk(reason=None, usage=None, **delta):
    return {
        "id": "c",
        "choices": [{"delta": delta, "finish_reason": reason}] if reason or delta else [],
        "usage": usage,
    }


def response(status, **fields):
    return {"type": f"response.{status}", "response": fields}


def gemini(reason=None, text="", **usage):
    return {"candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": reason}], "usageMetadata": usage}


CACHED = {"input_tokens": 10, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 10}
PASSES = [{"type": "message", "input_tokens": 100, "output_tokens": 5}, {"type": "compaction", "input_tokens": 900}]
CHAT = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 80}}
RESPONSES = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 80}}
GEMINI = {"promptTokenCount": 90, "toolUsePromptTokenCount": 10, "cachedContentTokenCount": 80}
BEDROCK = {"inputTokens": 10, "cacheReadInputTokens": 80, "cacheWriteInputTokens": 10, "outputTokens": 5}
CALLS = {
    "anthropic": ("done", [start(**CACHED, output_tokens=1), end(output_tokens=5, input_tokens=None)]),
    "anthropic, overwritten": ("done", [start(input_tokens=1), end(**CACHED, output_tokens=5)]),
    "anthropic, zeros at the end": ("done", [start(**CACHED), end(input_tokens=0, output_tokens=5)]),
    "anthropic, whole": (
        "length",
        [{"type": "message", "stop_reason": "max_tokens", "usage": CACHED | {"output_tokens": 5}}],
    ),
    "anthropic, passes": ("done", [start(input_tokens=50), end(input_tokens=300, iterations=PASSES)]),
    "anthropic, server tools": (
        "done",
        [start(**CACHED), end(input_tokens=300, output_tokens=5, server_tool_use={"web_search_requests": 4})],
    ),
    "chat": ("done", [chunk(content="a"), chunk("stop"), chunk(usage=CHAT)]),
    "chat, cut": ("length", [chunk("length"), chunk(usage=CHAT)]),
    "chat, usage in each chunk": ("running", [chunk(content="a", usage=CHAT)]),
    "chat, reasoning apart": (
        "done",
        [chunk("stop", {"prompt_tokens": 100, "completion_tokens": 2, "total_tokens": 105})],
    ),
    "chat, groq": ("done", [chunk("stop") | {"x_groq": {"usage": CHAT}}]),
    "responses": ("done", [response("completed", usage=RESPONSES)]),
    "responses, whole": ("done", [{"object": "response", "status": "completed", "error": None, "usage": RESPONSES}]),
    "responses, cut": (
        "length",
        [response("incomplete", usage=RESPONSES, incomplete_details={"reason": "max_output_tokens"})],
    ),
    "gemini": ("done", [gemini(**GEMINI), gemini("STOP", **GEMINI, candidatesTokenCount=2, thoughtsTokenCount=3)]),
    "gemini, usage last": ("length", [gemini("MAX_TOKENS"), {"usageMetadata": GEMINI | {"candidatesTokenCount": 5}}]),
    "ollama": (
        "length",
        [{"model": "m", "done": True, "done_reason": "length", "prompt_eval_count": 100, "eval_count": 5}],
    ),
    "bedrock": ("length", [{"messageStop": {"stopReason": "max_tokens"}}, {"metadata": {"usage": BEDROCK}}]),
    "bedrock, whole": ("done", [{"output": {}, "stopReason": "end_turn", "usage": BEDROCK}]),
}


@pytest.mark.parametrize(("ending", "frames"), CALLS.values(), ids=CALLS)
def test_cached_and_reasoning_tokens_count_once(ending, frames):
    usage = read(*frames, only=Usage)[-1]
    assert (usage.input_tokens, usage.output_tokens, usage.ending) == (100, 5, ending)


@pytest.mark.parametrize(
    "frame",
    [
        response("completed", usage=RESPONSES, output=[{"type": "web_search_call"}]),
        response("completed", usage=None),
        end(output_tokens=5),
        chunk("stop"),
    ],
)
def test_a_success_with_no_sound_figure_has_no_size(frame):
    assert read(frame) == [Usage(input_tokens=0)]


FULL = "model_context_window_exceeded"
ERROR = {"message": "too long", "code": "context_length_exceeded"}
FAILURES = {
    "anthropic": [start(**CACHED), {"type": "error", "error": ERROR}],
    "anthropic, stop reason": [start(**CACHED), end(FULL, output_tokens=5)],
    "chat, body": [{"error": ERROR}],
    "chat, in a chunk": [chunk("error") | {"error": ERROR}, chunk(usage=CHAT)],
    "chat, stop reason": [chunk(FULL), chunk(usage=CHAT)],
    "old vllm": [{"object": "error", "type": "BadRequestError", "message": "too long", "code": 400}],
    "responses": [response("created"), {"type": "error", **ERROR}, response("failed", error=ERROR)],
    "responses, failed alone": [response("failed", error=ERROR, usage=RESPONSES)],
    "ollama": [{"error": "too long"}],
    "bedrock": [{"validationException": {"message": "too long"}}],
    "bedrock, stop reason": [{"messageStop": {"stopReason": FULL}}, {"metadata": {"usage": BEDROCK}}],
}


@pytest.mark.parametrize("frames", FAILURES.values(), ids=FAILURES)
def test_a_failed_call_is_one_failure_and_no_success(frames):
    assert len(read(*frames, only=Failure)) == 1
    assert len(read(*frames, *frames, only=Failure)) == 2
    assert {usage.ending for usage in read(*frames, only=Usage)} <= {"running"}


def test_a_failure_keeps_what_tells_the_window():
    body = {"message": "refused", "code": 400, "type": "too_big", "n_ctx": 512, "metadata": {"raw": "the real one"}}
    assert read({"error": body}) == [Failure(message="refused\nthe real one\nn_ctx: 512", code="too_big", status=400)]


def test_a_servers_compaction_is_told_and_its_usage_is_not():
    assert read({"object": "response.compaction", "usage": RESPONSES}) == [Compacted()]
    assert read({"type": "content_block_start", "content_block": {"type": "compaction"}}) == [Compacted()]


PIECES = ('{"comm', 'and": "cat a.py"}')
STREAMED_CALLS = [
    [
        {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "t", "name": "sh"}},
        *({"type": "content_block_delta", "delta": {"partial_json": piece}} for piece in PIECES),
        {"type": "content_block_stop"},
    ],
    [
        chunk(tool_calls=[{"index": 0, "id": "t", "function": {"name": "sh"}}]),
        *(chunk(tool_calls=[{"index": 0, "function": {"arguments": piece}}]) for piece in PIECES),
        chunk("tool_calls"),
    ],
    [
        {
            "type": "response.output_item.done",
            "item": {
                "type": "function_call",
                "call_id": "t",
                "name": "sh",
                "arguments": '{"command": ["bash", "-lc", "cat a.py"]}',
            },
        }
    ],
]


@pytest.mark.parametrize("frames", STREAMED_CALLS)
def test_a_streamed_call_gives_its_command(frames):
    (call,) = read(*frames, only=ToolCall)
    assert (call.id, call.tool, call.command, call.path) == ("t", "sh", "cat a.py", None)


def test_geminis_pieces_make_one_message():
    assert read(gemini(text="All "), gemini("STOP", "done."), only=Said) == [Said(text="All done.")]


ARGUMENTS = {"command": "make"}
OLD, NEW = {"role": "user", "content": "old"}, {"role": "user", "content": "new"}
HISTORIES = {
    "anthropic": (
        "messages",
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "sh", "input": ARGUMENTS}]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "t", "content": "OUT"},
                {"type": "text", "text": "Hurry"},
            ],
        },
    ),
    "chat": (
        "messages",
        {
            "role": "assistant",
            "tool_calls": [{"id": "t", "function": {"name": "sh", "arguments": json.dumps(ARGUMENTS)}}],
        },
        {"role": "tool", "tool_call_id": "t", "content": [{"type": "text", "text": "OUT"}]},
    ),
    "ollama": (
        "messages",
        {"role": "assistant", "tool_calls": [{"function": {"name": "sh", "arguments": ARGUMENTS}}]},
        {"role": "tool", "content": "OUT"},
    ),
    "bedrock": (
        "messages",
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "t", "name": "sh", "input": ARGUMENTS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t", "content": [{"text": "OUT"}]}}]},
    ),
    "responses": (
        "input",
        {"type": "function_call", "call_id": "t", "name": "sh", "arguments": json.dumps(ARGUMENTS)},
        {"type": "function_call_output", "call_id": "t", "output": "OUT"},
    ),
    "responses, shell": (
        "input",
        {"type": "shell_call", "call_id": "t", "action": {"commands": ["make"]}},
        {"type": "shell_call_output", "call_id": "t", "output": [{"stdout": "OUT", "stderr": ""}]},
    ),
    "gemini": (
        "contents",
        {"role": "model", "parts": [{"functionCall": {"name": "sh", "args": ARGUMENTS}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "sh", "response": {"output": "OUT"}}}]},
    ),
}


@pytest.mark.parametrize(("key", "call", "result"), HISTORIES.values(), ids=HISTORIES)
def test_a_request_gives_its_last_prompt_and_each_result_with_its_call(key, call, result):
    request = {"model": "m", key: [OLD, NEW, call, result]}
    events = read(request)
    model, called, output = (event for event in events if not isinstance(event, Prompt))
    *earlier, last = ("old", "new", "Hurry") if "Hurry" in json.dumps(result) else ("old", "new")
    assert model == ModelSeen(model="m")
    assert read(request, only=Prompt) == [Prompt(text=last, earlier=tuple(earlier), model="m", may_repeat=True)]
    assert (called.command, called.id, output.text) == ("make", output.id, "OUT")
    assert json.dumps(replaced(request, events)) == json.dumps(request).replace("OUT", "SHORT")
    assert read({"model": "m", key: [OLD, NEW, call, result, OLD]}, only=ToolResult) == [output]


@pytest.mark.parametrize("message", [result for _, _, result in HISTORIES.values()], ids=HISTORIES)
def test_one_message_alone_is_read_too(message):
    assert replaced(message, read(message)) == json.loads(json.dumps(message).replace("OUT", "SHORT"))


def test_calls_without_ids_pair_with_results_in_order():
    calls = [{"function": {"name": "sh", "arguments": {"command": command}}} for command in ("cat a", "make")]
    answers = [{"role": "tool", "content": text} for text in ("source", "log")]
    events = read({"messages": [{"role": "assistant", "tool_calls": calls}, *answers]})
    commands = {event.id: event.command for event in events[:2]}
    assert {event.text: commands[event.id] for event in events[2:]} == {"source": "cat a", "log": "make"}


def test_ollamas_request_states_the_window():
    assert read({"model": "m", "messages": [NEW], "options": {"num_ctx": 4096}})[0] == ModelSeen(model="m", window=4096)
