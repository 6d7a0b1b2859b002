"""Each agent's captured payloads, through a real daemon."""

import json
import os
import re
from pathlib import Path

import pytest

from ctxd.agents import HOOKED
from ctxd.client import wire
from ctxd.errors import CtxdError
from tests.harness import FIXTURES, ctxd, jsonl
from tests.samples import NEEDLE, link_in, log_of

BRIEF = "# Handoff brief from ctxd"
CAPTURES = sorted(path.stem for path in (FIXTURES / "hooks").iterdir())


def captured(name, **changes):
    return json.loads((FIXTURES / "hooks" / f"{name}.json").read_text()) | changes


@pytest.fixture
def ask(daemon):
    def ask(agent, payload):
        return wire.request(str(daemon.socket), {"type": "ctxd.hook", "agent": agent, "payload": payload})["reply"]

    return ask


def file_of(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else jsonl(*content))
    return str(path)


def context_in(reply):
    return reply["hookSpecificOutput"]["additionalContext"]


def claude_call(tokens):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": tokens - 1040, "output_tokens": 40}
    content = [{"type": "text", "text": "Next I will mend the parser."}]
    return {"type": "assistant", "message": {"id": f"msg_{tokens}", "usage": usage, "content": content}}


def test_claude_keeps_the_shape_of_a_tools_record(ask):
    payload = captured("claude-PostToolUse-bash")
    record = ask("claude", payload)["hookSpecificOutput"]["updatedToolOutput"]
    assert record | {"stdout": ""} == payload["tool_response"] | {"stdout": ""}
    assert link_in(record["stdout"]).read_text() == payload["tool_response"]["stdout"]


def test_claude_mcp_json_around_one_text_is_summarised_by_that_texts_lines(ask):
    payload = captured("claude-PostToolUse-mcp", tool_name="mcp__browser__snapshot")
    summary = ask("claude", payload)["hookSpecificOutput"]["updatedToolOutput"]
    assert link_in(summary).read_text() == json.loads(payload["tool_response"])["content"]


def test_claude_stores_the_whole_of_a_saved_output_and_drops_the_agents_pointer(ask, home):
    payload = captured("claude-PostToolUse-bash-persisted")
    saved = file_of(home / payload["session_id"] / "tool-results/a.txt", log_of(3000))
    payload["tool_response"]["persistedOutputPath"] = saved
    record = ask("claude", payload)["hookSpecificOutput"]["updatedToolOutput"]
    assert NEEDLE in record["stdout"] and link_in(record["stdout"]).read_text() == log_of(3000)
    assert not [key for key in record if key.startswith("persisted")]


def test_claude_keeps_its_pointer_when_the_saved_output_cannot_be_read(ask):
    assert ask("claude", captured("claude-PostToolUse-bash-persisted")) is None


@pytest.mark.parametrize("folder", ["secrets", "other-session/tool-results", "{session}/tool-results/../../secrets"])
def test_claude_reads_no_file_that_an_output_merely_names(ask, home, folder):
    payload = captured("claude-PostToolUse-mcp-oversize")
    named = file_of(home / folder.format(session=payload["session_id"]) / "key.txt", log_of(3000))
    assert ask("claude", payload | {"tool_response": f"Error: result (9) has been saved to {named}.\n"}) is None


def test_claude_module_keeps_the_exit_code_first_and_images_in_place(ask):
    append = {"hook_event_name": "session.append", "session_id": "s", "tool_name": "Bash", "is_error": True}
    assert ask("claude", append | {"content": f"Exit code 2\n{log_of()}"})["content"].startswith("Exit code 2\n[ctxd")
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 5000}}
    kept, text = ask("claude", append | {"content": [image, {"type": "text", "text": log_of()}]})["content"]
    assert kept == image and link_in(text["text"]).read_text() == log_of()


@pytest.mark.parametrize(("command", "is_shortened"), [("make", True), ("cat build.log missing", False)])
def test_claude_gets_a_link_to_the_whole_of_a_failed_command_that_it_cut(ask, home, command, is_shortened):
    whole = log_of(400)
    copy = Path(file_of(home / "s/tool-results/ctxd-failed-1.txt", whole))
    os.utime(copy, (1, 1))
    file_of(home / "s/tool-results/ctxd-failed-2.txt", "another command's output\n" * 900)
    file_of(home / "s/tool-results/ctxd-failed-3.txt", f"{whole[:-100]}\nanother run, which failed otherwise\n")
    cut = f"Exit code 2\n{whole[:5000]}\n\n... [9999 characters truncated] ...\n\n{whole[-5000:]}"
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "is_error": True, "content": cut}
    append = {"hook_event_name": "session.append", "session_id": "s", "transcript_path": str(home / "s.jsonl")}
    shown = ask("claude", append | call)["content"]
    assert shown.startswith("Exit code 2\n") and copy.exists() != is_shortened
    assert link_in(shown).read_text() == whole if is_shortened else shown.startswith(cut) and str(copy) in shown


def test_claude_warns_once_and_ignores_usage_from_before_a_compaction(ask, home):
    rows = [claude_call(20_000), claude_call(144_000), {"type": "user", "text": "x" * 300_000}]
    transcript = file_of(home / "t.jsonl", rows)
    prompt = captured("claude-UserPromptSubmit", transcript_path=transcript, session_id="s")
    failure = captured("claude-PostToolUseFailure", transcript_path=transcript, session_id="s")
    assert "80% full" in context_in(ask("claude", failure))
    assert ask("claude", prompt) is None

    file_of(home / "t.jsonl", [*rows, {"type": "system", "subtype": "compact_boundary"}])
    brief = context_in(ask("claude", captured("claude-SessionStart-compact", session_id="s")))
    for part in (BRIEF, "Run the checks.", "./gen.sh FAIL 250 1", "Next I will mend the parser."):
        assert part in brief
    assert ask("claude", prompt) is None


def test_a_claude_sub_agent_is_measured_by_its_own_transcript(ask, home):
    payload = captured("claude-PostToolUse-in-subagent", transcript_path=file_of(home / "t.jsonl", [claude_call(9000)]))
    file_of(home / f"t/subagents/agent-{payload['agent_id']}.jsonl", [claude_call(153_000)])
    assert "85% full" in context_in(ask("claude", payload))
    assert ask("claude", captured("claude-UserPromptSubmit", session_id=payload["session_id"])) is None


def test_claudes_fatal_overflow_reaches_watchers_once(ask, daemon):
    assert ask("claude", captured("claude-StopFailure", agent_id="summariser")) is None
    assert ask("claude", captured("claude-StopFailure")) is None
    assert [(entry["signal"], entry["reason"]) for entry in daemon.logged("signal")] == [("handoff", "overflow")]


def test_at_95_percent_the_model_and_the_user_are_told_how_to_hand_off(ask, home):
    transcript = file_of(home / "t.jsonl", [claude_call(172_000)])
    reply = ask("claude", captured("claude-PostToolUseFailure", transcript_path=transcript))
    assert "`ctxd get " in context_in(reply)
    assert all("/clear" in text and '"continue"' in text for text in (context_in(reply), reply["systemMessage"]))


@pytest.mark.parametrize(
    ("agent", "event"), [("claude", "UserPromptSubmit"), ("codex", "UserPromptSubmit"), ("gemini", "BeforeAgent")]
)
def test_only_a_new_session_that_opens_with_continue_gets_its_folders_brief(ask, agent, event):
    def say(session, prompt, cwd="/src/shop"):
        return ask(agent, {"hook_event_name": event, "session_id": session, "cwd": cwd, "prompt": prompt})

    assert say("first", "continue", cwd="/src/blog") is None
    assert say("old", "Mend the checkout.") is None
    for session in ("second", "third"):  # the task passes from one to the next
        assert "Mend the checkout." in context_in(say(session, "Continue."))
    assert say("third", "continue") is None
    assert say("fresh", "Add a cart.") is None and say("fresh", "continue") is None
    assert "checkout" not in context_in(say("after fresh", "continue"))


def test_continue_prefers_a_coding_agents_session_to_that_of_a_program_in_the_same_folder(ask, daemon):
    def say(session, prompt):
        payload = {"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": "/src/bot", "prompt": prompt}
        return ask("claude", payload)

    say("mine", "Mend the bot.")
    with daemon.connect(session="a customer's", cwd="/src/bot") as program:
        program.send(type="prompt", content="Where is my parcel?")
    assert "Mend the bot." in context_in(say("next", "continue"))


def test_reading_a_dead_link_by_its_path_says_what_to_do_once(ask, daemon):
    def told(command, output):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "content": output}
        return (ask("claude", {"hook_event_name": "session.append", "session_id": "s", **call}) or {}).get("notice")

    with daemon.connect(session="s") as agent:
        link = link_in(agent.tier(log_of()))
    assert told(f"head -1 {link}", "a line") is None
    link.unlink()
    assert "cannot be restored" in told(f"head -1 {link}", "No such file or directory")
    assert told(f"ctxd get {link}", ctxd("get", link).stderr.decode()) is None


def test_a_transcript_that_is_no_regular_file_is_not_waited_for(ask, home):
    os.mkfifo(home / "fifo")
    for path in (str(home / "fifo"), str(home), "relative", "/nul\0"):
        assert ask("claude", captured("claude-PostToolUse-bash", transcript_path=path))


def codex_rows(tokens, **item):
    return [
        {"type": "event_msg", "payload": {"type": "task_started", "model_context_window": 100_000}},
        {"type": "token_usage_record", "payload": {"usage": {"input_tokens": tokens, "output_tokens": 0}}},
        {"type": "event_msg", "payload": {"type": "item_completed", "item": item}},
    ]


def test_codex_replaces_a_commands_output_only_when_it_can_restate_the_exit_code(ask, home):
    payload = captured("codex-PostToolUse-bash-exit1")
    assert ask("codex", payload) is None
    transcript = file_of(home / "t.jsonl", codex_rows(80_000, id=payload["tool_use_id"], exit_code=1))
    reply = ask("codex", payload | {"transcript_path": transcript})
    assert reply["reason"].startswith("Process exited with code 1\n") and "decision" not in reply
    assert link_in(reply["reason"]).read_text() == payload["tool_response"]
    assert "80% full" in context_in(reply) and len(reply["stopReason"]) < 100  # which is what the user is shown


def test_codex_leaves_a_scripts_result_alone_but_briefs_on_its_failure_and_patches(ask, home, daemon):
    payload = captured("codex-PostToolUse-codemode", session_id="s")
    transcript = file_of(home / "t.jsonl", codex_rows(9000, id=payload["tool_use_id"], exit_code=4))
    assert ask("codex", payload | {"transcript_path": transcript}) is None
    patch = {"command": "*** Begin Patch\n*** Update File: src/cart.py\n*** End Patch"}
    assert ask("codex", payload | {"tool_use_id": "exec-2", "tool_name": "apply_patch", "tool_input": patch}) is None
    brief = context_in(ask("codex", {"hook_event_name": "SessionStart", "source": "compact", "session_id": "s"}))
    assert "src/cart.py" in brief and "OK line 00250" in brief
    assert not daemon.logged("tiered")


def test_codex_keeps_an_mcp_result_that_holds_an_image(ask):
    payload = captured("codex-PostToolUse-mcp", tool_name="mcp__browser__snapshot")
    assert link_in(ask("codex", payload)["reason"]).exists()
    payload["tool_response"]["content"].append({"type": "image", "data": "AAAA"})
    assert ask("codex", payload) is None


def test_gemini_reads_the_summary_from_a_file_that_then_goes(ask, home):
    payload = captured("gemini-AfterTool-shell-exit1", transcript_path=file_of(home / "p/chats/t.jsonl", []))
    reply = ask("gemini", payload)
    assert "decision" not in reply
    request = reply["hookSpecificOutput"]["tailToolCallRequest"]
    file = Path(request["args"]["file_path"])
    assert file.read_text().startswith("<untrusted_context>\nOutput: [ctxd")
    assert file.read_text().endswith("\nExit Code: 1\nProcess Group PGID: 19573\n</untrusted_context>")
    assert f"Output: {link_in(file.read_text()).read_text()}\nExit Code" in payload["tool_response"]["llmContent"]
    assert file.stat().st_mode & 0o777 == 0o600

    read = {"tool_name": request["name"], "tool_input": request["args"], "original_request_name": payload["tool_name"]}
    assert ask("gemini", payload | read) is None
    assert not file.exists()


def test_gemini_leaves_a_success_alone_when_it_has_no_folder_for_the_summary(ask, daemon):
    assert ask("gemini", captured("gemini-AfterTool-shell-exit1")) is None
    assert not daemon.logged("tiered")


def test_gemini_gives_the_brief_once_for_each_compression(ask, home):
    rows = [
        {"type": "gemini", "id": "old", "tokens": {"input": 900_000}, "model": "gemini-2.5-pro"},
        {"type": "gemini", "id": "mark", "content": [{"text": "Got it. Thanks for the additional context!"}]},
    ]
    transcript = file_of(home / "p/chats/t.jsonl", rows)
    prompt = {"hook_event_name": "BeforeAgent", "session_id": "s", "prompt": "Go on.", "transcript_path": transcript}
    assert context_in(ask("gemini", prompt)).startswith(BRIEF)
    assert ask("gemini", prompt) is None


def transcript_linked_in(brief):
    return link_in(brief[brief.lower().index("transcript") :]).read_text()


def test_codexs_transcript_holds_what_was_said_and_done_and_marks_its_own_instructions(ask, home):
    items = [
        {"role": "developer", "content": "Sandbox rules."},
        {"role": "user", "content": "<environment_context>bash</environment_context>"},
        {"role": "user", "content": "Mend it."},
        {"type": "function_call", "call_id": "a", "name": "exec_command", "arguments": '{"cmd": "make"}'},
        {"type": "function_call_output", "call_id": "a", "output": "The fact."},
    ]
    path = file_of(home / "t.jsonl", [{"type": "response_item", "payload": item} for item in items])
    start = {"hook_event_name": "SessionStart", "source": "compact", "session_id": "s", "transcript_path": path}
    stored = transcript_linked_in(context_in(ask("codex", start)))
    assert all(text in stored for text in ("Mend it.", "make", "The fact."))
    assert "Sandbox rules." not in stored and re.search(r"agent, not the user .*\n<environment_context>", stored)


def test_geminis_transcript_holds_each_turn_once(ask, home):
    call = {"id": "a", "name": "read_file", "args": {"file_path": "x"}}
    result = [{"functionResponse": {"id": "a", "name": "read_file", "response": {"output": "The fact."}}}]
    rows = [
        {"type": "user", "id": "1", "content": [{"text": "Mend it."}, {"text": "<hook_context>Hurry.</hook_context>"}]},
        {"type": "gemini", "id": "2", "content": "I will look.", "toolCalls": [call]},
        {"type": "gemini", "id": "2", "content": "I will look.", "toolCalls": [call | {"result": result}]},
        {"$set": {}},
        {"type": "user", "id": "3", "content": [{"text": "A summary."}]},
        {"type": "gemini", "id": "4", "content": [{"text": "Got it. Thanks for the additional context!"}]},
        {"type": "user", "id": "5", "content": [{"text": "Mend it."}]},
    ]
    prompt = {"hook_event_name": "BeforeAgent", "session_id": "s", "transcript_path": file_of(home / "t.jsonl", rows)}
    stored = transcript_linked_in(context_in(ask("gemini", prompt)))
    assert [stored.count(text) for text in ("Mend it.", "I will look.", "The fact.")] == [1, 1, 1]
    assert re.search(r"agent, not the user .*\n<hook_context>Hurry", stored) and "A summary." not in stored


def test_opencode_stores_the_whole_and_keeps_a_note_of_a_timeout(ask, home):
    payload = captured("opencode-tool.execute.after-bash-truncated")
    note = "\n\n<shell_metadata>\nshell tool terminated command after exceeding timeout\n</shell_metadata>"
    payload["output"]["output"] += note
    payload["output"]["metadata"]["outputPath"] = file_of(home / "whole", log_of(3000))
    summary = ask("opencode", payload)["output"]
    assert summary.endswith(note) and link_in(summary).read_text() == log_of(3000)


def test_opencode_takes_no_usage_from_a_summary_call(ask):
    info = {"modelID": "m1", "tokens": {"input": 10_000, "output": 500, "cache": {"read": 69_500}}}
    given = {"sessionID": "s", "limit": {"context": 400_000, "input": 100_000}}
    assert ask("opencode", {"hook": "usage", "input": given | {"info": info | {"summary": True}}}) is None
    assert "80% full" in ask("opencode", {"hook": "usage", "input": given | {"info": info}})["notice"]


@pytest.mark.parametrize("genuine", [True, False])
def test_pi_reads_a_saved_output_only_if_it_ends_as_the_shown_one_does(ask, home, genuine):
    payload = captured("pi-tool_result-bash-truncated")
    block = payload["event"]["content"][0]
    whole = log_of(3000) + (block["text"].partition("\n\n[Showing")[0] if genuine else "")
    saved = file_of(home / "pi-bash-1a.log", whole)
    block["text"] = block["text"].replace(payload["event"]["details"]["fullOutputPath"], saved)
    (replaced,) = ask("pi", payload)["content"]
    assert link_in(replaced["text"]).read_text() == (whole if genuine else block["text"])


def test_reads_and_hooks_that_come_before_a_tool_get_no_reply(ask):
    for name in ("claude-PostToolUse-read", "gemini-AfterTool-read", "claude-PreToolUse", "codex-PreToolUse"):
        assert ask(name.partition("-")[0], captured(name)) is None


def damaged(value):
    """The value with one of its parts, or itself, of another type."""
    yield from (None, 7, "", [None], {"x": []})
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in damaged(value[key]):
                changed = value.copy()
                changed[key] = part
                yield changed


def test_a_payload_of_any_shape_is_answered_or_refused_for_a_stated_reason(ask):
    for name in CAPTURES:
        for payload in filter(lambda payload: isinstance(payload, dict), damaged(captured(name))):
            try:
                ask(name.partition("-")[0], payload)
            except CtxdError as error:
                assert str(error).startswith("the hook's payload "), (name, payload)


def test_an_unknown_agent_is_told_the_known_ones(ask):
    with pytest.raises(CtxdError, match=", ".join(HOOKED)):
        ask("../claude", {})
