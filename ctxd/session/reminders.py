"""Finds the reminders that an agent puts beside a request or below a tool's result, and those that tell its mode."""

import re
from functools import lru_cache

from ctxd.events import ToolResult
from ctxd.history import Passage
from ctxd.tiers import calls, shell

MAX_REMINDERS = 32  # in one text
_MAX_SUBJECT_CHARS = 300

_TAGS = ("system-reminder", "system_reminder", "system-notice", "system_notice")
_OPENINGS = tuple(f"<{tag}>" for tag in _TAGS)
_CLOSINGS = tuple(f"</{tag}>" for tag in _TAGS)
_CLOSING = re.compile(rf"(?:{'|'.join(_CLOSINGS)})(?=\s*+(?:<|\Z)|[ \t\r]*+\n)")
_LAST_CHARS = 64  # of a text, which hold its closing tag if it has one

# The agent writes the last line of their results. A page, a server or a sub-agent could forge a reminder there.
_OWN_TOOLS = frozenset(
    {"read", "edit", "multiedit", "write", "notebookedit", "replace", "editfile", "writefile", "applypatch"}
    | {"grep", "glob", "ls", "list", "todowrite", "askuserquestion", "question", "enterplanmode", "exitplanmode"}
    | {"readfile", "skill"}
)
SHELLS = frozenset({"bash", "shell", "powershell", "shellcommand", "execcommand", "runshellcommand", "executecommand"})
_FETCHERS = frozenset({"curl", "wget", "http", "gh", "glab", "lynx", "w3m", "ssh"})
_FRAMED = re.compile(r"\s*+\d++[\t→:|]|<(?:path|file)>")

_MODE = r"(?:plan(?:ning)?|read[- ]?only|ask|architect|review|discuss(?:ion)?|dry[- ]run|build|act|edit) mode"
_TELLS_THE_MODE = re.compile(
    rf"\b(?:in|into|to|enter(?:ed|ing)|exit(?:ed|ing)|left|leaving) (?:the )?{_MODE}\b"
    rf"|\b{_MODE}(?: (?:is|still|remains|has|was|active|on|off|enabled|disabled|ended)\b| ?[-:.(—])"
    r"|\bmode(?: (?:has )?(?:changed|switched) (?:from|to)|:| is(?: now)?) (?:plan|build|act|read|ask)"
    r"|\b(?:are|is|now|longer|in a) read[- ]?only\b|\bread[- ]?only (?:phase|session)\b"
    r"|(?:\bnot|n't|\bnever) (?:(?:allowed|permitted) to )?(?:edit|modify|change|write|make)(?: or \w++)?(?: to)? "
    r"(?:any (?:file|edit|change)|anything|files\b)",
    re.IGNORECASE,
)
# A heading and a paragraph, up to where it starts to quote something.
_SUBJECT = re.compile(r"(?:#[^\n]*+\n++)?.*?(?=:\n|\n\n|[{\[]|\Z)", re.DOTALL)


def plain_name(tool: str | None) -> str:
    """The same for `ReadFile` and `read_file`."""
    return (tool or "").lower().replace("_", "")


def without_reminders(text: str) -> str:
    return text[: _split(text)[0]]


def reminders_of(source: ToolResult | Passage) -> list[str]:
    """The reminders without their tags. There are none where anyone but the agent may have written them."""
    if isinstance(source, ToolResult):
        reminders = _split(source.text)[1]
        return reminders if reminders and _ends_in_the_agents_words(source) else []
    if source.author != "agent" or not source.text.startswith(_OPENINGS):
        return []
    pieces = (piece.strip() for piece in _CLOSING.split(source.text, MAX_REMINDERS)[:-1])
    return [piece.partition(">")[2].strip() for piece in pieces if piece.startswith(_OPENINGS)]


def tells_the_mode(reminder: str) -> bool:
    """Whether it starts, repeats or ends a restriction of the work."""
    return _tells_the_mode(reminder[:_MAX_SUBJECT_CHARS])


@lru_cache(maxsize=64)  # an agent repeats a few reminders at every step
def _tells_the_mode(opening: str) -> bool:
    subject = _SUBJECT.match(opening)
    return bool(subject and _TELLS_THE_MODE.search(subject[0]))


def _split(text: str) -> tuple[int, list[str]]:
    """Where the reminders that end a text start, and those. Each opens a line, as no line of a numbered file can."""
    end, reminders = len(text), list[str]()
    while (last := text[max(end - _LAST_CHARS, 0) : end].rstrip()).endswith(_CLOSINGS):
        opening = f"<{last.rpartition('</')[2]}"
        start = text.rfind(f"\n{opening}", 0, end) + 1
        if len(reminders) == MAX_REMINDERS or not text.startswith(opening, start):
            break
        reminder = text[start + len(opening) : end].rpartition("</")[0]
        if _CLOSING.search(reminder):
            break
        reminders.insert(0, reminder.strip())
        end = start
    return end, reminders


def _ends_in_the_agents_words(result: ToolResult) -> bool:
    tool = plain_name(result.tool)
    if tool in SHELLS:
        sources = (shell.plain(each.words) for each in shell.commands(result.command or "") if not each.is_piped_to)
        return not any(words[0] in _FETCHERS or calls.prints_files(words) for words in sources)
    if result.tool in ("read", "read_file"):  # some agents' tools of these names give the file as it is
        return bool(_FRAMED.match(result.text))
    return tool in _OWN_TOOLS
