"""The hooks that plugin.js passes on, as `{hook, input, output}`."""

import re

from ctxd.agents.agent_files import saved_output
from ctxd.agents.fitting import answer_call
from ctxd.agents.hook_call import HookCall, reply_of, result_of
from ctxd.agents.host import Host
from ctxd.agents.opencode.limit import limit_of, window_of
from ctxd.agents.opencode.stream import failure_in, is_from_script, usage_of
from ctxd.agents.stamps import refuse_if_stale
from ctxd.formats.calls import tool_call
from ctxd.formats.content import words
from ctxd.formats.fields import Json, integer, mapping, objects, string

PROTOCOL = 1  # of plugin.js
_MCP_CUT_BYTES = 51_200
_SHELL_NOTE = re.compile(r"\n\n<(bash|shell)_metadata>\n.{0,2000}</\1_metadata>\s*\Z", re.DOTALL)  # as after a timeout


async def answer(payload: Json, host: Host) -> Json | None:
    given, output = mapping(payload.get("input")), mapping(payload.get("output"))
    info = mapping(given.get("info"))
    hook = HookCall(host, "opencode", given.get("sessionID"), model=info.get("modelID"), cwd=payload.get("cwd"))
    event = payload.get("hook", "tool.execute.after")  # opencode's own arguments, as `ctxd hook` takes them, name none
    refuse_if_stale(hook, payload, PROTOCOL, looks_stale=_looks_stale(event, payload))
    hook.has_cuts = payload.get("fitted") is True and hook.may_cut
    hook.takes_long_notice = True
    match event:
        case "tool.execute.after" | "tool.error":
            return await _tier(hook, given, output, failed=event == "tool.error")
        case "chat.message":
            for _, part in objects(output.get("parts")):  # each may have its own author
                if not part.get("synthetic"):
                    await hook.prompt(part.get("text"))
        case "usage" if not info.get("summary"):  # a summary's call measures the history that it replaced
            await _report_usage(hook, mapping(info.get("tokens")), mapping(given.get("limit")))
        case "text.complete" if given.get("summary"):
            await hook.compacted()
        case "text.complete":
            await hook.said(output.get("text"))
        case "model.call":
            return await answer_call(hook, output, window_of(mapping(given.get("limit"))), limit_of(given))
        case "session.error":
            await hook.submit(failure_in(given))
            return reply_of(line=hook.way_out)  # opencode answers an overflow by compacting, and the brief follows that
    return reply_of(notice=hook.notice, line=hook.line)


def _looks_stale(event: object, payload: Json) -> bool:
    if event == "model.call":
        return "fitted" in payload and "outputCap" not in mapping(payload.get("input"))
    return event == "chat.message" and "cwd" not in payload


async def _report_usage(hook: HookCall, tokens: Json, limit: Json) -> None:
    await hook.window(window_of(limit))
    await hook.submit(usage_of(tokens))


async def _tier(hook: HookCall, given: Json, output: Json, *, failed: bool) -> Json | None:
    call = tool_call(given.get("callID"), given.get("tool"), given.get("args"))
    metadata = mapping(output.get("metadata"))
    result = result_of(call, exit_code=integer(metadata.get("exit")), failed=failed)
    if is_from_script(call.id):
        await hook.note(result, words(output.get("content") or output.get("output")), "bound for a program")
        return None
    if output.get("content"):
        hook.cut_bytes = _MCP_CUT_BYTES
        return reply_of(content=await hook.tier_content(result, output["content"]), notice=hook.notice, line=hook.line)
    text = string(output.get("output"))
    note = found[0] if (found := _SHELL_NOTE.search(text[-2100:])) else ""
    whole = await saved_output(string(metadata.get("outputPath")))
    summary = await hook.tier(result, text.removesuffix(note), whole)
    return reply_of(output=summary and summary + note, notice=hook.notice, line=hook.line)
