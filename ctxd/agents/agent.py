"""What ctxd knows of one coding agent."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from ctxd.events import ToolResult
from ctxd.formats.dialect import Dialect
from ctxd.formats.inserts import Insert, Reply


class Agent(Struct, frozen=True, kw_only=True):
    name: str  # of its folder, and on the command line
    title: str
    stream: type[Dialect] | None = None  # reads what it prints
    inserts: tuple[Insert, ...] = ()
    replies_in: Callable[[ToolResult], Iterable[Reply]] | None = None  # for a result that is joined to its call
