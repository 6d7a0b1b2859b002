"""The Gemini API, on Google AI and on Vertex."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.events import Copy, Event, JsonPath, ToolResult, Usage
from ctxd.formats.calls import tool_call
from ctxd.formats.content import spoken
from ctxd.formats.copies import with_structured
from ctxd.formats.dialect import Dialect, LastFailure, Speech, attributed
from ctxd.formats.endings import stopped
from ctxd.formats.fields import Json, mapping, name, objects, string, tokens


class Gemini(Dialect):
    keys = ("candidates", "usageMetadata")

    def __init__(self, last_failure: LastFailure) -> None:
        super().__init__(last_failure)
        self._speech = Speech()
        self._finish: str | None = None  # usage may come in a chunk after the one that finishes

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        candidate = next((candidate for _, candidate in objects(frame.get("candidates"))), {})
        parts = [part for _, part in objects(mapping(candidate.get("content")).get("parts"))]
        self._speech.add(_words(parts))
        events: list[Event] = [call for part in parts for call in _calls(part)]
        usage = mapping(frame.get("usageMetadata"))
        prompt = tokens(usage, "promptTokenCount", "toolUsePromptTokenCount")
        output = tokens(usage, "candidatesTokenCount", "thoughtsTokenCount")
        if candidate:
            self._finish = name(candidate.get("finishReason"))
        if self._finish or not candidate:
            events = [*self._speech.finish(), *events]
            events += stopped(prompt, output, self._finish) if prompt or candidate else []
        elif prompt:
            events.append(Usage(input_tokens=prompt, output_tokens=output, ending="running"))
        return attributed(events, model=name(frame.get("modelVersion")))


def content_events(content: Json, at: JsonPath) -> list[Event]:
    """The words, calls and results in one turn of a request."""
    parts = [part for _, part in objects(content.get("parts"))]
    return [
        *spoken(content.get("role") or "user", _words(parts)),
        *(call for part in parts for call in _calls(part)),
        *function_results(content.get("parts"), (*at, "parts")),
    ]


def function_results(parts: object, at: JsonPath) -> list[ToolResult]:
    return [
        result
        for index, part in objects(parts)
        for key in ("functionResponse", "function_response")
        if (reply := mapping(part.get(key)))
        for result in _results(reply, (*at, index, key, "response"))
    ]


def _words(parts: list[Json]) -> str:
    return "".join(string(part.get("text")) for part in parts if not part.get("thought"))


def _calls(part: Json) -> list[Event]:
    call = mapping(part.get("functionCall") or part.get("function_call"))
    return [tool_call(call.get("id"), call.get("name"), call.get("args"))] if call else []


def _results(reply: Json, at: JsonPath) -> list[ToolResult]:
    """A response is any object, so its large strings are the texts."""
    response = reply.get("response")
    failed = bool(mapping(response).get("error"))
    blank = ToolResult(text="", id=name(reply.get("id")), tool=name(reply.get("name")), failed=failed)
    for key in ("output", "error", "result", "content"):
        if len(mapping(response)) == 1 and isinstance(text := mapping(response).get(key), str):
            return [replace(blank, text=text, copies=(Copy((*at, key)),))]
    return with_structured([], blank, response, at) or [blank]
