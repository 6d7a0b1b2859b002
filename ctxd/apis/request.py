"""A model API's request, split into its messages without decoding them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from ctxd.apis.api import Api, FieldPath
from ctxd.apis.cache_marks import CacheMarks, seconds_in
from ctxd.formats.content import texts
from ctxd.formats.fields import Json, mapping, name, positive
from ctxd.formats.slots import SlotShape
from ctxd.framing import jsontext
from ctxd.history import MAX_INSTRUCTIONS_BYTES, History

_BOM = b"\xef\xbb\xbf"
_KEY = re.compile(rb'\s*[{,]\s*"(?>[^"\\]|\\.)*+"\s*:\s*')
_SEPARATOR = re.compile(rb"\s*[\[,]\s*")
_SURROGATE = re.compile(rb"\\u[dD](?=[89a-fA-F])")

_Fields = dict[str, Raw]
_Item = TypeVar("_Item")


class Request(Struct, frozen=True):
    history: History
    window: int | None  # where the request itself sets it, as Ollama's does
    payload: bytes
    span: tuple[int, int]  # where the array of messages lies in the payload
    follows: str | None  # the id of the response or conversation whose history the server holds

    def rewritten(self, messages: tuple[int | bytes, ...]) -> bytes:
        """The payload with these messages, each new JSON or the index of one that stays. All else keeps its bytes."""
        old, (start, end) = self.history.messages, self.span
        first, last = self.payload.index(b"{", start), self.payload.rindex(old[-1], start, end) + len(old[-1])
        separator = _SEPARATOR.match(self.payload, first + len(old[0]), end)
        kept = [old[message] if isinstance(message, int) else message for message in messages]
        return b"".join((self.payload[:first], (separator[0] if separator else b",").join(kept), self.payload[last:]))


class RequestReader:
    """Reads a request of any of these APIs."""

    def __init__(self, apis: Sequence[Api]) -> None:
        self._apis = apis
        self._fields = fields = [api.request for api in apis]
        self.history_keys = _distinct(each.history for each in fields)
        self.kinds = _distinct(kind for each in fields for kind in each.kinds)
        self._list_keys = _distinct(each.history for each in fields if not each.history_may_be_text)
        self._envelopes = _distinct(key for each in fields for key in each.envelopes)
        self._prompt_keys = _distinct(key for each in fields for key in each.prompt)
        self._model_keys = _distinct(each.model for each in fields)
        self._server_state = _distinct(key for each in fields for key in each.server_state)
        self._output_limits = _distinct(path for each in fields for path in each.output_limits)
        self._cache_marks = CacheMarks(_distinct(key for each in fields for key in each.cache_marks))
        self._cache_lifetimes = _distinct(each.cache_lifetime for each in fields if each.cache_lifetime)
        self._windows = _distinct(each.window for each in fields if each.window)

    def read(self, payload: bytes) -> Request | None:
        """None if the payload is not a request with a list of messages."""
        with suppress(ValueError, RecursionError):
            return self._read(payload, payload)
        # JavaScript agents make lone surrogates when they cut a string. msgspec refuses those, even to skip them.
        readable, masked = _SURROGATE.subn(rb"\\u0", payload)
        with suppress(ValueError, RecursionError):
            return self._read(readable, payload) if masked else None
        return None

    def is_broken(self, payload: bytes) -> bool:
        """For a payload that `read` refuses: whether it is meant as a request all the same."""
        with suppress(ValueError, RecursionError):
            fields = msgspec.json.decode(payload, type=_Fields)
            return "type" not in fields and any(key in fields for key in self._list_keys)
        return False

    def instructions(self, request: Request) -> list[str]:
        """The texts of the system prompt, where that is not among the messages."""
        start, end = request.span
        try:
            body = mapping(jsontext.decode(request.payload[:start] + b"[]" + request.payload[end:]))
        except jsontext.Unreadable:
            return []
        body = next((body[key] for key in self._envelopes if isinstance(body.get(key), dict)), body)
        given = (each.instructions(body) for each in self._fields if each.instructions)
        return list(_distinct(text for content in given for _, text in texts(content, ())))

    def model(self, body: Json) -> str | None:
        """This and the next two are for a request that is decoded already."""
        return name(next(filter(None, map(body.get, self._model_keys)), None))

    def window(self, body: Json) -> int | None:
        stated = (
            mapping(body.get(path[0])).get(path[1]) if len(path) == 2 else body.get(path[0]) for path in self._windows
        )
        return next(filter(None, map(positive, stated)), None)

    def asks_for_trimming(self, body: Json) -> bool:
        return any(each.asks_for_trimming(body) for each in self._fields if each.asks_for_trimming)

    def _read(self, payload: bytes, original: bytes) -> Request | None:
        """`payload` is the original, or a readable copy with everything in the same place."""
        start = len(_BOM) if payload.startswith(_BOM) else 0
        fields = outer = msgspec.json.decode(memoryview(payload)[start:], type=_Fields)
        if _value(fields, "type") not in (None, *self.kinds):
            return None
        if envelope := next((key for key in self._envelopes if _opens(fields.get(key), b"{")), None):
            start = _offset(payload, start, fields, envelope)
            fields = msgspec.json.decode(fields[envelope], type=_Fields)
        key = next((key for key in self.history_keys if _opens(fields.get(key), b"[")), None)
        if key is None:
            return None
        start = _offset(payload, start, fields, key)
        items = msgspec.json.decode(fields[key], type=list[Raw])
        messages = _cut_out(original, start, items)
        if not messages or not messages[0].startswith(b"{") or not (shape := self._shape(key, items[0])):
            return None
        models = (_value(holder, model) for model in self._model_keys for holder in (outer, fields))
        state = next(filter(None, (_value(fields, held) for held in self._server_state)), None)
        lifetimes = [*self._cache_marks.lifetimes(payload), *(_value(fields, each) for each in self._cache_lifetimes)]
        prompt = [fields[other] for other in self._prompt_keys if other in fields]
        has_tools = len(fields.get("tools", b"")) > len(b"null")
        history = History(
            shape=shape,
            messages=messages,
            model=name(next(filter(None, models), None)),
            other_bytes=sum(map(len, prompt)),
            has_tools=has_tools,
            instructions="" if has_tools else "".join(map(_start_of, prompt)),
            output_tokens=_first_count(fields, self._output_limits) or 0,
            want="shorten" if state else "fit",
            cache_s=max(map(seconds_in, lifetimes), default=0) or None,
        )
        follows = name(state) or name(mapping(state).get("id"))
        window = _first_count(fields, self._windows)
        return Request(history, window, original, (start, start + len(fields[key])), follows)

    def _shape(self, key: str, first_message: Raw) -> SlotShape | None:
        usual = None
        for api in self._apis:
            if api.request.history == key and isinstance(api.shape, SlotShape):
                if not api.request.opens_with:
                    usual = usual or api.shape
                elif api.request.opens_with(first_message):
                    return api.shape
        return usual


def _distinct(items: Iterable[_Item]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys(items))


def _first_count(fields: _Fields, paths: Iterable[FieldPath]) -> int | None:
    return next(filter(None, (positive(_value(fields, *path)) for path in paths)), None)


def _start_of(value: Raw) -> str:
    return str(memoryview(value)[:MAX_INSTRUCTIONS_BYTES], errors="ignore")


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
