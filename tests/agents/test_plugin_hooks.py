"""What the daemon answers to the opencode and pi plugins, and does to those agents' streams."""

import gzip
import json

import pytest

from ctxd.client import wire
from tests.harness import FIXTURES, jsonl
from tests.samples import log_of

LOG = log_of()
BLOCKS = [{"type": "text", "text": LOG}]
TOO_LONG = json.dumps({"error": {"message": "prompt is too long: 50000 tokens > 40000 maximum"}})


def ask(daemon, agent, payload, **fields):
    return wire.request(str(daemon.socket), {"type": "ctxd.hook", "agent": agent, "payload": payload, **fields})[
        "reply"
    ]


def model_call(daemon, call, limit, **fields):
    given = {"sessionID": "s", "info": {"modelID": "m"}, "limit": limit}
    return ask(daemon, "opencode", {"hook": "model.call", "input": given, "output": call}, **fields)


def request_of(reads):
    """About 10,000 tokens a read."""
    messages = [{"role": "user", "content": "Read on."}]
    for number in range(reads):
        call = {"id": f"c{number}", "function": {"name": "read", "arguments": json.dumps({"path": f"{number}.md"})}}
        result = {"role": "tool", "tool_call_id": call["id"], "content": f"verse {number} runs on\n" * 1500}
        messages += [{"role": "assistant", "tool_calls": [call]}, result]
    return {"request": json.dumps({"model": "m", "messages": messages})}


@pytest.mark.parametrize("call_id", ["call_1", "call_1/2"])
def test_only_a_result_that_a_script_reads_stays_whole(daemon, call_id):
    by_script = call_id != "call_1"
    pi = {"toolCallId": call_id, "toolName": "mcp__ci__log"} | ({"parentToolCallId": "call_1"} if by_script else {})
    opencode = {"callID": call_id, "tool": "ci_log", "sessionID": "o"}
    part = opencode | {"type": "tool", "state": {"status": "completed", "output": LOG}}
    streams = [
        jsonl({"type": "tool_execution_end", **pi, "result": {"content": BLOCKS}}),
        jsonl({"type": "tool_use", "sessionID": "stream", "part": part}),
    ]
    replies = [
        ask(daemon, "pi", {"event": {"type": "tool_result", **pi, "content": BLOCKS}, "ctx": {"sessionId": "p"}}),
        ask(daemon, "opencode", {"input": opencode, "output": {"content": BLOCKS}}),
    ]
    assert [daemon.exchange(stream) == stream for stream in streams] == [by_script] * 2
    assert [reply is None for reply in replies] == [by_script] * 2


def test_a_cut_comes_before_opencode_would_compact(daemon):
    assert model_call(daemon, request_of(7), {"context": 100_000, "output": 1000}) == {"cuts": True}
    reply = model_call(daemon, request_of(7), {"context": 100_000, "output": 64_000})
    assert reply["messages"] and "made room" in reply["line"]


def test_with_no_known_window_an_overflow_is_still_retried(daemon):
    assert model_call(daemon, request_of(5), {"context": 0}) == {"cuts": True}
    assert model_call(daemon, {"error": "<html>Bad gateway", "status": 502}, {}) == {"retry": False}
    assert model_call(daemon, {"error": TOO_LONG, "status": 400}, {}) == {"retry": True}
    assert model_call(daemon, request_of(5), {"context": 0})["messages"]


def test_nothing_is_cut_where_ctxd_is_disabled(daemon):
    assert model_call(daemon, request_of(7), {"context": 40_000}, disabled=True) == {"cuts": False}


@pytest.mark.parametrize(
    "output", [{"output": "word " * 1600}, {"content": [{"type": "text", "text": "word " * 1600}]}]
)
def test_opencodes_user_is_told_too_when_a_result_fills_the_window(daemon, output):
    with daemon.connect(session="o", window=100_000) as connection:
        connection.usage(94_000)
    reply = ask(daemon, "opencode", {"input": {"callID": "1", "tool": "read", "sessionID": "o"}, "output": output})
    assert reply["notice"]
    assert "continue" in reply["line"]


LIMIT = {"context": 60_000, "output": 8000}


def talk_until_notes_are_due(daemon, **fields):
    """Gives the request, or None if a cut comes first."""
    items = [{"role": "user", "content": "Survey the pumps."}]
    for number in range(40):
        said = "\n\n".join(
            f"Pump {number}.{n} leaks at seal {n * number}, so I ruled out its valve." for n in range(90)
        )
        items += [{"role": "assistant", "content": said}, {"role": "user", "content": "Go on."}]
        request = json.dumps({"model": "m", "input": items, **fields})
        reply = model_call(daemon, {"request": request}, LIMIT)
        if "notes" in reply or "line" in reply:
            return request if "notes" in reply else None
    return None


STREAM = gzip.decompress((FIXTURES / "streams/llamacpp-messages.sse.gz").read_bytes()).decode()
NOTED = "The capital of France is Paris."


@pytest.mark.parametrize(
    ("report", "failure"),
    [
        ({"reply": STREAM}, None),
        ({"reply": STREAM.partition("event: message_delta")[0]}, "the answer broke off"),
        ({"reply": TOO_LONG}, "the answer was an error"),
        ({"failure": "HTTP 529"}, "HTTP 529"),
    ],
    ids=["stream", "broken", "error", "refused"],
)
def test_only_a_whole_answer_in_words_becomes_notes(daemon, report, failure):
    question = model_call(daemon, {"wantsQuestion": talk_until_notes_are_due(daemon)}, LIMIT)
    event = {"type": "model_call", "answers": question["id"], **report}
    ask(daemon, "pi", {"event": event, "ctx": {"sessionId": "s", "model": "m"}})
    brief = wire.request(str(daemon.socket), {"type": "ctxd.handoff", "session": "s"})["brief"]

    assert question["message"]["role"] == "user" and "call no tool" in question["message"]["content"]
    assert [entry["reason"] for entry in daemon.logged("notes_failed")] == ([failure] if failure else [])
    sizes = [(entry["input_tokens"], entry["output_tokens"]) for entry in daemon.logged("notes_written")]
    assert sizes == ([] if failure else [(37, 8)])
    assert (NOTED in brief) == (not failure)


def test_no_notes_are_asked_for_where_the_provider_holds_the_history(daemon):
    assert talk_until_notes_are_due(daemon, previous_response_id="resp_1") is None
