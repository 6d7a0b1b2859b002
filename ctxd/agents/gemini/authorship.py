"""What Gemini CLI sends in the user's role, and which of its tools ask the user."""

from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.answers import json_answers, questions_of
from ctxd.formats.fields import string
from ctxd.formats.inserts import Insert, Reply, element

_FILES = "--- Content from referenced files ---", "--- End of content ---"  # around those named with @
LEFT_PLAN_MODE = "User has manually exited Plan Mode"
_ENDS_IN_A_FENCE = r"(?=.*\n```\s*+\Z)"

# It also sends a bare "Please continue.", which is not listed: people type just that, and may mean it as consent.
INSERTS: tuple[Insert, ...] = (
    element("agent", "session_context"),
    element("agent", "hook_context", may_end=True),
    Insert("agent", r"This is the Gemini CLI\. We are setting up the context for our chat\.\n.*"),
    element("model", "state_snapshot"),
    Insert("model", r"(?:<scratchpad>|```xml\n)(?>.*?<state_snapshot>).*</state_snapshot>(?:\n```)?\s*+\Z"),
    Insert("agent", r"### \[System Note: Conversation History Truncated\]\n.*"),
    Insert("agent", r"System: (?:Please continue\.\s*+\Z|Potential loop detected\. Details: .*)"),
    Insert("agent", rf"{LEFT_PLAN_MODE}\. Switching to [^\n]*+\s*+\Z"),
    Insert("agent", r"\[System: You (?:previously|successfully) [^\]\n]*+\]\s*+\Z"),
    Insert(
        "agent",
        r"Here is (?:a summary of changes in )?the user's editor context(?: as a JSON object|, in JSON format)\. "
        r"This is for your information only\.\n```json\n.*?\n```",
    ),
    Insert("tool", rf"{_FILES[0]}(?:\s*+\Z|\s*+Content from @.*)", ends=_FILES),
    Insert("agent", r"Content from @[^\n]*:\s*+\Z", next_by="tool"),
    Insert("agent", rf"{_FILES[1]}\s*+\Z"),
    Insert(
        "tool",
        rf"I ran the following shell command:\n```sh\n{_ENDS_IN_A_FENCE}.*?\nThis produced the following result:\n.*",
    ),
    Insert("tool", r"Background execution update:\n<background_output>\n.*"),
    Insert(
        "agent",
        r"User (?:steering update|hints):\n<user_input>\n(.*)\n</user_input>\n++Internal instruction: [^\n]*",
        r"\1",
    ),
)

_PLAN_REJECTED = "Plan rejected. User feedback: "


def replies_in(result: ToolResult) -> Iterator[Reply]:
    if result.tool == "ask_user":
        asked = {str(at): string(each.get("question")) for at, each in enumerate(questions_of(result))}
        yield from (Reply(string(answer), asked.get(at, "")) for at, answer in json_answers(result.text).items())
    elif result.tool == "exit_plan_mode" and result.text.startswith(_PLAN_REJECTED):
        yield Reply(result.text.removeprefix(_PLAN_REJECTED).partition("\n\nThe plan is stored at: ")[0])
