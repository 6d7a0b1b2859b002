"""What a loop sends to any of the APIs: a request with its whole history, or one message of it.

This reads a request as a stream's events, each with its place in the frame. Where the hello asks for whole histories,
`apis/request.py` reads it instead.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.apis import APIS, MESSAGES, REQUESTS
from ctxd.events import Event, JsonPath, ModelSeen, Prompt, Said, Sent, ToolCall, ToolResult
from ctxd.formats.dialect import Dialect, attributed
from ctxd.formats.fields import Json, objects
from ctxd.formats.slots import SlotShape, events_of

MAX_UNANSWERED_CALLS = 128

_OWNERS = [(api.owns, api.shape) for api in APIS if api.owns]
_SMALL_REQUEST_CHARS = 8192
_BLOCK_DEPTH = 4  # of a place in a request: the history's key, a message, its list of blocks, and one of those


class Requests(Dialect):
    kinds = ("message", *REQUESTS.kinds)
    keys = ("role", *REQUESTS.history_keys)

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        if "role" in frame:
            return _message_events(frame, ())
        key = next((key for key in REQUESTS.history_keys if objects(frame.get(key))), None)
        if not key:
            return None
        told = _history_events(objects(frame[key]), key)
        events = _without_repeats(told)
        if _may_overflow_unseen(frame, told):
            events.insert(
                0, Sent(spoken_chars=sum(len(each.text) for each in told if isinstance(each, (Prompt, Said))))
            )
        model, window = REQUESTS.model(frame), REQUESTS.window(frame)
        return attributed([ModelSeen(window=window), *events] if model or window else events, model=model)


def _may_overflow_unseen(request: Json, told: list[Event]) -> bool:
    """False for a small request, and for one that asks the provider to trim it."""
    if REQUESTS.asks_for_trimming(request):
        return False
    return sum(len(each.text) for each in told if isinstance(each, (Prompt, Said, ToolResult))) >= _SMALL_REQUEST_CHARS


def _message_events(message: Json, at: JsonPath) -> list[Event]:
    """Each message is told by its own form, since it may come alone."""
    for owns, shape in _OWNERS:
        if owns(message):
            return events_of(shape, message, at) if isinstance(shape, SlotShape) else shape(message, at)
    return events_of(MESSAGES, message, at)


def _history_events(messages: list[tuple[int, Json]], key: str) -> list[Event]:
    events: list[Event] = []
    pairing = _PairingByOrder()
    for index, message in messages:
        found = _message_events(message, (key, index))
        if pairing.unanswered and not any(isinstance(event, ToolResult) for event in found):
            pairing.unanswered.clear()
        number = 0  # stored answers are known by these ids, in which prompts are not counted
        for event in found:
            if isinstance(event, (ToolCall, ToolResult)) and not event.id:
                event = pairing.with_id(event, f"{key}.{index}.{number}")
            events.append(event)
            number += not isinstance(event, Prompt)
    return events


def _without_repeats(events: list[Event]) -> list[Event]:
    """Each request repeats all that was said. The last of each speaker's is told, and a prompt names those before."""
    last = {type(event): event for event in events}
    said = tuple(event.text for event in events if isinstance(event, Prompt))
    return [
        replace(event, earlier=said[:-1], may_repeat=True) if isinstance(event, Prompt) else event
        for event in events
        if not isinstance(event, (Prompt, Said)) or event is last[type(event)]
    ]


class _PairingByOrder:
    """For APIs whose calls have no ids. A place in the history is an id that each later request repeats."""

    def __init__(self) -> None:
        self.unanswered: list[ToolCall] = []
        self._latest: tuple[JsonPath, ToolCall] | None = None  # the block that answered a call

    def with_id(self, event: ToolCall | ToolResult, position: str) -> Event:
        if isinstance(event, ToolCall):
            event = replace(event, id=position)
            if len(self.unanswered) < MAX_UNANSWERED_CALLS:
                self.unanswered.append(event)
            return event
        block = event.copies[0].at[:_BLOCK_DEPTH] if event.copies else ()
        if block and self._latest and self._latest[0] == block:  # a further text of that result
            same = self._latest[1]
            return replace(event, id=position, command=same.command, path=same.path, input=same.input)
        call = next((call for call in self.unanswered if event.tool in (None, call.tool)), None)
        if call:
            self.unanswered.remove(call)
            self._latest = block, call
        return replace(event, id=call.id if call else position)
