"""Reads a frame's JSON, and swaps strings in it while every other byte stays."""

import json
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from ctxd.events import JsonPath

MAX_VALUES = 500_000  # decoding holds up every thread, and a value of three bytes can take eighty in memory

_NOT_MARKS = bytes(set(range(256)) - set(b'",[{'))
_SLICE_BYTES = 2**16
_fast_decode = msgspec.json.Decoder().decode
_skip_value = json.JSONDecoder().raw_decode
_UNPRINTABLE = re.compile(r"[\x80-\x9f\u2028-\u202e]")
_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")

Value = str | bytes  # a string, or any value as JSON
_Wanted = dict[str | int, "_Wanted | Value"]
_Span = tuple[int, int, Value]


class Unreadable(Exception):
    """The message says why, and holds nothing of the payload."""


def decode(payload: bytes) -> Any:
    if len(payload) > MAX_VALUES and _has_too_many_values(payload):
        raise Unreadable(f"more than {MAX_VALUES:,} JSON values")
    try:
        return _fast_decode(payload)
    except RecursionError:
        raise Unreadable("nested too deeply") from None
    except ValueError:
        pass
    try:
        return json.loads(payload.decode())  # unlike msgspec, it takes lone surrogates and NaN
    except UnicodeDecodeError:
        raise Unreadable("not UTF-8") from None
    except (ValueError, RecursionError):
        raise Unreadable("not JSON") from None


def _has_too_many_values(payload: bytes) -> bool:
    """Counts the commas and opening brackets outside strings, a slice at a time so that other threads can run."""
    if len(payload.translate(None, _NOT_MARKS)) <= MAX_VALUES:
        return False
    marks = payload.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_MARKS)
    values = in_string = 0
    for start in range(0, len(marks), _SLICE_BYTES):
        parts = marks[start : start + _SLICE_BYTES].split(b'"')
        values += sum(map(len, parts[in_string::2]))
        if values > MAX_VALUES:
            return True
        in_string = (in_string + len(parts) - 1) % 2
    return False


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()


def printable(payload: bytes) -> bytes:
    """The same JSON with C1 controls and line separators escaped too, as a terminal would obey them."""
    if payload.isascii():
        return payload
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", payload.decode()).encode()


def splice(payload: bytes, strings: Mapping[JsonPath, Value]) -> bytes:
    """`payload`, which must be valid JSON, with a new value at each path."""
    wanted: _Wanted = {}
    for path, string in strings.items():
        branch: Any = wanted
        for step in path[:-1]:
            branch = branch.setdefault(step, {})
        branch[path[-1]] = string
    text = payload.decode("latin-1")  # one character a byte, so that offsets hold for both
    spans, _ = _locate(text, _next_token(text, 0), wanted)
    parts: list[bytes] = []
    done = 0
    for start, end, value in sorted(spans):
        if isinstance(value, str):  # a writer that escapes all but ASCII may have a reader that needs it
            value = json.dumps(value).encode() if text.isascii() else encode(value)
        parts += payload[done:start], value
        done = end
    return b"".join((*parts, payload[done:]))


def _locate(text: str, start: int, wanted: "_Wanted | Value | None") -> tuple[list[_Span], int]:
    """The spans to replace in the value at `start`, and that value's end."""
    if not isinstance(wanted, dict) or text[start] not in "{[":
        end = _skip_value(text, start)[1]
        return [(start, end, wanted)] if isinstance(wanted, Value) else [], end
    found: dict[str | int, list[_Span]] = {}  # by key, as the last of duplicate keys counts
    at, index = _next_token(text, start + 1), 0
    while text[at] not in "}]":
        key: str | int = index
        if text[start] == "{":
            name, end = _skip_value(text, at)
            key = name if name.isascii() else json.loads(text[at:end].encode("latin-1"))
            at = _next_token(text, end)
        spans, end = _locate(text, at, wanted.get(key))
        if key in wanted:
            found[key] = spans
        at, index = _next_token(text, end), index + 1
    return [span for spans in found.values() for span in spans], at + 1


def _next_token(text: str, start: int) -> int:
    skipped = _PUNCTUATION.match(text, start)
    return skipped.end() if skipped else start
