"""A model API's request, split into its messages without decoding them."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from ctxd.apis.bedrock.shape import BEDROCK
from ctxd.apis.gemini.shape import GEMINI
from ctxd.apis.messages.shape import MESSAGES
from ctxd.apis.responses.shape import RESPONSES
from ctxd.formats.fields import mapping, name, positive
from ctxd.history import History, Shape

_SHAPES: dict[str, Shape] = {"messages": MESSAGES, "input": RESPONSES, "contents": GEMINI}
_ENVELOPES = ("request", "generateContentRequest")  # Gemini with a Google login, and its count of tokens
_PROMPT_KEYS = (
    *("system", "instructions", "systemInstruction", "system_instruction"),
    *("tools", "functions", "toolConfig", "response_format"),
)
_SERVER_STATE = ("previous_response_id", "conversation", "thread")
_OUTPUT_LIMITS = (
    *(("max_tokens",), ("max_completion_tokens",), ("max_output_tokens",)),
    *(("options", "num_predict"), ("inferenceConfig", "maxTokens")),
    *(
        (config, key)
        for config in ("generationConfig", "generation_config")
        for key in ("maxOutputTokens", "max_output_tokens")
    ),
)
_BOM = b"\xef\xbb\xbf"
_KEY = re.compile(rb'\s*[{,]\s*"(?:[^"\\]|\\.)*+"\s*:\s*')
_SEPARATOR = re.compile(rb"\s*[\[,]\s*")
_SURROGATE = re.compile(rb"\\u[dD](?=[89a-fA-F])")

_Fields = dict[str, Raw]


class _Block(Struct):
    type: Raw = Raw()


class _Opening(Struct):
    content: list[_Block]


class Request(Struct, frozen=True):
    history: History
    window: int | None  # where the request itself sets it, as Ollama's does
    payload: bytes
    span: tuple[int, int]  # where the array of messages lies in the payload
    has_tools: bool
    follows: str | None  # the id of the response or conversation whose history the server holds

    def rewritten(self, messages: tuple[int | bytes, ...]) -> bytes:
        """The payload with these messages, each new JSON or the index of one that stays. All else keeps its bytes."""
        old, (start, end) = self.history.messages, self.span
        first, last = self.payload.index(b"{", start), self.payload.rindex(old[-1], start, end) + len(old[-1])
        separator = _SEPARATOR.match(self.payload, first + len(old[0]), end)
        kept = [old[message] if isinstance(message, int) else message for message in messages]
        return b"".join((self.payload[:first], (separator[0] if separator else b",").join(kept), self.payload[last:]))


def read_request(payload: bytes) -> Request | None:
    """None if the payload is not a request with a list of messages."""
    with suppress(ValueError, RecursionError):
        return _read(payload, payload)
    # JavaScript agents make lone surrogates when they cut a string. msgspec refuses those, even to skip them.
    readable, masked = _SURROGATE.subn(rb"\\u0", payload)
    with suppress(ValueError, RecursionError):
        return _read(readable, payload) if masked else None
    return None


def is_broken_request(payload: bytes) -> bool:
    """For a payload that `read_request` refuses: whether it is meant as a request all the same."""
    with suppress(ValueError, RecursionError):
        fields = msgspec.json.decode(payload, type=_Fields)
        return "type" not in fields and ("messages" in fields or "contents" in fields)
    return False


def _read(payload: bytes, original: bytes) -> Request | None:
    """`payload` is the original, or a readable copy with everything in the same place."""
    start = len(_BOM) if payload.startswith(_BOM) else 0
    fields = outer = msgspec.json.decode(memoryview(payload)[start:], type=_Fields)
    if _value(fields, "type") not in (None, "response.create"):
        return None
    if envelope := next((key for key in _ENVELOPES if _opens(fields.get(key), b"{")), None):
        start = _offset(payload, start, fields, envelope)
        fields = msgspec.json.decode(fields[envelope], type=_Fields)
    key = next((key for key in _SHAPES if _opens(fields.get(key), b"[")), None)
    if key is None:
        return None
    start = _offset(payload, start, fields, key)
    items = msgspec.json.decode(fields[key], type=list[Raw])
    messages = _cut_out(original, start, items)
    if not messages or not messages[0].startswith(b"{"):
        return None
    limits = (positive(_value(fields, *path)) for path in _OUTPUT_LIMITS)
    state = next(filter(None, (_value(fields, held) for held in _SERVER_STATE)), None)
    history = History(
        shape=BEDROCK if key == "messages" and _has_untyped_blocks(items[0]) else _SHAPES[key],
        messages=messages,
        model=name(_value(outer, "model") or _value(fields, "model") or _value(fields, "modelId")),
        other_bytes=sum(len(fields[other]) for other in _PROMPT_KEYS if other in fields),
        output_tokens=next(filter(None, limits), 0),
        want="shorten" if state else "fit",
    )
    follows = name(state) or name(mapping(state).get("id"))
    has_tools = len(fields.get("tools", b"")) > len(b"null")
    window = positive(_value(fields, "options", "num_ctx"))
    return Request(history, window, original, (start, start + len(fields[key])), has_tools, follows)


def _opens(value: Raw | None, bracket: bytes) -> bool:
    return value is not None and memoryview(value)[:1] == bracket


def _value(fields: _Fields, key: str, inner: str | None = None) -> Any:
    value = msgspec.json.decode(fields[key]) if key in fields else None
    return mapping(value).get(inner) if inner else value


def _offset(payload: bytes, position: int, fields: _Fields, wanted: str) -> int:
    """Where a field's value begins, in the object that begins at `position`."""
    for key, value in fields.items():
        opening = _KEY.match(payload, position)
        if not opening or not payload.startswith(memoryview(value), opening.end()):
            break
        if key == wanted:
            return opening.end()
        position = opening.end() + len(value)
    raise ValueError("the request gives a field twice")


def _cut_out(payload: bytes, position: int, items: list[Raw]) -> list[bytes]:
    """The bytes of each item of the array that begins at `position`."""
    pieces = []
    for item in items:
        separator = _SEPARATOR.match(payload, position)
        assert separator
        position = separator.end() + len(item)
        pieces.append(payload[separator.end() : position])
    return pieces


def _has_untyped_blocks(message: Raw) -> bool:
    """Bedrock names its model in the URL, so this is all that tells its requests from Anthropic's."""
    try:
        content = msgspec.json.decode(message, type=_Opening).content
    except msgspec.ValidationError:
        return False
    return bool(content) and not content[0].type
