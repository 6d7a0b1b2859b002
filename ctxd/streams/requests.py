"""What a loop sends to any of the APIs: a request with its whole history, or one message of it.

This reads a request as a stream's events, each with its place in the frame. Where the hello asks for whole histories,
`dialects/shapes/` reads it instead.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.apis import BEDROCK, GEMINI, MESSAGES, RESPONSES
from ctxd.apis.gemini import interactions
from ctxd.events import Event, JsonPath, ModelSeen, Prompt, Said, Sent, ToolCall, ToolResult
from ctxd.formats.dialect import Dialect, attributed
from ctxd.formats.fields import Json, mapping, name, objects, positive
from ctxd.formats.slots import events_of

MAX_UNANSWERED_CALLS = 128

_HISTORIES = ("messages", "input", "contents")
_SMALL_REQUEST_CHARS = 8192


class Requests(Dialect):
    kinds = ("message", "response.create")
    keys = ("role", *_HISTORIES)

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        if "role" in frame:
            return _message_events(frame, ())
        model = name(frame.get("model") or frame.get("modelId"))
        key = next((key for key in _HISTORIES if objects(frame.get(key))), None)
        if not key:
            return None
        told = _history_events(objects(frame[key]), key)
        events = _without_repeats(told)
        if _may_overflow_unseen(frame, told):
            events.insert(0, Sent(spoken_chars=sum(len(each.text) for each in told if isinstance(each, Prompt | Said))))
        window = positive(mapping(frame.get("options")).get("num_ctx"))  # Ollama
        return attributed([ModelSeen(window=window), *events] if model or window else events, model=model)


def _may_overflow_unseen(request: Json, told: list[Event]) -> bool:
    """Not so a small request, or one that asks the provider to trim it."""
    if any(request.get(key) for key in ("context_management", "transforms")) or request.get("truncation") == "auto":
        return False
    return sum(len(each.text) for each in told if isinstance(each, Prompt | Said | ToolResult)) >= _SMALL_REQUEST_CHARS


def _message_events(message: Json, at: JsonPath) -> list[Event]:
    if interactions.is_step(message):
        return interactions.step_events(message, at)
    untyped = any("type" not in block for _, block in objects(message.get("content")))
    shape = GEMINI if "parts" in message else RESPONSES if "role" not in message else BEDROCK if untyped else MESSAGES
    return events_of(shape, message, at)


def _history_events(messages: list[tuple[int, Json]], key: str) -> list[Event]:
    events: list[Event] = []
    unanswered: list[ToolCall] = []
    for index, message in messages:
        found = _message_events(message, (key, index))
        if unanswered and not any(isinstance(event, ToolResult) for event in found):
            unanswered.clear()
        number = 0  # stored answers are known by these ids, in which prompts are not counted
        for event in found:
            if isinstance(event, ToolCall | ToolResult) and not event.id:
                event = _with_id(event, f"{key}.{index}.{number}", unanswered)
            events.append(event)
            number += not isinstance(event, Prompt)
    return events


def _without_repeats(events: list[Event]) -> list[Event]:
    """Each request repeats all that was said. The last of each speaker's is told, and a prompt names those before."""
    last = {type(event): event for event in events}
    said = tuple(event.text for event in events if isinstance(event, Prompt))
    return [
        replace(event, earlier=said[:-1]) if isinstance(event, Prompt) else event
        for event in events
        if not isinstance(event, Prompt | Said) or event is last[type(event)]
    ]


def _with_id(event: Event, position: str, unanswered: list[ToolCall]) -> Event:
    """Gemini and Ollama pair calls with results by order. A place in the history is an id that each replay repeats."""
    if isinstance(event, ToolCall) and not event.id:
        event = replace(event, id=position)
        if len(unanswered) < MAX_UNANSWERED_CALLS:
            unanswered.append(event)
    elif isinstance(event, ToolResult) and not event.id:
        call = next((call for call in unanswered if event.tool in (None, call.tool)), None)
        if call:
            unanswered.remove(call)
        return replace(event, id=call.id if call else position)
    return event
