"""Amazon Bedrock's Converse API, with each event as the JSON object that its SDKs give."""

from collections.abc import Sequence

from ctxd.events import Event, Failure, JsonPath, ToolResult
from ctxd.formats.calls import PartialCall, tool_call
from ctxd.formats.content import SLOT, around_slot, results, spoken
from ctxd.formats.dialect import Dialect, LastFailure
from ctxd.formats.endings import stopped
from ctxd.formats.fields import Json, mapping, name, objects, string, tokens
from ctxd.formats.structured import structured_results

_EXCEPTIONS = ("validationException", "modelStreamErrorException")  # the two that may tell of an overflow


class Bedrock(Dialect):
    keys = (
        *("contentBlockStart", "contentBlockDelta", "contentBlockStop"),
        *("messageStop", "metadata", "stopReason", *_EXCEPTIONS),
    )

    def __init__(self, last_failure: LastFailure) -> None:
        super().__init__(last_failure)
        self._reason: str | None = None  # usage comes in the event after it
        self._call: PartialCall | None = None

    @staticmethod
    def ignores(kind: str, frame: Json) -> bool:
        return "contentBlockDelta" in frame and not _tool_use(frame["contentBlockDelta"], "delta")

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        if "contentBlockStart" in frame:
            use = _tool_use(frame["contentBlockStart"], "start")
            self._call = PartialCall(use.get("toolUseId"), use.get("name")) if use else None
            return []
        if self._call and "contentBlockDelta" in frame:
            self._call.add(_tool_use(frame["contentBlockDelta"], "delta").get("input"))
            return []
        if self._call and "contentBlockStop" in frame:
            call, self._call = self._call, None
            return call.finish()
        if "messageStop" in frame:
            self._reason = name(mapping(frame["messageStop"]).get("stopReason"))
            return stopped(0, 0, self._reason)
        if "inputTokens" in (usage := mapping(mapping(frame.get("metadata")).get("usage"))):
            reason, self._reason = self._reason, None
            return [event for event in _ending(usage, reason) if not isinstance(event, Failure)]
        if "inputTokens" in (usage := mapping(frame.get("usage"))) and "stopReason" in frame:
            message = mapping(mapping(frame.get("output")).get("message"))
            said = spoken("assistant", message.get("content"))
            return [*said, *block_events(message, ("output", "message")), *_ending(usage, frame["stopReason"])]
        if key := next((key for key in _EXCEPTIONS if key in frame), None):
            return [Failure(message=string(mapping(frame[key]).get("message")), code=key)]
        return None


def block_events(message: Json, at: JsonPath) -> list[Event]:
    """The calls and results in one message."""
    events: list[Event] = []
    for index, block in objects(message.get("content")):
        if call := mapping(block.get("toolUse")):
            events.append(tool_call(call.get("toolUseId"), call.get("name"), call.get("input")))
        elif result := mapping(block.get("toolResult")):
            events += _results(result, (*at, "content", index, "toolResult", "content"))
    return events


def _results(result: Json, at: JsonPath) -> list[ToolResult]:
    texts = results(result.get("content"), at, id=name(result.get("toolUseId")), failed=result.get("status") == "error")
    values: list[ToolResult] = []
    for index, block in objects(result.get("content")):
        if "json" in block:
            as_text = around_slot((*at, index), {"text": SLOT})
            values += structured_results(texts[0], block["json"], (*at, index, "json"), as_text)
    return [text for text in texts if text.text] + values if values else texts


def _tool_use(event: object, key: str) -> Json:
    return mapping(mapping(mapping(event).get(key)).get("toolUse"))


def _ending(usage: Json, reason: object) -> list[Event]:
    prompt = tokens(usage, "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens")
    return stopped(prompt, tokens(usage, "outputTokens"), reason)
