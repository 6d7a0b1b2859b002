"""What opencode sends in the user's role, and which of its tools ask the user.

Its reminders have the same tag as Claude Code's, and are listed there.
"""

import re
from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.answers import quoted_pairs, unquoted
from ctxd.formats.inserts import Insert, Reply
from ctxd.formats.quiet_commands import is_quiet

INSERTS: tuple[Insert, ...] = (
    Insert(
        "agent",
        r"<system-reminder>\nThe user sent the following message:\n(?!<task-notification>)(.*?)"
        r"\n\nPlease address this message and continue with your tasks\.\n</system-reminder>",
        r"\1",
    ),
    Insert("agent", r'Called the Read tool with the following input: \{"filePath":[^\n]*\}(?=\n|\Z)'),
    Insert("tool", r"<path>[^\n]*</path>\n<type>(?:file|directory)</type>\n.*</(?:content|entries)>(?=\n|\Z)"),
    Insert("tool", r"<file>\n\d{5}\| .*</file>(?=\n|\Z)"),
    Insert("tool", r"Read tool failed to read [^\n]* with the following error: .*"),
    Insert("tool", r'<task id="ses_\w++" state="\w++">\n.*</task>(?=\n|\Z)'),
    Insert("agent", r"(?:Reading MCP resource: [^\n]*\)|\[Binary MCP resource (?:omitted|attached): [^\n]*\])\s*+\Z"),
    Insert("agent", r"(?:\[Attached \w++/[\w.+-]++: [^\n]*\]|Attached (?:media|image\(s\)) from tool result:)\s*+\Z"),
    Insert("agent", r"A plan file exists at [^\n]*\. You should execute on the plan defined within it\s*+\Z"),
    Insert("agent", r"The plan at [^\n]* has been approved, you can now edit files\. Execute the plan\s*+\Z"),
    Insert("agent", r"Use the above message and context to generate a prompt and call the task tool with [^\n]*"),
    Insert("agent", r"The previous request exceeded the provider's size limit due to large media attachments\. [^\n]*"),
    Insert(
        "agent",
        r"(?:What did we do so far\?"  # stands before a compaction's summary
        r"|Continue if you have next steps, or stop and ask for clarification if you are unsure how to proceed\."
        r"|Use the above summary generated from your last session to resume from where you left off\."
        r"|Summarize the task tool output above and continue with your task\."
        r"|The following tool was executed by the user)\s*+\Z",
    ),
)

_ANSWERED = "User has answered your questions: "
_LOCAL_TOOLS = frozenset(("bash", "read", "edit", "multiedit", "write", "patch", "apply_patch"))
_REFUSED = re.compile(
    r"(?:Error: )?The user rejected permission to use this specific tool call with the following feedback: "
)
# Other agents have a `bash` too, whose failure opens with the command's own output and ends like this.
_COMMAND_RAN = re.compile(r"\n\nCommand (?:exited|aborted|timed out)[^\n]*+\s*+\Z")


def replies_in(result: ToolResult) -> Iterator[Reply]:
    text = result.text
    if result.tool == "question" and text.startswith(_ANSWERED):
        pairs = text.removeprefix(_ANSWERED).partition(". You can now continue with the user's answers")[0]
        for question, answer in quoted_pairs(pairs, result):
            if answer != '"Unanswered"':
                yield Reply(unquoted(answer), question)
    elif result.tool in _LOCAL_TOOLS and result.exit_code is None:
        opening = _REFUSED.match(text)
        if opening and (result.failed or _opens_with_own_words(result)) and not _COMMAND_RAN.search(text):
            yield Reply(text[opening.end() :])


def _opens_with_own_words(result: ToolResult) -> bool:
    """Whether no document can open the result. Another agent's `read`, with other arguments, may give a bare file."""
    if result.tool == "bash":
        return is_quiet(result.command)
    return not {"filePath", "patchText"}.isdisjoint(result.input or ())
