"""The events that extension.js passes on, as `{event, ctx}`."""

import re

from ctxd.agents.agent_files import saved_output
from ctxd.agents.fitting import answer_call
from ctxd.agents.hook_call import HookCall, reply_of, result_of
from ctxd.agents.host import Host
from ctxd.agents.pi.limit import limit_of
from ctxd.agents.pi.stream import stated_status, usage_of
from ctxd.agents.stamps import refuse_if_stale
from ctxd.events import Failure
from ctxd.formats.calls import tool_call
from ctxd.formats.content import words
from ctxd.formats.fields import Json, mapping, positive, string

PROTOCOL = 1  # of extension.js
_CUT = re.compile(r"\[Showing .{1,200}\. Full output: (/.*pi-bash-\w+\.log)\]")


async def answer(payload: Json, host: Host) -> Json | None:
    event, context = mapping(payload.get("event")), mapping(payload.get("ctx"))
    hook = HookCall(host, "pi", context.get("sessionId"), model=context.get("model"), cwd=context.get("cwd"))
    refuse_if_stale(hook, payload, PROTOCOL, looks_stale=_looks_stale(event, context))
    hook.has_cuts = context.get("fitted") is True and hook.may_cut
    hook.takes_long_notice = True
    content = None
    match event.get("type"):
        case "before_agent_start":
            await hook.prompt(event.get("prompt"))
            await _catch_up(hook, context)
        case "tool_result":
            await _catch_up(hook, context)
            content = await _tier(hook, event)
        case "message_end":
            message = mapping(event.get("message"))
            await hook.said(words(message.get("content")))
            if message.get("stopReason") == "error":
                await hook.submit(Failure(message=string(message.get("errorMessage"))))
            return reply_of(line=hook.way_out)  # pi answers an overflow by compacting, and the brief follows that
        case "model_call":
            window = positive(mapping(context.get("contextUsage")).get("contextWindow"))
            return await answer_call(hook, event, window, limit_of(mapping(event.get("limit"))))
        case "session_compact":
            await hook.compacted()
    return reply_of(content=content, notice=hook.notice, line=hook.line)


def _looks_stale(event: Json, context: Json) -> bool:
    if event.get("type") == "model_call":
        return "fitted" in context and "limit" not in event
    return event.get("type") == "before_agent_start" and "contextUsage" in context and "usage" not in context


async def _catch_up(hook: HookCall, context: Json) -> None:
    await hook.window(mapping(context.get("contextUsage")).get("contextWindow"))
    usage = usage_of(mapping(context.get("usage")))
    if usage.input_tokens:
        await hook.submit(usage)


async def _tier(hook: HookCall, event: Json) -> object:
    call = tool_call(event.get("toolCallId"), event.get("toolName"), event.get("input"))
    content, failed = event.get("content"), event.get("isError") is True
    if event.get("parentToolCallId"):  # a script made the call, and reads the result
        await hook.note(result_of(call, failed=failed), words(content), "bound for a program")
        return None
    if call.tool != "bash" or not isinstance(content, list) or len(content) != 1:
        return await hook.tier_content(result_of(call, failed=failed), content)
    exit_code, status = stated_status(words(content)) if failed else (0, "")
    ending = status and f"\n\n{status}"
    text = words(content).removesuffix(ending)
    tail, _, last_paragraph = text.rpartition("\n\n")
    cut = _CUT.fullmatch(last_paragraph)
    whole = await saved_output(cut[1]) if cut else None
    if whole and not whole.rstrip().endswith(tail.rstrip()[-1000:] or "\0"):  # an output can forge the notice
        whole = None
    summary = await hook.tier(result_of(call, exit_code=exit_code, failed=failed), text, whole)
    return summary and [{"type": "text", "text": summary + ending}]
