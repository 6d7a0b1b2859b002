"""The daemon's half of notes.js: the message that asks for notes, and what came of it."""

from anyio import to_thread

from ctxd.agents.hook_call import HookCall
from ctxd.apis import read_request
from ctxd.apis.answers import Answer, read_answer
from ctxd.events import Noted, Usage
from ctxd.formats.fields import Json, name, string
from ctxd.refs import to_bytes


async def question(hook: HookCall, body: str, *, can_ask: bool) -> Json | None:
    """`body` is the agent's own request, before any cut."""
    request = read_request(to_bytes(body))
    if request is None or request.history.want != "fit":
        return None
    asked = await hook.question(request.history, can_ask=can_ask)
    return {"id": asked.id, "message": request.history.shape.say(asked.text, None)} if asked else None


async def noted(report: Json) -> Noted:
    """The report has the provider's reply as it came, or else the reason why there is none."""
    if failure := name(report.get("failure")):
        return Noted(id=string(report["answers"]), failure=failure)
    answer = await to_thread.run_sync(read_answer, to_bytes(string(report.get("reply"))))
    usage, failure = answer.usage or Usage(input_tokens=0), _failure(answer)
    return Noted(
        id=string(report.get("answers")), text="" if failure else answer.words, failure=failure,
        input_tokens=usage.input_tokens, output_tokens=usage.output_tokens,
    )  # fmt: skip


def _failure(answer: Answer) -> str | None:
    if answer.has_failed:
        return "the answer was an error"
    if answer.calls_a_tool:
        return "the answer was a tool call"
    return None if answer.has_ended else "the answer broke off"
