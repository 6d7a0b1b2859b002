"""The daemon's half of fitting.js: a request that a plugin is about to send, and the provider's refusal of it."""

import json

from msgspec.structs import replace

from ctxd.agents import notes
from ctxd.agents.hook_call import HookCall, reply_of
from ctxd.apis import read_request
from ctxd.events import AgentLimit, Failure
from ctxd.formats.endings import failure
from ctxd.formats.fields import Json, WrongShape, integer, mapping, seconds, string
from ctxd.refs import to_bytes, to_text


async def answer_call(hook: HookCall, call: Json, window: int | None, limit: AgentLimit) -> Json | None:
    hook.has_cuts = hook.may_cut
    can_ask = call.get("canAsk") is not False
    if "wantsQuestion" in call:
        return await notes.question(hook, string(call["wantsQuestion"]), can_ask=can_ask)
    if "answers" in call:
        await hook.submit(await notes.noted(call))
        return None
    if "error" in call:
        signal = (await hook.submit(_failure(string(call["error"]), integer(call.get("status"))))).signal
        is_refusal = signal and signal.reason == "refusal"
        return {"retry": bool(signal and signal.retry)} | ({"undo": True} if is_refusal else {})
    request = read_request(to_bytes(string(call.get("request"))))
    if request is None:
        return {"cuts": False}
    await hook.window(window, limit)
    want = request.history.want if hook.may_cut else "repeat"
    history = replace(request.history, want=want, results_seen=True, idle_s=seconds(call.get("idleS")))
    outcome = await hook.submit(history)
    messages = outcome.messages and [each if isinstance(each, int) else to_text(each) for each in outcome.messages]
    notes_are_due = want == "fit" and await hook.notes_are_due(can_ask=can_ask)
    return reply_of(cuts=want == "fit", messages=messages, line=hook.line, notes=notes_are_due or None)


def _failure(body: str, status: int | None) -> Failure:
    try:
        stated = failure(mapping(json.loads(body)))
    except (ValueError, RecursionError, WrongShape):
        stated = Failure(message=body)
    return replace(stated, status=status) if status and status >= 400 else stated
