"""Claude Code's command hooks, and the `session.*` payloads that register.js sends in the same style."""

import json
import os
from collections.abc import Iterator

from msgspec.structs import replace

from ctxd.agents.agent_files import search_transcript
from ctxd.agents.claude import breaks, restored, results, rows
from ctxd.agents.claude.limit import ANSWER_TOKENS, limit_of, usable_window
from ctxd.agents.claude.stream import usage_of
from ctxd.agents.hook_call import HookCall, call_in, reply_of
from ctxd.agents.host import Host
from ctxd.agents.stamps import refuse_if_stale
from ctxd.events import Event, Failure, Noted, Said, Usage
from ctxd.formats.content import words
from ctxd.formats.fields import Json, mapping, objects, positive, string
from ctxd.framing import jsontext
from ctxd.history import History, Message

PROTOCOL = 1  # of register.js
_EARLY = 0.8  # of Claude Code's own limit: a compaction below this is one that ctxd brought forward
_ESTIMATED_BYTES = 4  # to a token, in its estimate of the system prompt and the tools
_NO_ANSWER = {
    "api-error": "the provider did not answer",
    "aborted": "the request was cut short",
    "refused": "Claude Code would not send the request",
}


async def answer(payload: Json, host: Host) -> Json | None:
    event = string(payload.get("hook_event_name"))
    hook = HookCall.of_command_hook(host, "claude", payload)
    if event.startswith("session."):
        return await _answer_module(hook, event, payload)
    call = call_in(payload)
    if event in ("PostToolUse", "PostToolUseFailure", "UserPromptSubmit"):
        await hook.window(_usable_window(payload))
        await _catch_up(hook, payload)
    output = None
    match event:
        case "PostToolUse":
            output = await results.tier_record(hook, call, payload.get("tool_response"))
        case "PostToolUseFailure":
            await results.note_failure(hook, call, string(payload.get("error")))
        case "UserPromptSubmit":
            await hook.prompt(payload.get("prompt"))
        case "SessionStart" if payload.get("source") == "compact":
            await hook.compacted()
        case "Stop":
            await hook.said(payload.get("last_assistant_message"))
            return None
        case "StopFailure" if not hook.agent:  # with an agent id it is a summariser's attempt at the same failure
            await hook.submit(Failure(message=string(payload.get("error_details") or payload.get("error"))))
            return None
    return hook.hook_reply(event, updatedToolOutput=output, additionalContext=hook.notice)


async def _answer_module(hook: HookCall, event: str, payload: Json) -> Json | None:
    # By the main agent's first result, the module has read Claude Code's limit.
    owes_limit = event == "session.append" and not hook.agent and bool({"can_cut", "context_tokens"} & payload.keys())
    refuse_if_stale(hook, payload, PROTOCOL, looks_stale=owes_limit and not payload.get("limit"))
    if isinstance(said := payload.get("said"), list):
        for text in said:
            await hook.said(text)
    match event:
        case "session.said":
            return None
        case "session.question":
            question = await hook.question(_history(payload, has_earlier_rows=bool(hook.agent))[0], can_ask=True)
            return {"question": {"id": question.id, "text": question.text}} if question else None
        case "session.noted":
            await hook.submit(_noted(string(payload.get("id")), mapping(payload.get("result"))))
            return None
        case "session.break":
            return {"would_cut": True} if await _would_cut_after_break(hook, payload) else None
        case "session.idle":
            return {"cuts_on_return": True} if hook.config.history.cuts_after_break else None
        case "session.failed":  # the command hook tells of the failure itself, but its reply is not shown
            return reply_of(systemMessage=hook.way_out_of(string(payload.get("said"))))
    return await _answer_step(hook, event, payload)


async def _answer_step(hook: HookCall, event: str, payload: Json) -> Json | None:
    """For a result, a prompt or a compaction. The reply also says where the next cut is due."""
    facts = mapping(payload.get("limit"))
    hook.takes_long_notice = True  # Claude Code moves only a command hook's long context into a file
    limit = limit_of(facts) if facts else None
    await hook.window(_usable_window(payload), limit)
    cut_at = await hook.cut_at()
    hook.has_cuts = bool(cut_at and payload.get("can_cut"))
    hook.must_fit = hook.has_cuts and payload.get("must_fit") is True
    reply: Json = {}
    if event != "session.compacted":
        await _catch_up(hook, payload)
    match event:
        case "session.append":
            failed, folder = payload.get("is_error") is True, os.path.join(_session_folder(payload), "tool-results")
            reply["content"] = await results.tier_block(
                hook, call_in(payload), payload.get("content"), failed=failed, folder=folder
            )
        case "session.prompt":
            past, present = (_encoded(payload.get(key)) for key in ("api", "window"))
            if past:
                await hook.submit(History(shape=rows.SHAPE, messages=past, want="repeat", results_seen=True))
            await hook.prompt(payload.get("prompt"), (past or present) if hook.has_cuts else ())
            if cut_at and hook.has_cuts and breaks.is_worth_trying(mapping(payload.get("cache")), cut_at, hook.config):
                reply["may_be_cold"] = True
        case "session.compacted":
            await hook.compacted()
        case "session.compact" if cut_at:
            reply = await _cut(hook, payload)
            reply["early"] = bool(limit and limit.tokens and cut_at < _EARLY * limit.tokens)
    if hook.has_cuts and event in ("session.append", "session.prompt") and await hook.notes_are_due(can_ask=True):
        reply["notes_are_due"] = True
    if hook.has_cuts and cut_at and (window := usable_window(facts)):
        reply["cut_percent"] = min(100, round(100 * cut_at / window, 2))
    return reply_of(**reply, notice=hook.notice, systemMessage=hook.line)


async def _would_cut_after_break(hook: HookCall, payload: Json) -> bool:
    """Tries the cut with the prompt added, since that is not among the rows yet."""
    prompt = string(payload.get("prompt"))
    if breaks.would_cost_thinking(prompt, payload.get("api")):
        return False
    past = [row for _, row in objects(payload.get("rows"))]
    history, _ = _history(payload | {"rows": [*past, {"role": "user", "text": prompt}]})
    outcome = await hook.submit(breaks.timed(replace(history, want="try break"), mapping(payload.get("cache"))))
    return outcome.would_cut


async def _cut(hook: HookCall, payload: Json) -> Json:
    history, messages = _history(payload)
    if cache := mapping(payload.get("cache")):
        history = breaks.timed(replace(history, want="break"), cache)
    else:
        overflowed = payload.get("overflowed") is True
        history = replace(history, want="cut deep" if payload.get("rapid") else "cut", overflowed=overflowed)
    outcome = await hook.submit(history)
    if outcome.messages is None:
        return {} if outcome.notice else {"fits": True}
    sizes = {"before": outcome.signal.before, "after": outcome.signal.after} if outcome.signal else {}
    offered, work = [row for _, row in objects(payload.get("rows"))], mapping(payload.get("work"))
    return {"rows": restored.with_note(rows.as_rows(outcome.messages, messages), offered, messages, work), **sizes}


def _history(payload: Json, *, has_earlier_rows: bool = False) -> tuple[History, list[Message]]:
    """Notes and cuts must both build it here, since a cut finds its notes by the turns that the two share."""
    offered, api = ([each for _, each in objects(payload.get(key))] for key in ("rows", "api"))
    present = rows.since_compaction(offered, api) if has_earlier_rows else offered
    messages = rows.as_messages(present, api, string(payload.get("model")))
    fixed_bytes = (positive(payload.get("fixed_tokens")) or 0) * _ESTIMATED_BYTES
    history = History(
        shape=rows.SHAPE,
        messages=[json.dumps(message).encode() for message in messages],
        other_bytes=fixed_bytes + rows.reminder_bytes(api) + restored.most_bytes(mapping(payload.get("work"))),
        results_seen=True,
    )
    return history, messages


def _encoded(messages: object) -> tuple[bytes, ...]:
    return tuple(jsontext.encode(message) for _, message in objects(messages))


def _noted(id: str, result: Json) -> Noted:
    """The outcome of a request for notes, from the result of `$.model.stream`."""
    usage = usage_of(result) or Usage(input_tokens=0)
    spent = Noted(id=id, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    if any(block.get("type") == "tool_use" for _, block in objects(result.get("content"))):
        return replace(spent, failure="the answer was a tool call")
    if status := positive(result.get("status")):
        return replace(spent, failure=f"HTTP {status}")
    return replace(spent, text=string(result.get("text")), failure=_NO_ANSWER.get(string(result.get("reason"))))


def _usable_window(payload: Json) -> int | None:
    window = positive(mapping(payload.get("context_window")).get("context_window_size"))
    return positive((window or 0) - ANSWER_TOKENS)


def _session_folder(payload: Json) -> str:
    return string(payload.get("transcript_path")).removesuffix(".jsonl")


async def _catch_up(hook: HookCall, payload: Json) -> None:
    transcript = payload.get("transcript_path")
    if hook.agent:
        transcript = os.path.join(_session_folder(payload), "subagents", f"agent-{hook.agent}.jsonl")
    events = await search_transcript(transcript, _latest_call)
    if "said" in payload:  # what the module tells does not wait for the transcript
        events = [event for event in events if isinstance(event, Usage)]
    if usage := usage_of(mapping(payload.get("call"))):
        events = [event for event in events if not isinstance(event, Usage)] + [usage]
    for event in events:
        await hook.submit(event)


def _latest_call(transcript: Iterator[Json]) -> list[Event]:
    """The usage and the words of the last model call since any compaction."""
    events: list[Event] = []
    call_id = None
    for row in transcript:
        message = mapping(row.get("message"))
        if row.get("subtype") == "compact_boundary":
            break
        if row.get("type") != "assistant" or not (usage := usage_of(message)):
            continue
        if not events:
            call_id, events = message.get("id"), [usage]
        if message.get("id") != call_id:
            break
        if text := words(message.get("content")):
            return [*events, Said(text=text)]
    return events
