"""What the captures do not show of each agent's stream."""

from ctxd.events import Compacted, Failure, ModelSeen, ToolResult, Usage
from tests.streams.captures import read, replaced

OUT, ERR = "out line\n" * 200, "err line\n" * 200


def claude_result(content, detail):
    block = {"type": "tool_result", "tool_use_id": "t", "content": content}
    return {"type": "user", "session_id": "s", "message": {"content": [block]}, "tool_use_result": detail}


def claude_reply(model, **fields):
    return {"type": "assistant", "session_id": "s", "message": {"model": model, "usage": {"input_tokens": 5}}, **fields}


def test_claudes_stdout_and_stderr_are_copies_unless_short():
    both = claude_result(OUT + ERR, {"stdout": OUT, "stderr": ERR})
    assert replaced(both, read(both))["tool_use_result"] == {"stdout": "SHORT", "stderr": "SHORT"}
    warned = claude_result(OUT + "careful", {"stdout": OUT, "stderr": "careful"})
    assert replaced(warned, read(warned))["tool_use_result"] == {"stdout": "SHORT", "stderr": "careful"}


def test_a_field_with_more_than_the_result_holds_is_left():
    frame = claude_result("Saved to a file. Preview:\n" + OUT, {"stdout": OUT + ERR})
    assert replaced(frame, read(frame))["tool_use_result"] == {"stdout": OUT + ERR}


def test_claudes_window_is_that_of_the_main_agents_model():
    init = {"type": "system", "subtype": "init", "session_id": "s", "model": "big[1m]"}
    models = {"small": {"contextWindow": 200_000}, "big[1m]": {"contextWindow": 1_000_000}}
    result = {"type": "result", "subtype": "success", "session_id": "s", "modelUsage": models}
    events = read(init, claude_reply("big-20260101"), claude_reply("small", parent_tool_use_id="t"), result)
    assert events[-1] == ModelSeen(session="s", model="big[1m]", window=1_000_000)


def test_a_sub_agent_keeps_one_name():
    frames = [claude_reply("m", parent_tool_use_id="t", agent_id="a"), claude_reply("m", parent_tool_use_id="t")]
    assert [event.agent for event in read(*frames)] == ["a", "a"]


def test_claude_tells_of_a_full_window_three_times():
    delta = {"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}}
    frames = [
        {"type": "stream_event", "session_id": "s", "event": delta},
        {"type": "assistant", "session_id": "s", "error": "max_output_tokens", "message": {"content": "Full."}},
        {"type": "result", "session_id": "s", "is_error": True, "result": "Full."},
    ]
    assert len(read(*frames, only=Failure)) == 1
    assert len(read(frames[2], frames[2], only=Failure)) == 2


def test_codex_lists_the_files_of_a_patch():
    item = {"id": "i", "type": "file_change", "status": "completed", "changes": [{"path": "a"}, {"path": "b"}]}
    found = read({"type": "item.completed", "item": item}, only=ToolResult)
    assert [(result.patched, result.failed) for result in found] == [(("a", "b"), False)]
    assert read({"type": "item.completed", "item": item | {"status": "failed"}}, only=ToolResult)[0].failed


def test_codexs_retries_are_not_failures():
    frames = [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "error", "message": "Reconnecting... 1/5 (too long)"},
        {"type": "turn.failed", "error": {"message": "too long"}},
    ]
    assert read(*frames) == [Failure(session="t", message="too long")]


def test_older_codex_transcripts_repeat_a_calls_count():
    info = {"last_token_usage": {"input_tokens": 5}, "total_token_usage": {"input_tokens": 500}}
    row = {"type": "event_msg", "payload": {"type": "token_count", "info": info}}
    assert read(row, row) == [Usage(input_tokens=5)]


OVERFLOW = {"name": "ContextOverflowError", "data": {"message": "too long"}}


def run(kind, **fields):
    return {"type": kind, "sessionID": "s", **fields}


def served(kind, **properties):
    return {"type": kind, "properties": {"sessionID": "s", **properties}}


def test_opencodes_step_after_an_overflow_counts_unless_it_was_the_summary():
    failed = run("error", error=OVERFLOW)
    step = run("step_finish", part={"type": "step-finish", "reason": "stop", "tokens": {"input": 5}})
    resumed = run("text", part={"type": "text", "metadata": {"compaction_continue": True}})
    assert list(map(type, read(failed, step, resumed, failed))) == [Failure, Compacted, Failure]
    assert list(map(type, read(failed, step, failed))) == [Failure, Usage, Failure]


def test_opencodes_failure_may_be_in_its_message_too():
    event = served("session.error", error=OVERFLOW)
    message = served("message.updated", info={"id": "m", "role": "assistant", "error": OVERFLOW})
    for frames in ([event, message, message], [message, event, message], [message, message]):
        assert len(read(*frames, only=Failure)) == 1
    assert len(read(event, event, only=Failure)) == 2


def test_opencodes_nested_sub_agents_belong_to_the_first_session():
    def born(child, parent):
        return {"type": "session.created", "properties": {"info": {"id": child, "parentID": parent}}}

    compacted = {"type": "session.compacted", "properties": {"sessionID": "c"}}
    assert read(born("b", "a"), born("c", "b"), compacted) == [Compacted(session="a", agent="c")]


def test_opencodes_global_stream_wraps_its_events():
    patch = {"patchText": "*** Begin Patch\n*** Update File: a.py\n*** End Patch"}
    state = {"status": "completed", "input": patch, "output": OUT, "metadata": {"output": "...\n\n" + OUT[9:]}}
    frame = {
        "payload": served(
            "message.part.updated", part={"type": "tool", "tool": "apply_patch", "callID": "c", "state": state}
        )
    }
    events = read(frame)
    assert "out line" not in str(replaced(frame, events))
    assert events[-1].patched == ("a.py",)


def test_pi_keeps_a_cut_output_in_its_details_too():
    result = {"content": [{"type": "text", "text": OUT + "[cut]"}], "details": {"truncation": {"content": OUT}}}
    frame = {"type": "tool_execution_end", "toolCallId": "t", "result": result}
    assert "out line" not in str(replaced(frame, read(frame)))


def test_pis_state_names_its_session_and_window():
    state = {"sessionId": "s", "model": {"id": "m", "contextWindow": 9000}}
    frame = {"type": "response", "command": "get_state", "data": state}
    assert read(frame) == [ModelSeen(session="s", model="m", window=9000)]
    assert read({"type": "compaction_end", "aborted": True}) == []


def test_gemini_clis_failed_tool_is_no_failed_call():
    frame = {"type": "tool_result", "tool_id": "t", "status": "error", "output": ERR, "error": {"message": ERR}}
    (result,) = read(frame)
    assert result.failed
    assert "err line" not in str(replaced(frame, [result]))
    assert read({"type": "error", "severity": "warning", "message": "Loop detected"}) == []
