"""The guides that look alike in every agent, and what the agents' own `guides.py` share."""

import posixpath
import re
import zlib
from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.fields import integer, mapping, string
from ctxd.formats.guides import Guide
from ctxd.history import Passage
from ctxd.session.reminders import SHELLS, plain_name, reminders_of, tells_the_mode, without_reminders
from ctxd.tiers import shell

# The plan's file as it was last written or read whole. The plan that the user accepted has no name.
PLAN_FILE = "plan file"
NO_PLAN_FILE = Guide("plan", PLAN_FILE, "")

_MIN_LINES = 50  # of a read that sets a limit; fewer are a glance, which must not take the whole file's place
_MAX_TITLE_CHARS = 60
_MAX_HEAD_CHARS = 400

_READERS = frozenset({"read", "readfile", "view", "viewfile"})
_WRITERS = frozenset({"write", "writefile"})
_SKILL_TOOLS = frozenset({"skill", "activateskill", "useskill", "loadskill", "readskill"})
_AGENT_TOOLS = frozenset({"subagent", "runsubagent", "runagent", "dispatchagent", "delegate", "delegatetask"})

_RULES_FILES = (
    *("AGENTS.md", "AGENTS.override.md", "AGENT.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "QWEN.md"),
    *("copilot-instructions.md", ".cursorrules", ".clinerules", ".roorules", ".windsurfrules"),
)
_RULES_FOLDER = re.compile(r"(?:^|/)\.(?:(?:claude|cursor|roo|windsurf)/rules|clinerules)/")
_GUIDING_FILES = (".md", ".mdc", "rules")
DEPENDENCY = re.compile(r"(?:^|/)(?:node_modules|site-packages|vendor|third_party)/")
_FROM_THE_TOP = re.compile(r"(?:cat|bat|nl)(?> -\w++)*+|sed -n 1,(?:(\d{1,9})|\$)p|head -(?:n ?)?(\d{1,9})")
_STATUS_LINES = re.compile(r"(?:(?:[A-Z][\w ]{1,30}: |Process )[^\n]*+\n){1,6}Output:\n")
# The skill's text follows apart, or else a sub-agent had it.
_RECEIPT = re.compile(r'(?:Launching|Loading|Loaded) skill\b[^\n]*+\s*+\Z|Skill "')
# Not every API has an error flag.
_FAILURE = re.compile(
    r"\s*+(?:<tool_use_error>|(?i:error)(?::| (?:executing|reading) )|E[A-Z]{4,6}: |(?:cat|sed|head|nl|bat): "
    r"|File (?:not found|does not exist)|Could not read |Skill [^\n]{1,100} not found|Unable to load "
    r"|The user (?:rejected|denied|doesn't want|dismissed|has specified a rule)|Tool execution (?:aborted|failed)"
    r"|\[(?:Request interrupted|Tool execution was interrupted|Old tool result)|[\w ]{1,20} rejected by user"
    r"|File (?:unchanged|has not changed) since|Wasted call)"  # these say that an earlier read still holds
)


def in_result(result: ToolResult) -> Iterator[Guide]:
    tool = plain_name(result.tool)
    if tool in _SKILL_TOOLS and (text := output_of(result)) and not _RECEIPT.match(text):
        yield Guide("skill", argument(result, "name", "skill", "skill_name", "command"), text)
    elif tool in _AGENT_TOOLS and (text := output_of(result)):
        yield report(argument(result, "description", "agent", "name"), result.id, text)
    elif (path := _file_read(result)) and (text := output_of(result)):
        folder, _, file = path.rpartition("/")
        if file == "SKILL.md":
            yield Guide("skill", folder.rpartition("/")[2], text)
        elif (file in _RULES_FILES or _RULES_FOLDER.search(path)) and not DEPENDENCY.search(path):
            yield Guide("rules", path, text)
    yield from _modes(result)


def in_passage(passage: Passage) -> list[Guide]:
    return _modes(passage)


def argument(result: ToolResult, *keys: str) -> str:
    """The first of these that the call has."""
    return next(filter(None, (string(mapping(result.input).get(key)) for key in keys)), "")


def first_line(result: ToolResult) -> int:
    """The line from which the call reads its file."""
    given = mapping(result.input)
    return integer(given.get("offset", given.get("start_line"))) or 1


def output_of(result: ToolResult) -> str:
    """The output without what the agent wrote around it. Empty if the call failed."""
    status = _STATUS_LINES.match(result.text, 0, _MAX_HEAD_CHARS) if result.command else None
    text = result.text[status.end() :] if status else result.text
    return "" if result.has_failed or _FAILURE.match(text, 0, _MAX_HEAD_CHARS) else without_reminders(text).strip("\n")


def report(title: str, run: str | None, text: str) -> Guide:
    """`run` is any id of the sub-agent's run, since two may have one title."""
    number = zlib.crc32((run or text).encode(errors="replace")) >> 8
    return Guide("report", f"{title[:_MAX_TITLE_CHARS] or 'sub-agent'} #{number:06x}", text)


def plan_file(result: ToolResult, place: re.Pattern[str]) -> Iterator[Guide]:
    """The plan, if the call wrote or read a file in the agent's `place` for plans."""
    if "plan" not in (result.path or result.command or ""):
        return
    writes = plain_name(result.tool) in _WRITERS
    path = (result.path or "").replace("\\", "/") if writes else _file_read(result)
    if place.search(path) and (output := output_of(result)):
        yield Guide("plan", PLAN_FILE, argument(result, "content") if writes else output)


def _modes(source: ToolResult | Passage) -> list[Guide]:
    return [Guide("mode", "", reminder) for reminder in reminders_of(source) if tells_the_mode(reminder)]


def _file_read(result: ToolResult) -> str:
    """The path of the one document that the result shows from its top, if it may be a guide."""
    if result.path and result.path.endswith(_GUIDING_FILES) and plain_name(result.tool) in _READERS:
        given = mapping(result.input)
        lines = integer(given.get("limit", given.get("end_line"))) or _MIN_LINES
        return result.path.replace("\\", "/") if first_line(result) == 1 and lines >= _MIN_LINES else ""
    if result.command and result.command.rstrip("'\" \n").endswith(_GUIDING_FILES):
        return file_printed(result.command) if plain_name(result.tool) in SHELLS else ""
    return ""


def file_printed(command: str) -> str:
    *before, last = [*shell.commands(command)] or [shell.Command([""])]
    if last.writes_file or last.heredoc or any(each.words[0] != "cd" or len(each.words) != 2 for each in before):
        return ""
    found = _FROM_THE_TOP.fullmatch(" ".join(shell.plain(last.words)[:-1]))
    if not found or int(found[1] or found[2] or _MIN_LINES) < _MIN_LINES:
        return ""
    return posixpath.normpath(posixpath.join(*(each.words[1] for each in before), last.words[-1]))
