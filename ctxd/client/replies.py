"""A provider's reply, in whatever form the caller holds it, as frames for the daemon. No I/O."""

import codecs
import json
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ctxd.client.wire import Frame

# Every API puts the model, the usage and any error in the first or the last frames of a stream.
_FIRST_FRAMES = 4
_LAST_FRAMES = 64
_MAX_LINE_BYTES = 2**26
_MAX_TEXT_CHARS = 2**16
_MAX_DEPTH = 12
_ARGUMENT_KEYS = ("arguments", "input", "args")


def plain(value: object) -> Any:
    """An SDK's object in the shape that it had on the wire. Anything else stays as it is."""
    if dump := getattr(value, "model_dump", None):
        with suppress(Exception):  # what cannot be read goes unreported, and the caller keeps its answer
            return dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return dict(value) if isinstance(value, Mapping) else value


def response_frames(response: object) -> list[Frame]:
    """The frames of a whole reply: one body, a list of chunks, or the text of either."""
    if isinstance(response, str | bytes):
        response = _parsed(response) or response
    stream = Stream()
    for chunk in response if isinstance(response, list | tuple) else [response]:
        stream.add(chunk)
    return stream.frames()


def error_frame(error: Exception) -> Frame:
    """SDKs put the provider's words in the message; plain HTTP clients leave them in the response."""
    response = getattr(error, "response", None)
    message, body = str(error), ""
    with suppress(Exception):  # a streamed body may be unread or closed
        body = error.peek().decode() if hasattr(error, "peek") else getattr(response, "text", "")
    if isinstance(body, str) and getattr(error, "body", None) is None and body not in message:
        message = f"{message}\n{body}"
    code = getattr(error, "code", None)
    statuses = (getattr(error, "status_code", None), getattr(response, "status_code", None), code)
    return {
        "type": "error",
        "message": message[:_MAX_TEXT_CHARS],
        "code": code if isinstance(code, str) else None,
        "status": next((status for status in statuses if isinstance(status, int)), None),
    }


def arguments_of_calls(value: object, depth: int = 0) -> Iterator[Frame]:
    """For each tool call in a reply; empty if they cannot be read. Every API writes them beside the tool's name."""
    if isinstance(value, dict) and isinstance(value.get("name"), str) and value.keys() & _ARGUMENT_KEYS:
        given = next(value[key] for key in _ARGUMENT_KEYS if key in value)
        arguments = _parsed(given) if isinstance(given, str) else given
        yield arguments if isinstance(arguments, dict) else {}
    elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for inner in value.values() if isinstance(value, dict) else value:
            yield from arguments_of_calls(inner, depth + 1)


class Stream:
    """Gathers a streamed reply: SDK objects, dicts, or SSE or JSONL as lines or as pieces cut anywhere."""

    def __init__(self) -> None:
        self.ended = False  # neither failed nor left early
        self.shows_calls = True  # no frame with a tool call has been left out
        self._first: list[Frame] = []
        self._last: deque[Frame] = deque(maxlen=_LAST_FRAMES)
        self._text = ""
        self._line = bytearray()
        self._data = b""

    def add(self, chunk: object) -> None:
        if isinstance(chunk, str):
            chunk = chunk.encode(errors="replace")
        if isinstance(chunk, bytes | bytearray):
            self._add_piece(bytes(chunk))
        else:
            self._add_frame(plain(chunk))

    def frames(self) -> list[Frame]:
        words = [{"type": "assistant_text", "content": self._text}] if self._text.strip() else []
        return [*words, *self._first, *self._last]

    def _add_piece(self, piece: bytes) -> None:
        if piece.startswith(b"data:") and self._line.startswith((b"event:", b"id:", b"retry:", b":")):
            self._line.clear()  # lines that come without their ends
        for part in piece.splitlines(keepends=True):
            self._line += part
            ended = part.endswith((b"\n", b"\r"))
            if ended or part.endswith(b"}"):
                self._try_line(ended)
        if len(self._line) + len(self._data) > _MAX_LINE_BYTES:
            self._line, self._data = bytearray(), b""

    def _try_line(self, ended: bool) -> None:
        line = bytes(self._line).removeprefix(codecs.BOM_UTF8)
        data = line.removeprefix(b"data:") if line.startswith((b"data:", b"{")) else b""
        frame = data and (_parsed(data) or _parsed(self._data + data))
        if isinstance(frame, dict):
            self._add_frame(frame)
            self._line, self._data = bytearray(), b""
        elif ended:  # an event's data may go on in the next line
            self._line, self._data = bytearray(), self._data + data if line.strip() else b""

    def _add_frame(self, frame: object) -> None:
        if isinstance(frame, dict):
            if len(self._last) == _LAST_FRAMES and list(arguments_of_calls(self._last[0])):
                self.shows_calls = False
            (self._first if len(self._first) < _FIRST_FRAMES else self._last).append(frame)
            if len(self._text) < _MAX_TEXT_CHARS:
                self._text += text_delta(frame)


def text_delta(frame: Frame) -> str:
    match frame:
        case (
            {"choices": [{"delta": {"content": str(text)}}, *_]}  # OpenAI Chat
            | {"type": "response.output_text.delta", "delta": str(text)}  # OpenAI Responses
            | {"type": "content_block_delta", "delta": {"text": str(text)}}  # Anthropic
            | {"done": _, "message": {"content": str(text)}}  # Ollama
            | {"done": _, "response": str(text)}
        ):
            return text
        case {"candidates": [{"content": {"parts": list(parts)}}, *_]}:  # Gemini
            spoken = (part for part in parts if isinstance(part, dict) and not part.get("thought"))
            return "".join(str(part.get("text") or "") for part in spoken)
    return ""


def _parsed(text: str | bytes) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
