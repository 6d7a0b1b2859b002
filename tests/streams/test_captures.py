"""One suite for every dialect, on what the real programs wrote."""

import json

import pytest

from ctxd.events import Compacted, Failure, ModelSeen, Prompt, ToolCall, ToolResult, Usage
from ctxd.streams import Reader
from tests.streams.captures import NAMES, frames, held_at, is_snapshot, read, replaced

# The context's size after each call, from the mock's script or llama.cpp's own count.
SIZES = {
    "claude-autocompact.jsonl": [150_001, 166_001, 168_001, 175_001, 191_001, 19_001],
    "claude-blocking-limit.jsonl": [150_001, 160_001, 166_001, 168_001, 175_001, 178_001],
    "claude-normal.jsonl": [11_001, 12_001, 13_001, 14_001, 15_001],
    "claude-overflow-fatal.jsonl": [11_001],
    "claude-overflow-recovered.jsonl": [11_001, 12_001, 13_001, 16_001],
    "claude-partial.jsonl": [11_001, 11_041, 12_001, 12_042, 13_001, 13_043],
    "claude-subagent.jsonl": [50_001, 5_001, 51_001],
    "claude-transcript-usage-rows.jsonl": [11_041, 12_042, 13_043, 14_044, 15_045],
    "codex-transcript-usage-rows.jsonl": [11_041, 12_042, 13_043, 14_044],
    "gemini-transcript-usage-rows.jsonl": [11_041],
    "llamacpp-chat-cached.sse": [45],
    "llamacpp-chat-window-full.sse": [512],
    "llamacpp-chat.sse": [45],
    "llamacpp-messages-window-full.sse": [512],
    "llamacpp-messages.sse": [45],
    "llamacpp-responses-window-full.sse": [512],
    "llamacpp-responses.sse": [45],
    # 17,047 is the summariser's call, which `run` does not mark.
    "opencode-autocompact.jsonl": [100_042, 107_043, 109_044, 119_045, 120_546, 17_047, 18_048],
    "opencode-normal.jsonl": [12_042, 13_043, 14_044, 15_045, 16_046],
    "opencode-overflow.jsonl": [12_042, 13_043, 16_046],
    "opencode-serve-normal.sse": [12_042, 13_043, 14_044],
    "opencode-serve-overflow.sse": [12_042, 13_043, 16_046],
    "opencode-serve-subagent.sse": [5_043, 11_044, 50_042, 51_045],
    "opencode-subagent.jsonl": [50_042, 51_045],
    "pi-normal.jsonl": [11_041, 12_042, 13_043, 14_044],
    "pi-overflow-rpc.jsonl": [11_041, 12_042, 14_044],
    "pi-overflow.jsonl": [11_041, 12_042],
}
COMPACTIONS = {
    "claude-autocompact.jsonl": 3,
    "claude-overflow-recovered.jsonl": 1,
    "opencode-autocompact.jsonl": 1,
    "opencode-overflow.jsonl": 1,
    "opencode-serve-overflow.sse": 1,
    "pi-overflow-rpc.jsonl": 1,
}
WITHOUT_SESSION = ("llamacpp-", "mcp-", "pi-overflow-rpc", "gemini-transcript")


@pytest.mark.parametrize("name", NAMES)
def test_usage_is_each_calls_own_and_never_a_total(name):
    ended = [usage for usage in read(*frames(name), only=Usage) if usage.ending != "running" and usage.input_tokens]
    assert [usage.input_tokens + usage.output_tokens for usage in ended] == SIZES.get(name, [])


@pytest.mark.parametrize("name", NAMES)
def test_a_failure_or_a_compaction_is_told_once(name):
    failed = ("overflow" in name and "recovered" not in name) or "blocking-limit" in name
    assert len(read(*frames(name), only=Failure)) == failed
    assert len(read(*frames(name), only=Compacted)) == COMPACTIONS.get(name, 0)


@pytest.mark.parametrize("name", [name for name in NAMES if read(*frames(name), only=Failure)])
def test_the_same_failure_in_a_second_run_is_another(name):
    again = json.loads(json.dumps(frames(name)).replace('"msg_', '"msg_2'))
    assert len(read(*frames(name), *again, only=Failure)) == 2


@pytest.mark.parametrize("name", NAMES)
def test_every_event_is_in_the_one_session(name):
    sessions = {event.session for event in read(*frames(name))}
    assert len(sessions) == 1
    assert (sessions == {None}) == name.startswith(WITHOUT_SESSION)


@pytest.mark.parametrize("name", NAMES)
def test_no_copy_of_an_output_outlives_its_replacement(name):
    reader = Reader()
    for frame in frames(name):
        events = reader.read(frame)
        places = [place.at for event in events if isinstance(event, ToolResult) for place in event.copies]
        assert len(places) == len(set(places))
        assert all(isinstance(held_at(frame, place), str) for place in places)
        assert not reader.native
        assert is_snapshot(frame) or " line 0000" not in json.dumps(replaced(frame, events))


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode", "pi"])
def test_a_result_can_be_traced_to_its_command(agent):
    events = read(*frames(f"{agent}-normal.jsonl"))
    commands = {call.id: call.command for call in events if isinstance(call, ToolCall)}
    failing = next(event for event in events if isinstance(event, ToolResult) and "FAIL line" in event.text)
    assert (failing.command or commands[failing.id]).startswith("./gen.sh FAIL")
    assert failing.exit_code == (None if agent == "gemini" else 1)


@pytest.mark.parametrize("name", ["claude-subagent.jsonl", "opencode-serve-subagent.sse"])
def test_a_sub_agent_has_its_own_task_usage_and_results(name):
    own = [event for event in read(*frames(name)) if event.agent]
    assert len({event.agent for event in own}) == 1
    assert [event.text for event in own if isinstance(event, Prompt)] == ["SUBTASK run the generator"]
    assert [event.text[:8] for event in own if isinstance(event, ToolResult)] == ["SUB line"]
    assert max(event.input_tokens for event in own if isinstance(event, Usage)) <= 11_000


@pytest.mark.parametrize("name", ["claude-overflow-recovered.jsonl", "opencode-overflow.jsonl"])
def test_what_an_agent_says_to_itself_after_compacting_is_no_request(name):
    assert {prompt.author for prompt in read(*frames(name), only=Prompt)} <= {"agent", "model"}


@pytest.mark.parametrize(
    ("name", "window"),
    [("claude-normal.jsonl", 200_000), ("codex-transcript-usage-rows.jsonl", 258_400), ("llamacpp-models.json", 512)],
)
def test_a_stated_window_is_passed_on(name, window):
    assert read(*frames(name), only=ModelSeen)[-1].window == window


def test_pi_repeats_a_result_under_one_id():
    first = [event for event in read(*frames("pi-normal.jsonl"), only=ToolResult) if event.id == "toolu_001"]
    assert len(first) == 5
    assert len({event.text for event in first}) == 1


def test_json_around_an_output_stays_json():
    frame = next(frame for frame in frames("claude-normal.jsonl") if "structuredContent" in json.dumps(frame))
    (result,) = read(frame)
    assert result.text.startswith("MCP line 00001")
    after = replaced(frame, [result], 'two "lines"\n')
    assert json.loads(after["message"]["content"][0]["content"]) == {"content": 'two "lines"\n'}
    assert json.loads(after["tool_use_result"]["content"]) == after["tool_use_result"]["structuredContent"]
