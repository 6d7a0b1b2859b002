"""What pi sends in the user's role, and which of its tools ask the user."""

from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.inserts import Insert, Reply

INSERTS: tuple[Insert, ...] = ()


def replies_in(result: ToolResult) -> Iterator[Reply]:
    yield from ()
