"""Reading fields of JSON that anyone may have written."""

from typing import Any, TypeVar

import msgspec

Json = dict[str, Any]

MAX_ID_CHARS = 1024
MAX_TOKENS = 2**40

_Number = TypeVar("_Number", int, float)


class WrongShape(ValueError):
    """A known kind of frame with a field of the wrong type. The reason never quotes the frame."""


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[tuple[int, Json]]:
    """The objects in a list, with their positions."""
    if not isinstance(value, list):
        return []
    return [(index, item) for index, item in enumerate(value) if isinstance(item, dict)]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def integer(value: object) -> int | None:
    return _number(value, int)


def positive(value: object) -> int | None:
    number = integer(value)
    return number if number and number > 0 else None


def seconds(value: object) -> float | None:
    """A span of time. One below zero comes of a clock that was set back."""
    span = _number(value, float)
    return span and max(0, span)


def name(value: object) -> str | None:
    """An id or a name, short enough to remember. Some writers number their ids."""
    if isinstance(value, str):
        return value[:MAX_ID_CHARS] or None
    return str(value) if type(value) is int and value.bit_length() <= 128 else None


def tokens(usage: Json, *keys: str) -> int:
    """The sum of these counts, of which any may be missing."""
    total = 0
    for key in keys:
        value = usage.get(key)
        if value is None:
            continue
        if (count := integer(value)) is None or count < 0:
            raise WrongShape(f"{key} is not a count of tokens")
        total += count
    return total


def _number(value: object, kind: type[_Number]) -> _Number | None:
    """Some writers save 1234 as "1234" or as 1234.0."""
    if value is None:  # the usual case, in which an exception would be slow
        return None
    try:
        number = msgspec.convert(value, kind, strict=False)
    except ValueError:
        return None
    return number if abs(number) < MAX_TOKENS else None
