"""What Claude Code sends in the user's role, and which of its tools ask the user."""

from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.inserts import Insert, Reply, element, insert

INSERTS: tuple[Insert, ...] = (
    element("agent", "system-reminder", may_end=True),
    element("tool", "task-notification"),
    insert("agent", r"Stop hook feedback:.*"),
    insert("agent", r"Tool loaded\.\s*\Z"),
    element("tool", "bash-stdout"),
    element("tool", "bash-stderr"),
)


def replies_in(result: ToolResult) -> Iterator[Reply]:
    yield from ()
