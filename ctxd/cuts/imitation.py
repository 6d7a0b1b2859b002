"""Tells when a model has copied one of ctxd's marks into what it writes or runs, and what to say to it.

A mark counts where it stands for text. One that is searched for, removed, quoted in code or explained does not.
"""

import re
from itertools import islice

from ctxd.cuts.marks import MAX_ARGUMENT_DEPTH
from ctxd.events import NO_TOOL, ToolCall, ToolResult
from ctxd.formats.calls import COMMAND_BEGAN, REMOVED
from ctxd.tiers import calls

_MAX_LINES = 64  # with a mark, in one argument
_MAX_LINE_CHARS = 2000  # that are read on each side of a mark

_OPENING = re.compile(r"\[(?:ctxd: |… (?:lines?|bytes) \d)")
_WORDING = re.compile(r"\[ctxd: (?:.{1,200} set aside|excerpt of \d|folded, |the original is intact at ).{0,900}\]")
_ALONE = re.compile(r"[\s\d+#/*<!;%→|-]*+\[.*\][\s*/>-]*")  # on its line, but for a margin or a comment's signs
_MENTION = re.compile(r"(?i)(?<![\[/\w-])ctxd(?![\w/-]| get\b| search\b)")
_PRINTS = re.compile(r"(?i)\b(?:echo|printf|write\w*|content|commit)\b|<<<")
_LOOKS = re.compile(r"\b(?:[ef]?grep|rg|sed|awk|replace)\b")
_PATCH = re.compile(r"\*\*\* Begin Patch|^@@", re.MULTILINE)
_SEARCH_BLOCK = re.compile(r"^[<-]{3,9} SEARCH$", re.MULTILINE)
_REPLACED_KEY = re.compile(r"(?i)old|search|find|original")
_UNWRITTEN_KEY = re.compile(r"(?i)pattern|query|regex|description|explanation|instruction|justification|prompt|^ref$")

_WRONG_KEY = (
    f"ctxd: no tool takes `{REMOVED}`. ctxd puts it into your old calls afterwards, in place of long arguments that you"
    " had sent in full. Check what this call did, and make it again with the real arguments written out."
)


def warning(call: ToolCall | ToolResult) -> str | None:
    """The warning, if any, for a call that the model has just made. Its arguments must be whole."""
    arguments = call.input or {"command": call.command}
    if REMOVED in arguments or COMMAND_BEGAN in arguments:
        return _WRONG_KEY
    marked = _marked(arguments, "", MAX_ARGUMENT_DEPTH)
    if not marked or calls.is_message(call.tool):
        return None
    replaced = "\n".join(text for key, text in marked if _REPLACED_KEY.match(key))
    written = (text for key, text in marked if not (_REPLACED_KEY.match(key) or _UNWRITTEN_KEY.search(key)))
    is_run = not call.path or "input" in arguments  # a command, or a tool's one free text
    if not any(_has_copy(text, replaced, is_run=is_run) for text in written):
        return None
    tool = call.link_tool or "ctxd get"
    how = "" if tool == NO_TOOL else f" (the marker that you copied gives its ref, for `{tool}`)"
    return (
        "ctxd: this call has one of ctxd's markers where real text belongs. No tool expands a marker, so a file that it"
        " wrote now holds the marker and not the text. "
        f"Get the text{how}, and write it again in full."
    )


def may_be_warned(result: ToolResult) -> bool:
    """Whether to look for a stored warning. It is wider than `warning`, whose judgement a later release may change."""
    arguments = result.input or {}
    return REMOVED in arguments or COMMAND_BEGAN in arguments or bool(_marked(arguments, "", MAX_ARGUMENT_DEPTH))


def _marked(value: object, key: str, depth: int) -> list[tuple[str, str]]:
    """The strings that may hold a mark, each with its key. This is all that an ordinary call costs."""
    if isinstance(value, str):
        return [(key, value)] if "[ctxd: " in value or "[… " in value else []
    found: list[tuple[str, str]] = []
    if depth and isinstance(value, dict):
        for name, item in value.items():
            found += _marked(item, name, depth - 1)
    elif depth and isinstance(value, list):
        for item in value:
            found += _marked(item, key, depth - 1)
    return found


def _has_copy(text: str, replaced: str, *, is_run: bool) -> bool:
    """`replaced` is what the file held before."""
    if is_run and not text.startswith("*** "):  # a script has its files and patches in string literals
        text = text.replace("\\n", "\n")
    is_patch, is_about_ctxd = bool(_PATCH.search(text)), bool(_MENTION.search(text))
    for found in islice(_OPENING.finditer(text), _MAX_LINES):
        at = found.start()
        before = text[max(0, at - _MAX_LINE_CHARS) : at].rpartition("\n")[2]
        mark = text[at : at + _MAX_LINE_CHARS].partition("\n")[0]
        was_there = mark in replaced or (is_patch and before.startswith(("-", " "))) or _is_searched_for(text, at)
        is_explained = at > 0 and (is_about_ctxd or text.count("```", 0, at) % 2)
        if not (was_there or is_explained) and _stands_for_text(before, mark, is_run=is_run):
            return True
    return False


def _is_searched_for(text: str, at: int) -> bool:
    """Whether this position is in the first half of a SEARCH and REPLACE block."""
    return bool(_SEARCH_BLOCK.search(text, text.rfind("\n=======", 0, at) + 1, at))


def _stands_for_text(before: str, mark: str, *, is_run: bool) -> bool:
    """`mark` runs to the end of its line."""
    if _ALONE.fullmatch(before + mark):
        return True
    if not _WORDING.match(mark) or _LOOKS.search(before):
        return False
    is_quoted = any(before.count(quote) % 2 for quote in "\"'`") or before.endswith("\\")
    return not is_quoted or (is_run and bool(_PRINTS.search(before)))
