"""How Codex brings its plan, skills, folder rules and sub-agents' reports.

Its mode is a developer message, which no cut removes.
"""

import re
from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.guides import Guide
from ctxd.history import Passage
from ctxd.session.guides import report

_RULES = re.compile(r"# AGENTS\.md instructions(?: for ([^\n]++))?\s*+(?:<INSTRUCTIONS>)?|<user_instructions>")
_PLAN_OPENS, _PLAN_CLOSES = "<proposed_plan>\n", "\n</proposed_plan>"
_SKILL = re.compile(r"<skill>\n<name>([^<\n]*+)</name>\n")
_FINAL_ANSWER = re.compile(r"Message Type: FINAL_ANSWER\nTask name: [^\n]*+\nSender: ([^\n]*+)\nPayload:\n")

# A report stays as JSON wrote it, since a guide is a stretch of its text.
_COMPLETED = r'\{\s*+"completed":\s*+"((?>[^"\\]++|\\.)++)"'
_WAITED_FOR = re.compile(rf'"([\w/-]{{1,200}})":\s*+{_COMPLETED}')
_NOTIFIED = re.compile(
    rf'<subagent_notification>\s*+\{{"agent_(?:id|path)":\s*+"([^"]++)",\s*+"status":\s*+{_COMPLETED}'
)


def in_result(result: ToolResult) -> Iterator[Guide]:
    if result.tool in ("wait", "wait_agent") and result.text.startswith('{"status":'):
        yield from map(_report, _WAITED_FOR.finditer(result.text))


def in_passage(passage: Passage) -> Iterator[Guide]:
    text = passage.text
    if passage.author == "model":
        plan, closing, _ = text.partition(_PLAN_OPENS)[2].rpartition(_PLAN_CLOSES)
        yield from [Guide("plan", "proposed plan", _PLAN_OPENS + plan + closing)] if plan else []
    elif found := _RULES.match(text):
        rules = text[found.end() :].removesuffix("</INSTRUCTIONS>").removesuffix("</user_instructions>")
        yield Guide("rules", f"{found[1]}/AGENTS.md" if found[1] else "AGENTS.md", rules.strip())
    elif found := _SKILL.match(text):
        yield Guide("skill", found[1], text[found.end() :].removesuffix("</skill>").strip())
    elif found := _FINAL_ANSWER.match(text):
        yield report(found[1], None, text[found.end() :])
    elif text.startswith("<subagent_notification>"):
        yield from map(_report, _NOTIFIED.finditer(text))


def _report(found: re.Match[str]) -> Guide:
    """A report is known by its text: it may come twice, and one sub-agent may write several."""
    return report(found[1], None, found[2])
