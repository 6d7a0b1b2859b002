"""Claude Code's tool results: the forms that they come in, and the whole of those that it has cut."""

import contextlib
import json
import os
import re
from pathlib import Path

from anyio import to_thread

from ctxd.agents.agent_files import saved_output
from ctxd.agents.claude.stream import stated_exit_code
from ctxd.agents.hook_call import HookCall, result_of
from ctxd.events import ToolCall, ToolResult
from ctxd.formats.fields import mapping, string

_MIDDLE_CUT = re.compile(r"\n\n\.\.\. \[\d+ characters truncated\] \.\.\.\n\n")
_MAX_COPIES = 8
_SAVED_TO = re.compile(r"(?:<persisted-output>|Error: result ).{0,200}? saved to:? (/[^\n]+?)\.?\n", re.DOTALL)
# Where the model's text is in a built-in tool's record, whose shape a replacement must keep.
_TEXT_FIELDS = {"Bash": ("stdout", "stderr"), "Grep": ("content",), "WebFetch": ("result",), "Agent": ("content",)}


async def note_failure(hook: HookCall, call: ToolCall, error: str) -> None:
    await hook.note(_split_exit_code(call, error, failed=True)[0], error)


def _split_exit_code(call: ToolCall, text: str, *, failed: bool) -> tuple[ToolResult, str]:
    """The result, and the first line of its text where that states the exit code."""
    exit_code, first_line = stated_exit_code(text) if failed else (None, "")
    return result_of(call, exit_code=exit_code, failed=failed), first_line


async def tier_block(hook: HookCall, call: ToolCall, content: object, *, failed: bool, folder: str = "") -> object:
    """`folder` is where the session keeps its results."""
    if not isinstance(content, str):
        return await hook.tier_content(result_of(call, failed=failed), content)
    result, first_line = _split_exit_code(call, content, failed=failed)
    text = content.removeprefix(first_line)
    notice = _SAVED_TO.match(text)
    whole = await _saved(hook, notice[1]) if notice else None
    if result.exit_code and _MIDDLE_CUT.search(text):
        replacement = await _tier_cut_failure(hook, result, text, folder)
        return replacement and first_line + replacement
    if string(call.tool).startswith("mcp__"):
        whole = _only_string(whole or text) or whole
    replacement = await hook.tier(result, text, whole)
    return replacement and first_line + replacement


async def tier_record(hook: HookCall, call: ToolCall, record: object) -> object:
    if not isinstance(record, dict):
        return await tier_block(hook, call, record, failed=False)
    result = result_of(call)
    if whole := await _saved(hook, string(record.get("persistedOutputPath"))):
        # Claude Code would have sent a notice with the first 2,000 characters.
        summary = await hook.tier(result, string(record.get("stdout"))[:2300], whole)
        kept = {key: value for key, value in record.items() if not key.startswith("persistedOutput")}
        return summary and kept | {"stdout": summary}
    if text := string(mapping(record.get("file")).get("content")):
        summary = await hook.tier(result, text)
        return summary and record | {"file": record["file"] | {"content": summary}}
    fields = [field for field in _TEXT_FIELDS.get(string(call.tool), ()) if record.get(field)]
    if not fields or record.get("isImage") or record.get("persistedOutputPath"):
        await hook.note(result, "")
        return None
    replaced = {field: new for field in fields if (new := await hook.tier_content(result, record[field]))}
    return record | replaced if replaced else None


async def _saved(hook: HookCall, path: str) -> str | None:
    """A tool's output can forge a notice, so only this session's own folder of results is read."""
    folder = os.path.dirname(os.path.normpath(path))
    return await saved_output(path) if folder.endswith(f"/{hook.session}/tool-results") else None


async def _tier_cut_failure(hook: HookCall, result: ToolResult, text: str, folder: str) -> str | None:
    """Works from the copy that keep-failed.sh made, which is known by the two parts that Claude Code kept."""
    start, end = _MIDDLE_CUT.split(text, maxsplit=1)
    for copy in await to_thread.run_sync(_newest_copies, folder):
        whole = await _saved(hook, str(copy))
        # Of a very long output, the second part is not its last.
        if not whole or not whole.lstrip().startswith(start.lstrip()) or end.strip() not in whole:
            continue
        if not (replacement := await hook.tier(result, text, whole)):
            return f"{text}\n[ctxd: the whole output is at {copy}]"
        with contextlib.suppress(OSError):
            await to_thread.run_sync(copy.unlink)
        return replacement
    return await hook.tier(result, text)


def _newest_copies(folder: str) -> list[Path]:
    try:
        return sorted(Path(folder).glob("ctxd-failed-*.txt"), key=os.path.getmtime, reverse=True)[:_MAX_COPIES]
    except (OSError, ValueError):
        return []


def _only_string(text: str) -> str | None:
    """The text in structured MCP content such as `{"content": "..."}`, which has lines where the JSON has none."""
    try:
        (value,) = json.loads(text).values()
    except (ValueError, AttributeError, RecursionError):
        return None
    return value if isinstance(value, str) else None
