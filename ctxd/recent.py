"""The one bounded table."""

from collections.abc import Hashable
from typing import Generic, TypeVar

MAX_REMEMBERED = 512

Value = TypeVar("Value")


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
        self._entries.pop(key, None)
        self._entries[key] = value
        if len(self._entries) > self._limit:
            del self._entries[next(iter(self._entries))]
