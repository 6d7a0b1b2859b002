"""Tables that keep only the entries written last: `Recent` for look-ups, and `remember` where a dict is needed."""

from collections.abc import Hashable
from typing import Generic, TypeVar

MAX_REMEMBERED = 512

Key = TypeVar("Key")
Value = TypeVar("Value")


def remember(table: dict[Key, Value], key: Key, value: Value, limit: int) -> None:
    """Writes an entry, and drops the one written longest ago if that makes more than `limit`."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]


class Recent(Generic[Value]):
    """A table that keeps only the entries written last."""

    def __init__(self, limit: int = MAX_REMEMBERED) -> None:
        self._limit = limit
        self._entries: dict[Hashable, Value] = {}

    def get(self, key: Hashable) -> Value | None:
        return self._entries.get(key)

    def pop(self, key: Hashable) -> Value | None:
        return self._entries.pop(key, None)

    def put(self, key: Hashable, value: Value) -> None:
        remember(self._entries, key, value, self._limit)
