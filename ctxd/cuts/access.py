"""What a history shows of its model's means to have back a text that has left the window."""

import re
from collections.abc import Container

from ctxd.events import NO_TOOL
from ctxd.history import Access, History, ParsedMessage, Words
from ctxd.session.brief_form import READ_IT_WITH

_FILE_CHARS = 2000  # a fenced text of this size may be a file that the model has to work on
_FENCE = re.compile(r"^```", re.MULTILINE)


def shown_by(parsed: ParsedMessage) -> Access:
    """Not every caller shows ctxd its tools. So a real call is a sign of them, and so is a brief that replaced one."""
    if parsed.access:
        return parsed.access
    if parsed.has_calls_or_results:
        return "links"
    passages = [passage for part in parsed.parts if isinstance(part, Words) for passage in part.passages]
    if any(author == "ctxd" and READ_IT_WITH in text for author, text in passages):
        return "links"
    return "files" if any(author != "ctxd" and holds_a_file(text) for author, text in passages) else "words"


def link_tool(history: History, shown: Container[Access]) -> str | None:
    """The tool with which the model follows links, as `Event.link_tool` gives it."""
    if history.link_tool or history.results_seen or "links" in shown:
        return history.link_tool
    return NO_TOOL if history.has_tools is False or "actions" in shown or "staged" in shown else None


def must_keep_turns(history: History, shown: Container[Access]) -> bool:
    """Whether it shows files to a model that could never have them back."""
    has_files = "staged" in shown or "files" in shown
    return has_files and "actions" not in shown and link_tool(history, shown) == NO_TOOL


def holds_a_file(text: str) -> bool:
    fences = [found.start() for found in _FENCE.finditer(text)] if len(text) > _FILE_CHARS else []
    return any(end - start > _FILE_CHARS for start, end in zip(fences[::2], fences[1::2], strict=False))
