"""Gemini CLI's command hooks. Usage and compactions come from the transcript.

No hook can rewrite a result, but one can have another tool's result take its place. So a summary goes
into a file in Gemini's own temporary folder, which its `read_file` may open without asking.
Where it might not, the output stays whole. Gemini clips old results and no hook hears of it, so each is stored at once.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from anyio import to_thread
from msgspec.structs import replace

from ctxd.agents.agent_files import history_in, search_with_latest_steps
from ctxd.agents.gemini import clipping, saved, tail_calls
from ctxd.agents.gemini.stream import SHELL, marks_compression, stated_status, usage_of
from ctxd.agents.hook_call import HookCall, result_of
from ctxd.agents.host import Host
from ctxd.apis import GEMINI
from ctxd.events import ToolCall, Usage
from ctxd.formats.calls import tool_call
from ctxd.formats.content import texts, words
from ctxd.formats.fields import Json, mapping, objects, positive, string
from ctxd.history import History
from ctxd.tiers.policy import is_fetched, is_too_small

_CUT_BYTES = 40_000
_SUMMARY_PREFIX = "ctxd-summary-"
_UNTRUSTED = re.compile(r"(<untrusted_context[^>\n]{0,200}>\n)(.*)(\n</untrusted_context>)", re.DOTALL)


@dataclass
class _Tail:
    usage: Usage | None = None
    said: str = ""
    called_at: float = 0  # when the main agent's model last answered
    compression: str | None = None  # its id, if at most one model call has followed it


async def answer(payload: Json, host: Host) -> Json | None:
    event = string(payload.get("hook_event_name"))
    hook = HookCall.of_command_hook(host, "gemini", payload)
    call = tool_call(None, payload.get("tool_name"), payload.get("tool_input"))
    folder = _temporary_folder(string(payload.get("transcript_path")))
    match event:
        case "AfterTool" if payload.get("original_request_name") and _is_summary(call.path, folder):
            await to_thread.run_sync(_remove, string(call.path))
        case "AfterTool":
            tail, brief = await _catch_up(hook, payload)
            return await _tier(hook, call, payload, tail, brief)
        case "BeforeAgent":
            _, brief = await _catch_up(hook, payload)
            await hook.prompt(payload.get("prompt"))
            return hook.hook_reply(event, additionalContext=brief or hook.notice)
        case "AfterAgent":
            tail, steps = await _tail_and_steps(payload.get("transcript_path"))
            await hook.submit(steps)
            await hook.said(tail.said if tail.usage else payload.get("prompt_response"))  # which joins a turn's answers
            if tail.usage:
                await hook.submit(replace(tail.usage, may_warn=False))
    return None


async def _catch_up(hook: HookCall, payload: Json) -> tuple[_Tail, str | None]:
    """Reports the latest model call. It comes with the brief if a compression came just before it."""
    path = payload.get("transcript_path")
    tail, steps = await _tail_and_steps(path)
    brief = None
    if tail.compression:  # no hook marks one, so several may find the same in the transcript
        await hook.compacted(tail.compression, lambda: history_in(path, GEMINI, saved.messages))
        brief, hook.notice = hook.notice, None
    await hook.submit(steps)
    await hook.said(tail.said)
    if tail.usage:
        await hook.submit(tail.usage)
    return tail, brief


async def _tail_and_steps(path: object) -> tuple[_Tail, History]:
    """The steps are needed because no hook tells of a call that is refused or has bad arguments."""
    return await search_with_latest_steps(path, _read_tail, GEMINI, saved.latest_messages)


def _read_tail(rows: Iterator[Json]) -> _Tail:
    tail, latest_id = _Tail(), None
    for row in rows:
        if row.get("type") != "gemini":
            continue
        if not (usage := usage_of(row)):
            if marks_compression(row):
                tail.compression = string(row.get("id"))
                break
        elif not tail.usage:
            tail.usage, tail.said, latest_id = usage, words(row.get("content")), row.get("id")
            with contextlib.suppress(ValueError):
                tail.called_at = datetime.fromisoformat(string(row.get("timestamp"))).timestamp()
        elif row.get("id") != latest_id:  # a call's row is repeated as its tools progress
            break
    return tail


async def _tier(hook: HookCall, call: ToolCall, payload: Json, tail: _Tail, brief: str | None) -> Json | None:
    hook.cut_bytes = _CUT_BYTES
    response, folder = mapping(payload.get("tool_response")), _temporary_folder(string(payload.get("transcript_path")))
    error = string(mapping(response.get("error")).get("message"))
    content = error or response.get("llmContent")  # of a failed call the model gets only the error
    all_text = len(texts(content, ())) == (len(content) if isinstance(content, list) else 1)
    replacement = None
    needs_read = not (error or is_too_small(words(content)))
    if all_text and (not needs_read or await to_thread.run_sync(_may_read, folder, payload, tail.called_at)):
        replacement = await _tier_text(hook, call, words(content), failed=bool(error))
    else:
        await hook.note(result_of(call), words(content))
    if not (replacement or is_fetched(result_of(call), hook.config)):
        await _store(hook, call, content)
    notice = "\n\n".join(filter(None, (brief, hook.notice))) or None
    if error and (replacement or notice):  # it is an error already, and stays one
        return {"decision": "block", "reason": "\n\n".join(filter(None, (replacement or error, notice)))}
    if replacement and (path := await to_thread.run_sync(_write_summary, folder, replacement, notice)):
        return hook.hook_reply("AfterTool", tailToolCallRequest={"name": tail_calls.TOOL, "args": {"file_path": path}})
    return hook.hook_reply("AfterTool", additionalContext=notice)


async def _tier_text(hook: HookCall, call: ToolCall, text: str, *, failed: bool) -> str | None:
    """Gemini's marks around the output stay: that it is untrusted, and how the command ended."""
    wrapped = _UNTRUSTED.fullmatch(text)
    before, output, after = wrapped.groups() if wrapped else ("", text, "")
    exit_code = None
    if call.tool == SHELL and output.startswith("Output: "):
        exit_code, status = stated_status(output)
        before, output, after = (
            f"{before}Output: ",
            output.removeprefix("Output: ").removesuffix(status),
            status + after,
        )
    summary = await hook.tier(result_of(call, exit_code=exit_code, failed=failed), output)
    return summary and before + summary.replace("</untrusted_context>", "&lt;/untrusted_context&gt;") + after


async def _store(hook: HookCall, call: ToolCall, content: object) -> None:
    given = [part for _, part in objects(content if isinstance(content, list) else [content])]
    files = [part for part in given if "inlineData" in part]
    if files or len(words(content)) >= clipping.MIN_CLIPPED_CHARS:
        result = {"functionResponse": {"name": call.tool, "response": {"output": words(content)}}}
        await hook.submit(clipping.end_of_history([result, *files]))


def _may_read(folder: str, payload: Json, called_at: float) -> bool:
    """Whether a `read_file` of a summary is sure to take this call's place."""
    sub_agents = Path(folder, "chats", re.sub(r"[^\w-]", "_", string(payload.get("session_id")), flags=re.ASCII))
    return (
        os.access(folder, os.W_OK)
        and not tail_calls.has_sub_agent_worked(sub_agents, called_at)
        and tail_calls.will_run(Path(folder), Path(string(payload.get("cwd"))), positive(payload.get("gemini_pid")))
    )


def _temporary_folder(transcript_path: str) -> str:
    folder, chats, _ = transcript_path.rpartition("/chats/")
    return folder if chats and os.path.isabs(folder) and "\0" not in folder else ""


def _is_summary(path: str | None, folder: str) -> bool:
    parent, file = os.path.split(path or "")
    return bool(folder) and parent == folder and file.startswith(_SUMMARY_PREFIX)


def _write_summary(folder: str, summary: str, notice: str | None) -> str | None:
    text = f"{summary}\n\n{notice}" if notice else summary
    if not tail_calls.shows_whole(text):
        return None
    try:
        fd, path = tempfile.mkstemp(".txt", _SUMMARY_PREFIX, folder)
        with open(fd, "w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(text)
    except OSError:
        return None
    return path


def _remove(path: str) -> None:
    with contextlib.suppress(OSError, ValueError):
        os.unlink(path)
