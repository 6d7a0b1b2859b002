"""How opencode brings plans, folder rules and sub-agents' reports."""

import re
from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.guides import Guide
from ctxd.history import Passage
from ctxd.session.guides import NO_PLAN_FILE, argument, output_of, plan_file, report
from ctxd.session.reminders import reminders_of

_MAX_FILES = 64  # of rules, in one text

_PLANS = re.compile(r"(?:\.|\.local/share/)opencode/plans?/[^/]++\Z")
_APPROVED = re.compile(r"The plan at [^\n]* has been approved, you can now edit files\.")
_RULES = "Instructions from: "
_TASK = re.compile(r'<task id="(\w++)" state="(\w++)">\n(?:<summary>(?:Background task completed: )?([^<\n]*+))?')
_OLD_TRAILER = "\n\n<task_metadata>"


def in_result(result: ToolResult) -> Iterator[Guide]:
    if result.tool == "task":
        yield from _reports(output_of(result), argument(result, "description"), result.id)
    elif result.tool == "plan_exit":
        yield Guide("mode", "", "") if result.text.startswith("User approved switching") else NO_PLAN_FILE
    elif result.tool == "plan_enter" and result.text.startswith("User confirmed to switch to plan mode"):
        yield Guide("mode", "", result.text)
    elif result.tool in ("read", "write"):
        yield from plan_file(result, _PLANS)
        for reminder in reminders_of(result):
            yield from _rules(reminder)


def in_passage(passage: Passage) -> Iterator[Guide]:
    if _APPROVED.match(passage.text):
        yield from (Guide("plan", "", passage.text), Guide("mode", "", ""))
    elif passage.text.startswith('<task id="'):
        yield from _reports(passage.text, "", None)
    for reminder in reminders_of(passage):  # below a file that the user named with @
        yield from _rules(reminder)


def _rules(reminder: str) -> Iterator[Guide]:
    if reminder.startswith(_RULES):
        for file in reminder.removeprefix(_RULES).split(f"\n\n{_RULES}", _MAX_FILES):
            path, _, rules = file.partition("\n")
            yield Guide("rules", path, rules.strip())


def _reports(text: str, title: str, call: str | None) -> Iterator[Guide]:
    task = _TASK.match(text)
    if task and task[2] != "completed":
        return
    tagged = text.partition("<task_result>")[2].rpartition("</task_result>")
    if conclusion := (tagged[0] if tagged[1] else text.partition(_OLD_TRAILER)[0]).strip():
        yield report(title or (task and task[3]) or "", call, conclusion)
