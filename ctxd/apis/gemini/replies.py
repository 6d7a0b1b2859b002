"""The Gemini API, on Google AI and on Vertex."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.apis.gemini.shape import GEMINI
from ctxd.events import Event, Usage
from ctxd.formats.caching import with_cache
from ctxd.formats.dialect import Dialect, LastFailure, Pieces, Speech, attributed
from ctxd.formats.endings import stopped
from ctxd.formats.fields import Json, WrongShape, mapping, name, objects, string, tokens
from ctxd.history import Called, Words

_OUTPUT_COUNTS = ("candidatesTokenCount", "thoughtsTokenCount")


def _size(usage: Json) -> Usage:
    prompt = tokens(usage, "promptTokenCount", "toolUsePromptTokenCount")
    return Usage(input_tokens=prompt, output_tokens=tokens(usage, *_OUTPUT_COUNTS))


def _is_piece(frame: Json) -> bool:
    try:
        _size(mapping(frame.get("usageMetadata")))
    except WrongShape:
        return False
    match frame.get("candidates"):
        case [{"content": {"parts": [{"text": str(), **others}]}} as candidate]:
            return others.keys() <= {"thought"} and candidate.get("finishReason") is None
    return False


class Gemini(Dialect):
    keys = ("candidates", "usageMetadata")
    pieces = Pieces(_is_piece, "text", (*_OUTPUT_COUNTS, "totalTokenCount", "tokenCount", "createTime"))

    def __init__(self, last_failure: LastFailure) -> None:
        super().__init__(last_failure)
        self._speech = Speech()
        self._finish: str | None = None  # usage may come in a chunk after the one that finishes

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        candidate = _first_candidate(frame)
        events: list[Event] = []
        for slot in GEMINI.slots(mapping(candidate.get("content"))):
            if isinstance(slot.part, Words):
                self._speech.add(slot.part.text)
            elif isinstance(slot.part, Called):
                events.append(slot.part.call)
        usage = mapping(frame.get("usageMetadata"))
        size = _size(usage)
        if candidate:
            self._finish = name(candidate.get("finishReason"))
        if self._finish or not candidate:
            events = [*self._speech.finish(), *events]
            size = with_cache(size, usage.get("cachedContentTokenCount", 0))  # Google leaves out a count of zero
            events += stopped(size, self._finish) if size.input_tokens or candidate else []
        elif size.input_tokens:
            events.append(replace(size, ending="running"))
        return attributed(events, model=name(frame.get("modelVersion")))


def words(frame: Json) -> str:
    parts = objects(mapping(_first_candidate(frame).get("content")).get("parts"))
    return "".join(string(part.get("text")) for _, part in parts if not part.get("thought"))


def enveloped(frame: Json) -> Json:
    """With a Google login, each reply comes inside a `response` field."""
    inner = mapping(frame.get("response"))
    return inner if any(key in inner for key in Gemini.keys) else {}


def _first_candidate(frame: Json) -> Json:
    return next((candidate for _, candidate in objects(frame.get("candidates"))), {})


def error_body(status: int, message: str) -> Json:
    kind = "UNAVAILABLE" if status >= 500 else "PERMISSION_DENIED" if status == 403 else "INVALID_ARGUMENT"
    return {"error": {"code": status, "message": message, "status": kind}}
