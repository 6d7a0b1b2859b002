"""Reads the whole of a model's reply, streamed or not, in any API."""

import re
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from ctxd.apis import APIS, out_of_envelope
from ctxd.apis.api import Api
from ctxd.events import Event, Failure, ToolCall, Usage
from ctxd.formats.dialect import LastFailure
from ctxd.formats.fields import Json, WrongShape, objects, string
from ctxd.framing import jsontext
from ctxd.framing.framer import every_frame, frames_in
from ctxd.framing.grammars import JSONL, SSE

# Some servers leave the thinking among the words. A chat template may have opened it, and the output limit may end it.
_THINKING = re.compile(r"\A(?:\s*<think>.*?(?:</think>|\Z)|(?:(?!<think>).)*?^</think>$)", re.DOTALL | re.MULTILINE)


class Answer(Struct, frozen=True):
    words: str  # without the thinking
    usage: Usage | None  # the last that the reply gave
    calls_a_tool: bool
    has_failed: bool

    @property
    def has_ended(self) -> bool:
        """By the model's choice, or at the output limit."""
        return self.usage is not None and self.usage.ending != "running"


def read_answer(reply: bytes) -> Answer:
    frames = list(_frames(reply))
    has_error = any(frame.get("error") or frame.get("type") == "error" for frame in frames)
    api = next((api for frame in frames for api in APIS if _kind(api, frame) is not None), None)
    if api is None:
        return Answer("", None, calls_a_tool=False, has_failed=has_error)
    try:
        events = list(_events(api, frames))
    except (WrongShape, RecursionError):
        return Answer("", None, calls_a_tool=False, has_failed=True)
    words = "".join(map(api.words, frames)) if api.words else ""
    return Answer(
        _THINKING.sub("", words).strip(),
        next((event for event in reversed(events) if isinstance(event, Usage)), None),
        calls_a_tool=any(isinstance(event, ToolCall) for event in events),
        has_failed=has_error or any(isinstance(event, Failure) for event in events),
    )


def _frames(reply: bytes) -> Iterator[Json]:
    for decoded in _decoded(reply):
        for _, frame in objects(decoded if isinstance(decoded, list) else [decoded]):
            yield out_of_envelope(frame)


def _decoded(reply: bytes) -> list[object]:
    """One document, or else each frame of a stream that holds JSON."""
    with suppress(jsontext.Unreadable):
        return [jsontext.decode(reply)]
    grammar = JSONL if reply.lstrip().startswith(b"{") else SSE
    decoded = []
    for start, end in frames_in(grammar, reply, every_frame):
        with suppress(jsontext.Unreadable):
            decoded.append(jsontext.decode(grammar.payload(reply[start:end])))
    return decoded


def _kind(api: Api, frame: Json) -> str | None:
    """None if the frame is none that this API's dialect asks for."""
    kinds = (kind for key in ("type", "object") if (kind := string(frame.get(key))) in api.replies.kinds)
    return next(kinds, "" if any(key in frame for key in api.replies.keys) else None)


def _events(api: Api, frames: list[Json]) -> Iterator[Event]:
    dialect = api.replies(LastFailure())
    for frame in frames:
        if (kind := _kind(api, frame)) is not None and not dialect.ignores(kind, frame):
            yield from dialect.read(kind, frame) or ()
