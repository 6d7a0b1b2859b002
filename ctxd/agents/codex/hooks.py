"""Codex's command hooks. What their payloads lack, such as exit codes, comes from the transcript."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from ctxd.agents.agent_files import history_in, search_with_latest_steps
from ctxd.agents.codex import saved
from ctxd.agents.codex.items import with_exit_code
from ctxd.agents.codex.stream import usage_of
from ctxd.agents.hook_call import HookCall, call_in, result_of
from ctxd.agents.host import Host
from ctxd.apis import RESPONSES
from ctxd.events import Failure, Keep, ToolCall, Usage
from ctxd.formats.content import words
from ctxd.formats.fields import Json, integer, mapping, objects, positive, string
from ctxd.history import History

_MCP_CUT_BYTES = 40_000
_SHORTENED = "ctxd shortened this output for the model, with a link to all of it. The turn goes on."
_SCRIPTED = "exec-"  # the id of a call made by a code-mode script, whose result goes to the script and not the model


@dataclass
class _Tail:
    usage: Usage | None = None
    window: int | None = None
    said: str = ""
    item: Json | None = None  # the finished call


async def answer(payload: Json, host: Host) -> Json | None:
    event = string(payload.get("hook_event_name"))
    hook = HookCall.of_command_hook(host, "codex", payload)
    call = call_in(payload)
    replacement = None
    match event:
        case "PostToolUse":
            tail = await _catch_up(hook, payload, call)
            replacement = await _tier(hook, call, payload.get("tool_response"), tail.item or {})
        case "UserPromptSubmit":
            await _catch_up(hook, payload, call)
            await hook.prompt(payload.get("prompt"))
        case "SessionStart" if payload.get("source") == "compact":
            await hook.compacted(history=lambda: history_in(payload.get("transcript_path"), RESPONSES, saved.messages))
        case "PostModelRequest" if payload.get("kind") == "sampling":
            await _report_call(hook, payload)
            return hook.hook_reply(event)
        case "Stop":
            _, steps = await _tail_and_steps(payload, call)
            await hook.submit(steps)
            await hook.said(payload.get("last_assistant_message"))
    reply = hook.hook_reply(event, additionalContext=hook.notice)
    # After a tool, `continue: false` stops nothing: the model gets `reason` as the result, and the user `stopReason`.
    return (
        (reply or {}) | {"continue": False, "reason": replacement, "stopReason": _SHORTENED} if replacement else reply
    )


async def _report_call(hook: HookCall, payload: Json) -> None:
    """No reply to this hook reaches the model, so a threshold waits for the next that does."""
    if not hook.agent and payload.get("thread_id") != hook.session:  # a side thread, as for a title
        return
    if payload.get("status") == "failed":
        await hook.submit(Failure(message=string(payload.get("error"))))
    elif usage := mapping(payload.get("token_usage")):
        await hook.submit(replace(usage_of(usage), may_warn=False))


async def _catch_up(hook: HookCall, payload: Json, call: ToolCall) -> _Tail:
    tail, steps = await _tail_and_steps(payload, call)
    await hook.window(tail.window)
    await hook.submit(steps)
    await hook.said(tail.said)
    if tail.usage:
        await hook.submit(tail.usage)
    return tail


async def _tail_and_steps(payload: Json, call: ToolCall) -> tuple[_Tail, History]:
    """The steps are needed because no hook tells of a script and what it prints, an MCP error, or a refused call."""
    path, search = payload.get("transcript_path"), partial(_read_tail, call_id=call.id)
    return await search_with_latest_steps(path, search, RESPONSES, saved.latest_messages)


def _read_tail(rows: Iterator[Json], call_id: str) -> _Tail:
    tail = _Tail()
    for row in rows:
        body = mapping(row.get("payload"))
        if row.get("type") == "compacted":
            break
        if row.get("type") == "token_usage_record" and not tail.usage:
            tail.usage = usage_of(mapping(body.get("usage")))
        elif body.get("type") == "item_completed" and mapping(body.get("item")).get("id") == call_id:
            tail.item = body["item"]
        elif body.get("role") == "assistant":
            tail.said = tail.said or words(body.get("content"))
        tail.window = tail.window or positive((mapping(body.get("info")) or body).get("model_context_window"))
        if tail.usage and tail.window and (tail.item or not call_id):
            break
    return tail


async def _tier(hook: HookCall, call: ToolCall, response: object, item: Json) -> str | None:
    scripted = call.id.startswith(_SCRIPTED)
    keep: Keep = "bound for a program" if scripted else "not replaceable"
    if call.tool == "apply_patch":
        await hook.note(replace(result_of(call), command=None), string(response), keep)  # its command is the patch
        return None
    if isinstance(response, dict):
        text, hook.cut_bytes = _mcp_text(response), _MCP_CUT_BYTES
        result = result_of(call, failed=response.get("isError") is True)
        if text and not result.failed and not scripted:
            return await hook.tier(result, text)
        await hook.note(result, text or "", keep)
        return None
    text, exit_code = string(response), integer(item.get("exit_code"))
    result = result_of(call, exit_code=exit_code)
    if exit_code is None or scripted:  # a replacement also removes the line with the exit code
        await hook.note(result, text, keep)
        return None
    recorded = string(item.get("aggregated_output"))
    summary = await hook.tier(result, text, recorded if len(recorded) > len(text) else None)
    return summary and with_exit_code(summary, exit_code)


def _mcp_text(response: Json) -> str | None:
    """All that the model would get of an MCP result; None when some of it is not text."""
    if any(block.get("type") != "text" for _, block in objects(response.get("content"))):
        return None
    text, structured = words(response.get("content")), response.get("structuredContent")
    if not structured or list(mapping(structured).values()) == [text]:
        return text
    return json.dumps(structured, ensure_ascii=False)
