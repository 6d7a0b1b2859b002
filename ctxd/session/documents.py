"""The documents that may specify the task: those that the user named, and those that are named for it."""

import posixpath
import re
from collections.abc import Container, Iterator

from ctxd.events import ToolResult
from ctxd.formats.fields import integer, mapping
from ctxd.formats.guides import Guide
from ctxd.session.guides import DEPENDENCY, argument, file_printed, first_line, output_of
from ctxd.session.outcomes import stop_of
from ctxd.tiers import calls

_MAX_SCANNED_CHARS = 8192  # of a user's message
_MIN_LINES = 20  # of a read that sets a limit; fewer are a glance
_ENDINGS = (".md", ".mdx", ".markdown", ".rst", ".adoc", ".txt")
_NAME = re.compile(rf"(?<![\w.-])[\w.-]{{1,80}}(?:{'|'.join(map(re.escape, _ENDINGS))})\b", re.ASCII)
_NAMED_FOR_A_TASK = re.compile(r"(?<![a-z])(?:spec(?:ification)?|plan|prd|requirement)s?(?![a-z])(?!.*\.txt)")


def named_in(message: str) -> list[str]:
    return _NAME.findall(message[:_MAX_SCANNED_CHARS].lower())


def in_result(result: ToolResult, named: Container[str]) -> Iterator[Guide]:
    """The document that the call read or wrote, or a page of it."""
    asked = result.path or (result.command or "").rstrip("'\" \n")
    if not asked.lower().endswith(_ENDINGS):
        return
    path = posixpath.normpath((result.path or file_printed(asked)).replace("\\", "/"))
    name = posixpath.basename(path).lower()
    is_wanted = any(each in named for each in named_in(name)) or _NAMED_FOR_A_TASK.search(name)
    if not is_wanted or DEPENDENCY.search(path) or not (output := output_of(result)) or stop_of(result):
        return
    first, lines = first_line(result), integer(mapping(result.input).get("limit"))
    if calls.is_edit(result.tool, result.command):
        if written := argument(result, "content", "contents", "file_text"):
            yield Guide("specification", path, written)
    elif calls.is_read(result.tool, result.command) and (lines or _MIN_LINES) >= _MIN_LINES:
        yield Guide("specification", path if first == 1 else f"{path}, from line {first}", output)
