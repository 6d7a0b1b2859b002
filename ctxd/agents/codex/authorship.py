"""What Codex sends in the user's role, and which of its tools ask the user."""

from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.answers import json_answers, questions_of
from ctxd.formats.fields import mapping, string
from ctxd.formats.inserts import Insert, Reply, element

_OWN_TAGS = (
    "environment_context",
    "user_instructions",
    "turn_aborted",
    "hook_prompt",
    "codex_internal_context",
    "goal_context",
    "recommended_plugins",
    "image_resize_notice",
    "current_time_reminder",
)
_OUTPUT_TAGS = ("user_shell_command", "subagent_notification", "agent_message_board_notification")
_TO_THE_LINES_END = r"(?=[ \t\r]*+(?:\n|<|\Z))"

INSERTS: tuple[Insert, ...] = (
    *(element("agent", tag) for tag in _OWN_TAGS),
    *(element("tool", tag) for tag in _OUTPUT_TAGS),
    Insert("agent", rf"# AGENTS\.md instructions[^\n]*+\s*+<INSTRUCTIONS>.*</INSTRUCTIONS>{_TO_THE_LINES_END}"),
    Insert("agent", r"# AGENTS\.md instructions for (?:/|[A-Za-z]:[\\/])[^\n]*+\n.*"),
    Insert("agent", rf"<skill>\n<name>[^\n]*</name>\n<path>.*</skill>{_TO_THE_LINES_END}"),
    Insert("tool", r"<user_action>\s*+<context>User initiated a review task.*</user_action>\s*+\Z"),
    Insert("tool", r"Message Type: [A-Z_]++\nTask name: [^\n]*+\nSender: .*"),
    # The editor's selection comes before the request, and may hold the same heading.
    Insert("agent", r"# Context from my IDE setup:\n.*\n## My request for Codex:[ \t]*+\n"),
    Insert("agent", r"(?:<image name=\[Image #\d++\][^\n>]*+>|</image>)\s*+\Z"),
    Insert("model", r"Another language model started to solve this problem and produced a summary of its thinking .*"),
    Insert("agent", r"You are performing a CONTEXT CHECKPOINT COMPACTION\. Create a handoff summary .*"),
    Insert(
        "agent",
        r"Warning: (?:The maximum number of unified exec processes you can keep open is "
        r"|apply_patch was requested via \S++ Use the apply_patch tool "
        r"|Your account was flagged for potentially high-risk cyber activity)[^\n]*",
    ),
)


def replies_in(result: ToolResult) -> Iterator[Reply]:
    if result.tool != "request_user_input":
        return
    asked = {string(each.get("id")): string(each.get("question")) for each in questions_of(result)}
    for key, answer in json_answers(result.text).items():
        if isinstance(choices := mapping(answer).get("answers"), list):
            lines = (string(choice).removeprefix("user_note: ") for choice in choices)
            yield Reply("\n".join(filter(None, lines)), asked.get(key) or key)
