"""All that a summary depends on besides the output itself."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from ctxd.events import ToolResult

_MAX_ARGUMENTS = 16


class Focus(Struct, frozen=True):
    command: str | None = None
    exit_code: int | None = None
    failed: bool = False
    request: str | None = None  # the user's latest
    tool: str | None = None
    arguments: tuple[str, ...] = ()  # the strings among the call's other arguments: a pattern, a query, a name
    link_tool: str | None = None  # the tool that follows links, where the model has no shell
    room: float = 1  # scales the size of an excerpt, for a command whose excerpts the agent keeps fetching back

    @classmethod
    def of(cls, result: ToolResult, request: str | None = None, room: float = 1) -> "Focus":
        strings = (text for text in _strings(result.input) if text not in (result.command, result.path))
        arguments = tuple(islice(strings, _MAX_ARGUMENTS))
        return cls(
            result.command, result.exit_code, result.failed, request, result.tool, arguments, result.link_tool, room
        )

    @property
    def has_failed(self) -> bool:
        return self.failed or bool(self.exit_code)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)
