"""How Claude Code brings plans, skills, folder rules and sub-agents' reports."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise

from ctxd.events import ToolResult
from ctxd.formats.guides import Guide, GuideKind
from ctxd.history import Passage
from ctxd.session.guides import NO_PLAN_FILE, PLAN_FILE, argument, output_of, plan_file, report
from ctxd.session.reminders import reminders_of

_MAX_PARTS = 64  # files, skills or notifications in one text

_PLANS = re.compile(r"\.claude/plans/(?![^/]*-agent-)[^/]++\Z")  # a sub-agent's plan is not the session's
_APPROVED = re.compile(r"User has approved (?:your plan|the plan|exiting plan mode)[^\n]*+\s*+")
_PLAN_RESTORED = "A plan file exists from plan mode at: "

_SKILL = re.compile(r"Base directory for this skill: ([^\n]++)\n")
_SKILLS_RESTORED = "The following skills were invoked"
_RESTORED_SKILL = re.compile(r"^### Skill: (?:[^\n:]*+:)?([^\n]++)\n", re.MULTILINE)

_WITH_RULES = ("Contents of ", "As you answer the user's questions", "Codebase and user instructions")
_RULES = re.compile(r"^Contents of ([^\n]{1,1024}?\.md)(?: \([^\n]{1,200}\))?:\n", re.MULTILINE)
_AFTER_RULES = re.compile(r"\n(?:# (?:currentDate|userEmail|gitStatus)\n| *+IMPORTANT: this context may or may not)")

_LAUNCHED = ("Async agent launched", "Spawned successfully", "Cloud agent launched", "Remote agent launched")
_NO_REPORT = (*_LAUNCHED, "(Subagent completed but returned no output", "API Error")
_FORKED = re.compile(r'Skill "([^"\n]++)" completed \(forked execution\)\.\s++Result:\n')
_HAND_BACK = re.compile(r"^\[Subagent hand-back\][^\n]*+\n", re.MULTILINE)
_AFTER_REPORT = re.compile(r"^(?:agentId: \w++ \(|<usage>\w*tokens: )", re.MULTILINE)
_AGENTS_OUTPUT = re.compile(
    r"<retrieval_status>success</retrieval_status>\s*+<task_id>([^<]++)</task_id>\s*+"
    r"<task_type>\w+_agent</task_type>\s*+<status>completed</status>\s*+<output>(.*)</output>",
    re.DOTALL,
)
_NOTIFYING = ("<task-notification>", "[SYSTEM NOTIFICATION", "A background agent completed a task")
_NOTIFICATION = re.compile(r"^<task-notification>", re.MULTILINE)
_TITLE = re.compile(r'<summary>Agent "([^"\n]*+)')


def in_result(result: ToolResult) -> Iterator[Guide]:
    if result.tool == "ExitPlanMode":
        yield from _verdict_on_plan(result)
    elif result.tool == "EnterPlanMode" and (text := output_of(result)).startswith("Entered plan mode"):
        yield Guide("mode", "", text)
    elif result.tool in ("Task", "Agent") and (text := _report_in(output_of(result))):
        yield report(argument(result, "description", "subagent_type"), result.id, text)
    elif result.tool == "Skill" and (found := _FORKED.match(text := output_of(result))):
        yield report(found[1], result.id, text[found.end() :])
    elif result.tool == "TaskOutput" and (found := _AGENTS_OUTPUT.match(result.text)):
        yield report(found[1], found[1], found[2].strip())
    else:
        yield from plan_file(result, _PLANS)
    for reminder in reminders_of(result):
        yield from _in_reminder(reminder)


def in_passage(passage: Passage) -> Iterator[Guide]:
    if found := _SKILL.match(passage.text):
        yield Guide("skill", re.split(r"[/\\]", found[1].rstrip("/\\"))[-1], passage.text)
    elif passage.text.startswith(_NOTIFYING):
        yield from _notified(passage.text)
    for reminder in reminders_of(passage):
        yield from _in_reminder(reminder)


def _verdict_on_plan(result: ToolResult) -> Iterator[Guide]:
    """Accepted or not, the plan's file as last seen is out of date, since the user may have edited the plan."""
    yield NO_PLAN_FILE
    text = output_of(result)
    if approval := _APPROVED.match(text):
        below = text[approval.end() :]  # names the file, and in later versions repeats the plan
        if "## Approved Plan" not in below and (plan := argument(result, "plan")):
            yield from (Guide("plan", "", plan), Guide("plan", PLAN_FILE, below))
        elif below:
            yield Guide("plan", "", below)
        yield Guide("mode", "", "")


def _in_reminder(reminder: str) -> Iterator[Guide]:
    if reminder.startswith(_WITH_RULES):
        yield from _under_headings("rules", _RULES, _AFTER_RULES.split(reminder, 1)[0])
    elif reminder.startswith(_SKILLS_RESTORED):
        yield from _under_headings("skill", _RESTORED_SKILL, reminder)
    elif reminder.startswith(_PLAN_RESTORED):
        yield Guide("plan", "", reminder)
    elif reminder.startswith(_NOTIFYING):
        yield from _notified(reminder)


def _under_headings(kind: GuideKind, heading: re.Pattern[str], text: str) -> Iterator[Guide]:
    for found, following in pairwise([*islice(heading.finditer(text), _MAX_PARTS), None]):
        if found:
            yield Guide(kind, found[1], text[found.end() : following.start() if following else None].strip())


def _report_in(output: str) -> str:
    text = _AFTER_REPORT.split(_HAND_BACK.split(output, 1)[-1], 1)[0].strip()
    return "" if text.startswith(_NO_REPORT) else text


def _notified(text: str) -> Iterator[Guide]:
    """The reports in notifications that sub-agents have ended. A shell job's notification has none."""
    for notification in _NOTIFICATION.split(text, _MAX_PARTS)[1:]:
        head, _, rest = notification.partition("<result>")
        conclusion = rest.rpartition("</result>")[0].strip()
        if conclusion and ("<status>completed<" in head or "<status>" not in head):
            title = _TITLE.search(head)
            yield report(title[1] if title else "", head, conclusion)
