"""Finds the other places where a frame repeats a result, whole or in part.

A place counts as a copy only if the result holds everything that replacing it would remove.
"""

import json
import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ctxd.events import Copy, JsonPath, ToolResult
from ctxd.formats import structured_rows
from ctxd.formats.fields import Json, string
from ctxd.formats.schemas import accepts_any_text
from ctxd.framing import jsontext
from ctxd.refs import to_bytes, to_text

MIN_PART_CHARS = 1024  # a smaller piece of a result is no longer than the summary that would take its place
MIN_ROWS_BYTES = 10240  # fewer rows are not worth taking from a program that reads them
MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_PARTS = 16  # each costs a search of the whole result

Place = tuple[JsonPath, str]

_LINE_NUMBER = re.compile(r"^ {0,8}\d{1,9}(?:\t|→|[:|] ?)", re.MULTILINE)
_WORD = re.compile(rb"[A-Za-z0-9]+")
_OPAQUE = re.compile(r"[\w+/=.:;,%&?#@~-]*+|(?>[A-Za-z0-9+/]{60,}+\r?\n)++[A-Za-z0-9+/=]*+\s*+", re.ASCII)
_MEDIA_TYPES = ("image", "audio", "base64", "pdf")
_MEDIA_KEYS = ("blob", "base64")


def strings(value: object, at: JsonPath) -> Iterator[Place]:
    """The strings inside a value, in order, but for images and other encoded media."""
    stack = [(at, value)]
    for _ in range(MAX_VALUES):
        if not stack:
            return
        place, item = stack.pop()
        if isinstance(item, str):
            yield place, item
        elif len(place) - len(at) >= MAX_DEPTH or len(stack) > MAX_VALUES:
            continue
        elif isinstance(item, list):
            stack += reversed([((*place, index), inner) for index, inner in enumerate(item[:MAX_VALUES])])
        elif isinstance(item, dict) and item.get("type") not in _MEDIA_TYPES:
            stack += reversed([((*place, key), inner) for key, inner in item.items() if key not in _MEDIA_KEYS])


def field(value: object, at: JsonPath, *keys: str) -> list[Place]:
    """The string at `keys` inside a value, if there is one."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return [((*at, *keys), text)] if (text := string(value)) else []


def with_copies(results: list[ToolResult], places: Iterable[Place]) -> list[ToolResult]:
    """The results, each with those of the places that repeat it."""
    return _claim(results, places, MIN_PART_CHARS)[0]


def with_structured(
    results: list[ToolResult],
    blank: ToolResult,
    structured: object,
    at: JsonPath,
    schema: Json | None = None,
) -> list[ToolResult]:
    """The results with MCP's structured content: its copies of them, and its own texts or rows as further results."""
    texts = {result.text for result in results}
    large = [(place, text) for place, text in strings(structured, at) if text in texts or _is_large_text(text)]
    if results and isinstance(structured, dict):
        encoded = jsontext.encode(structured)
        if len(encoded) - sum(len(jsontext.encode(text)) for _, text in large) >= MIN_PART_CHARS + len(encoded) // 2:
            return _with_rows(results, blank, encoded, structured_rows.stand_in(structured, at, schema or {}))
    places = [(place, text) for place, text in large if accepts_any_text(schema or {}, place[len(at) :])]
    if places:
        longest = max((text for _, text in places), key=len)
        results = [_unwrapped(result, longest) for result in results if result.text]
    # One field among many keeps its own meaning, so only most of a text counts as that text.
    results, unclaimed = _claim(results, places, None)
    return results + [replace(blank, text=text, copies=(Copy(place),)) for place, text in unclaimed if text]


def _with_rows(results: list[ToolResult], blank: ToolResult, encoded: bytes, place: Copy | None) -> list[ToolResult]:
    """A client may show the model either form, so a text that repeats the rows is shortened with them or not at all."""
    place = place if len(encoded) >= MIN_ROWS_BYTES else None
    longest = max(results, key=lambda result: len(result.text))
    if not _repeats(longest.text, encoded):
        return [*results, replace(blank, text=to_text(encoded), copies=(place,))] if place else results
    both = replace(longest, copies=(*longest.copies, place)) if place else replace(longest, keep="not replaceable")
    return [both if result is longest else result for result in results]


def _repeats(text: str, encoded: bytes) -> bool:
    """Whether the text has the rows' words, however it sets them out. A wrapper's key or two may be missing."""
    own = set(_WORD.findall(encoded))
    return len(own.difference(_WORD.findall(to_bytes(text)))) <= max(2, len(own) // 50)


def _is_large_text(text: str) -> bool:
    """A link, a cursor or encoded data is no text."""
    return len(to_bytes(text[:MIN_PART_CHARS])) >= MIN_PART_CHARS and not _OPAQUE.fullmatch(text)


def _unwrapped(result: ToolResult, inner: str) -> ToolResult:
    """Where a text is JSON around one long string, that string is the output, and the JSON is kept."""
    if not len(inner) < len(result.text) < 8 * len(inner) or not result.text.lstrip().startswith(("{", "[", '"')):
        return result
    for ascii_only in (False, True):
        before, found, after = result.text.partition(json.dumps(inner, ensure_ascii=ascii_only))
        if found and len(before) + len(after) < MIN_PART_CHARS:
            copies = [Copy(c.at, f'{c.before}{before}"', f'"{after}{c.after}', escaped=True) for c in result.copies]
            return replace(result, text=inner, copies=tuple(copies))
    return result


def _claim(
    results: list[ToolResult], places: Iterable[Place], min_part_chars: int | None
) -> tuple[list[ToolResult], list[Place]]:
    if not results:
        return results, list(places)
    by_text = {result.text: index for index, result in enumerate(results)}
    whole = max(by_text, key=len)
    min_chars = min(len(whole) // 2 + 1, min_part_chars or len(whole))
    copies = [list(result.copies) for result in results]
    unclaimed: list[Place] = []
    searches = 0
    for place, text in places:
        copy = Copy(place) if text in by_text else None
        if not copy and len(text) >= min_chars and searches < MAX_PARTS:
            searches += 1
            copy = _near_copy(whole, place, text)
        if copy and text:
            copies[by_text.get(text, by_text[whole])].append(copy)
        else:
            unclaimed.append((place, text))
    return [replace(result, copies=tuple(found)) for result, found in zip(results, copies, strict=True)], unclaimed


def _near_copy(whole: str, place: JsonPath, text: str) -> Copy | None:
    if len(whole) > len(text) // 2:
        before, found, after = text.partition(whole)
        if found:
            return Copy(place, before, after)
    part = text.removeprefix("...").strip()  # opencode marks a cut start so
    if part and (part in whole or part in _LINE_NUMBER.sub("", whole)):
        return Copy(place)
    return None
