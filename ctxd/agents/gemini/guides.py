"""How Gemini CLI brings plans, folder rules, its mode and sub-agents' reports."""

import re
from collections.abc import Iterator

from ctxd.agents.gemini.authorship import LEFT_PLAN_MODE
from ctxd.events import ToolResult
from ctxd.formats.guides import Guide
from ctxd.history import Passage
from ctxd.session.guides import NO_PLAN_FILE, argument, plan_file, report

_MAX_FILES = 64  # of rules, in one text

_PLANS = re.compile(r"\.gemini/(?:tmp/(?:[^/]++/){1,2})?plans/[^/]++\Z")
_FINISHED = re.compile(r"Subagent '([^'\n]++)' finished\.\nTermination Reason: GOAL\nResult:\n")
_DISCOVERING_TOOLS = ("read_file", "read_many_files", "list_directory", "write_file", "replace")
_DISCOVERED = "\n--- Newly Discovered Project Context ---", "\n--- End Project Context ---"


def in_result(result: ToolResult) -> Iterator[Guide]:
    text = result.text
    if result.tool in _DISCOVERING_TOOLS:
        yield from plan_file(result, _PLANS)
        if text.endswith(_DISCOVERED[1]) and (at := text.rfind(_DISCOVERED[0])) >= 0:
            yield from _rules(text[at:])
    elif result.tool == "enter_plan_mode" and text.startswith("Switching to Plan mode"):
        yield Guide("mode", "", text)
    elif result.tool == "exit_plan_mode" and text.startswith("Plan approved."):
        switch, _, where = text.partition("\n\n")
        yield from (Guide("plan", "", where), Guide("mode", "", switch))
    elif result.tool == "exit_plan_mode" and text.startswith("Plan rejected."):
        yield NO_PLAN_FILE
    # Earlier versions have a tool for each sub-agent, under its name.
    elif (found := _FINISHED.match(text)) and result.tool in ("invoke_agent", "delegate_to_agent", found[1]):
        yield report(argument(result, "agent_name") or found[1], result.id, text[found.end() :])


def in_passage(passage: Passage) -> Iterator[Guide]:
    if passage.text.startswith("<session_context>"):
        yield from _rules(passage.text)
    elif passage.text.startswith(LEFT_PLAN_MODE):
        yield Guide("mode", "", passage.text)


def _rules(text: str) -> Iterator[Guide]:
    for file in text.split("\n--- Context from: ", _MAX_FILES)[1:]:
        path, _, below = file.partition(" ---\n")
        yield Guide("rules", path, below.partition("\n--- End of Context from: ")[0])
