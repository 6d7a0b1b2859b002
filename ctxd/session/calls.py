"""Joins a result to the call that it answers, and keeps what is remembered of either small."""

from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from ctxd.events import ToolCall, ToolResult
from ctxd.session.names import bounded_name
from ctxd.tiers import shell

MAX_PATH_CHARS = 1024
MAX_ARGUMENT_CHARS = 512  # of one string
MAX_ARGUMENT_VALUES = 200  # of one call, at any depth
_MAX_ARGUMENT_DEPTH = 6

_Call = TypeVar("_Call", ToolCall, ToolResult)


def joined(result: ToolResult, call: ToolCall) -> ToolResult:
    return replace(
        result,
        tool=result.tool or call.tool,
        command=result.command or call.command,
        path=result.path or call.path,
        input=result.input or call.input,
        patched=result.patched or call.patched,
        cwd=result.cwd or call.cwd,
        keep=call.keep or result.keep,
    )


def argument_bytes(call: ToolCall | ToolResult) -> int:
    """About how much the model wrote to make the call."""
    return len(repr(call.input)) if call.input else len(call.command or call.path or "")


def bounded(call: _Call) -> _Call:
    tool, command, path, arguments = call.tool, call.command, call.path, call.input
    if not arguments and len(tool or "") + len(command or "") + len(path or "") <= MAX_PATH_CHARS // 4:
        return call
    return replace(
        call,
        tool=tool and bounded_name(tool),
        command=command and shell.bounded(command),
        path=path and path[:MAX_PATH_CHARS],
        input=arguments and _Trimmer().trimmed(arguments, _MAX_ARGUMENT_DEPTH),
    )


class _Trimmer:
    def __init__(self) -> None:
        self._values_left = MAX_ARGUMENT_VALUES

    def trimmed(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return value[:MAX_ARGUMENT_CHARS]
        if not isinstance(value, dict | list):
            return value
        taken = min(len(value), self._values_left) if depth else 0
        self._values_left -= taken
        if isinstance(value, list):
            return [self.trimmed(item, depth - 1) for item in value[:taken]]
        return {key[:MAX_ARGUMENT_CHARS]: self.trimmed(item, depth - 1) for key, item in islice(value.items(), taken)}
