"""What Codex sends in the user's role, and which of its tools ask the user."""

from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.inserts import Insert, Reply, element, insert

INSERTS: tuple[Insert, ...] = (
    element("agent", "environment_context"),
    element("agent", "user_instructions"),
    insert("agent", r"# AGENTS\.md instructions.*"),
)


def replies_in(result: ToolResult) -> Iterator[Reply]:
    yield from ()
