"""The hooks that plugin.js passes on, as `{hook, input, output}`."""

import re

from ctxd.agents.agent_files import saved_output
from ctxd.agents.conversation import Conversation, reply_of, result_of
from ctxd.agents.fitting import answer_call
from ctxd.agents.host import Host
from ctxd.dialects.agents.opencode import call_size, failure_in, is_from_script
from ctxd.dialects.calls import changed_files, patched_paths, tool_call
from ctxd.dialects.content import words
from ctxd.dialects.fields import Json, integer, mapping, objects, positive, string
from ctxd.events import Usage

_MCP_CUT_BYTES = 51_200
_MAX_OUTPUT_TOKENS, _MAX_RESERVE_TOKENS = 32_000, 20_000
_SHELL_NOTE = re.compile(r"\n\n<(bash|shell)_metadata>\n.{0,2000}</\1_metadata>\s*\Z", re.DOTALL)  # as after a timeout


async def answer(payload: Json, host: Host) -> Json | None:
    given, output = mapping(payload.get("input")), mapping(payload.get("output"))
    info = mapping(given.get("info"))
    talk = Conversation(host, given.get("sessionID"), model=info.get("modelID"), cwd=payload.get("cwd"))
    talk.is_kept = payload.get("fitted") is True and talk.may_cut
    match hook := payload.get("hook", "tool.execute.after"):
        case "tool.execute.after" | "tool.error":
            return await _tier(talk, given, output, failed=hook == "tool.error")
        case "chat.message":
            typed = (part for _, part in objects(output.get("parts")) if not part.get("synthetic"))
            await talk.prompt("\n".join(string(part.get("text")) for part in typed))
        case "usage" if not info.get("summary"):  # a summary's call measures the history that it replaced
            await _report_usage(talk, mapping(info.get("tokens")), mapping(given.get("limit")))
        case "text.complete" if given.get("summary"):
            await talk.compacted()
        case "text.complete":
            await talk.said(output.get("text"))
        case "model.call":
            limit = mapping(given.get("limit"))
            return await answer_call(talk, output, _window(limit), _reserve(limit, mapping(given.get("compaction"))))
        case "session.error":
            await talk.submit(failure_in(given))
            return None  # opencode answers an overflow by compacting, and the brief follows that
    return reply_of(notice=talk.notice, line=talk.line)


def _window(limit: Json) -> int | None:
    return positive(limit.get("input") or limit.get("context"))


def _reserve(limit: Json, settings: Json) -> int:
    """How much of the window opencode wants free, or else it compacts."""
    if settings.get("auto") is False:
        return 0
    output = min(positive(limit.get("output")) or _MAX_OUTPUT_TOKENS, _MAX_OUTPUT_TOKENS)
    return (positive(settings.get("reserved")) or min(_MAX_RESERVE_TOKENS, output)) if limit.get("input") else output


async def _report_usage(talk: Conversation, tokens: Json, limit: Json) -> None:
    await talk.window(_window(limit))
    prompt, output = call_size(tokens)
    await talk.submit(Usage(input_tokens=prompt, output_tokens=output))


async def _tier(talk: Conversation, given: Json, output: Json, *, failed: bool) -> Json | None:
    call = tool_call(given.get("callID"), given.get("tool"), given.get("args"))
    metadata = mapping(output.get("metadata"))
    result = result_of(call, exit_code=integer(metadata.get("exit")), failed=failed)
    if is_from_script(call.id):
        await talk.note(result, words(output.get("content") or output.get("output")), "bound for a program")
        return None
    if output.get("content"):
        talk.cut_bytes = _MCP_CUT_BYTES
        return reply_of(content=await talk.tier_content(result, output["content"]), notice=talk.notice, line=talk.line)
    if not failed:
        for change in changed_files(call.id, patched_paths(mapping(given.get("args")).get("patchText"))):
            await talk.submit(change)
    text = string(output.get("output"))
    note = found[0] if (found := _SHELL_NOTE.search(text[-2100:])) else ""
    whole = await saved_output(string(metadata.get("outputPath")))
    summary = await talk.tier(result, text.removesuffix(note), whole)
    return reply_of(output=summary and summary + note, notice=talk.notice, line=talk.line)
