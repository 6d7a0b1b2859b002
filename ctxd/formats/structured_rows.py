"""MCP's structured content where its bulk is many small rows, so that no one string can take a replacement."""

from collections.abc import Iterator
from typing import Any

from ctxd.events import Copy, JsonPath
from ctxd.formats import schemas
from ctxd.formats.content import SLOT, around_slot
from ctxd.formats.fields import Json
from ctxd.framing import jsontext

KEY = "ctxd"

_MAX_KEPT_BYTES = 4096
_SMALL_BYTES = 256
_MAX_DEPTH = 6


def stand_in(structured: Json, at: JsonPath, schema: Json) -> Copy | None:
    """The content with each long list cut to its first row, and the replacement where the schema allows any text.

    That is under a key of ctxd's own, or else in place of the longest free string of a row that is kept. The rows must
    never stand alone, as they would pass for all there are.
    """
    trimmed = _trimmed(structured, (), schema)
    if len(jsontext.encode(trimmed)) > _MAX_KEPT_BYTES:
        return None
    if KEY not in trimmed and schemas.accepts_another_key(schema):
        return around_slot(at, {KEY: SLOT, **trimmed})
    free = [(path, holder) for path, holder in _strings_in_rows(trimmed, ()) if schemas.accepts_any_text(schema, path)]
    if not free:
        return None
    path, holder = max(free, key=lambda found: len(found[1][found[0][-1]]))
    holder[path[-1]] = SLOT
    return around_slot(at, trimmed)


def _trimmed(value: Any, path: JsonPath, schema: Json) -> Any:
    """A copy, in which a list that the schema judges as a whole stays whole."""
    if len(path) < _MAX_DEPTH and isinstance(value, dict):
        return {key: _trimmed(member, (*path, key), schema) for key, member in value.items()}
    if len(path) < _MAX_DEPTH and isinstance(value, list):
        least = schemas.least_items(schema, path) if len(jsontext.encode(value)) > _SMALL_BYTES else None
        kept = value if least is None else value[: max(1, least)]
        return [_trimmed(member, (*path, index), schema) for index, member in enumerate(kept)]
    return value


def _strings_in_rows(value: Any, path: JsonPath) -> Iterator[tuple[JsonPath, Any]]:
    """The place and the holder of each string inside a list."""
    if len(path) < _MAX_DEPTH and isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(member, str) and any(isinstance(step, int) for step in (*path, key)):
                yield (*path, key), value
            yield from _strings_in_rows(member, (*path, key))
