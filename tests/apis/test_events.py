"""A stream's events come from the same walk of a message as a history's parts."""

import json

import pytest

from ctxd.apis import BEDROCK, GEMINI, MESSAGES, RESPONSES, read_request
from ctxd.events import Prompt, Said, ToolCall, ToolResult
from ctxd.formats.slots import events_of
from ctxd.history import Called, Result, Words
from tests.apis.test_shapes import one_step, text
from tests.cuts.providers import PROVIDERS
from tests.streams.captures import read, replaced

LONG = "a line of output\n" * 100


def result(content, id="t"):
    return {"type": "tool_result", "tool_use_id": id, "content": content}


@pytest.mark.parametrize("api", PROVIDERS)
def test_a_stream_and_a_history_agree_on_words_calls_and_results(api):
    provider, body = one_step(api)
    shape = read_request(json.dumps(body).encode()).history.shape
    for message in body[provider.key]:
        parsed, events = shape.read(message), events_of(shape, message, ())
        parts = () if parsed.role == "system" else parsed.parts
        assert [each for each in events if isinstance(each, ToolCall)] == [
            p.call for p in parts if isinstance(p, Called)
        ]
        assert [each.text for each in events if not isinstance(each, ToolCall)] == [
            part.text for part in parts if isinstance(part, Words | Result)
        ]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (MESSAGES, {"role": "user", "content": [text("one"), result("OUT"), text(" "), text("two")]}),
        (RESPONSES, {"role": "user", "content": [{"type": "input_text", "text": each} for each in ("one", "two")]}),
        (GEMINI, {"parts": [{"text": "one"}, {"functionResponse": {"name": "sh"}}, {"text": "two"}]}),
        (BEDROCK, {"role": "user", "content": [{"text": "one"}, {"toolResult": {"toolUseId": "t"}}, {"text": "two"}]}),
    ],
)
def test_each_text_in_the_users_role_is_a_prompt_of_its_own(shape, message):
    assert [each for each in events_of(shape, message, ()) if isinstance(each, Prompt)] == [
        Prompt(text="one"),
        Prompt(text="two"),
    ]
    assert read({"messages": [message]}, only=Prompt) == [Prompt(text="two", earlier=("one",), may_repeat=True)]


def test_the_models_texts_are_one_message():
    assert read({"role": "assistant", "content": [text("a"), text("b")]}) == [Said(text="a\nb")]
    assert read({"role": "model", "parts": [{"text": "a"}, {"text": " "}, {"text": "b"}]}) == [Said(text="a b")]


def test_two_texts_of_a_result_are_two_outputs_in_a_stream_and_one_in_a_history():
    message = {"role": "user", "content": [result([text("OUT"), text("OUT")])]}
    assert [part.text for part in MESSAGES.read(message).parts] == ["OUT\nOUT"]
    assert replaced(message, read(message))["content"] == [result([text("SHORT"), text("SHORT")])]


@pytest.mark.parametrize(
    "odd",
    [
        {"role": "critic", "content": [text("Too slow."), {"type": "new"}]},
        {"role": "user", "content": [7, None, {"type": "new"}]},
        {"role": "user", "content": {"type": "text"}},
        {"role": "assistant", "tool_calls": "none"},
        {"role": "user", "parts": [[]]},
    ],
)
def test_a_stream_reads_past_a_message_that_a_history_refuses(odd):
    with pytest.raises(ValueError):
        (GEMINI if "parts" in odd else MESSAGES).read(odd)
    frame = {"messages": [odd, {"role": "user", "content": [7, result("OUT")]}]}
    [output] = read(frame)
    assert replaced(frame, [output]) == json.loads(json.dumps(frame).replace("OUT", "SHORT"))


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "content": [result([text(LONG), {"type": "tool_reference", "tool_name": "a"}])]},
        {"role": "user", "parts": [{"functionResponse": {"response": {"output": LONG}}, "thoughtSignature": "c2ln"}]},
    ],
)
def test_a_result_that_a_history_may_not_change_stays_in_a_stream_too(message):
    assert [each.keep for each in read(message)] == ["not replaceable"]


def test_a_tool_that_the_provider_runs_is_not_told():
    call = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    assert read({"role": "assistant", "content": [call, {"type": "web_search_tool_result", "tool_use_id": "s"}]}) == []


def test_made_up_ids_do_not_count_the_texts_beside_results():
    said = {"role": "model", "parts": [{"functionCall": {"name": "a"}}, {"text": "Looking."}]}
    answers = [{"functionResponse": {"name": tool, "response": {"output": "OUT"}}} for tool in "ab"]
    frame = {"contents": [said, {"role": "user", "parts": [{"text": "Hurry"}, *answers]}]}
    assert [each.id for each in read(frame, only=ToolResult)] == ["contents.0.1", "contents.1.1"]


def test_a_second_text_of_one_result_does_not_answer_the_next_call():
    calls = [{"functionCall": {"name": "sh", "args": {"command": command}}} for command in ("make", "cat a.py")]
    responses = [{"stdout": LONG, "stderr": LONG.upper()}, {"output": "source"}]
    answers = [{"functionResponse": {"name": "sh", "response": response}} for response in responses]
    make, cat, out, error, source = read({"contents": [{"role": "model", "parts": calls}, {"parts": answers}]})
    assert (out.id, error.command, source.id) == (make.id, "make", cat.id)


def test_a_patch_tells_of_each_file_in_both_of_openais_apis():
    patch = {"name": "apply_patch", "input": "*** Begin Patch\n*** Update File: a.py\n*** Add File: b.py\n"}
    item = {"type": "custom_tool_call", "call_id": "t", **patch}
    assert [call.patched for call in read(item)] == [("a.py", "b.py")]
    assert read({"role": "assistant", "tool_calls": [{"id": "t", "custom": patch}]}) == read(item)
