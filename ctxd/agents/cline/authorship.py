"""What Cline and Roo Code send in the user's role, and which of their tools ask the user."""

import re
from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.fields import mapping, string
from ctxd.formats.inserts import Insert, Reply, element
from ctxd.formats.quiet_commands import is_quiet

_MENTIONED = r"(?:file_content|folder_content|url_content|workspace_diagnostics|terminal_output|git_\w++)"
REMINDER = (
    r"#{1,2} (?:task_progress(?=\n\nYou've made | RECOMMENDED| CREATION | List \()|TODO LIST (?:UPDATE REQ|RECOMM))"
)
# What the user wrote beside a call. In a refusal of Roo Code's, the words before "and" are the call's result.
FEEDBACK = (
    r"(?:The user (?:approved this operation and )?|and )provided the following (?:feedback|context):\n"
    r"<feedback>\n(.*?)\n</feedback>"
)

INSERTS: tuple[Insert, ...] = (
    element("agent", "environment_details", may_end=True)._replace(is_status=True),
    # Its two ends, where a terminal's output between them is read as a result.
    Insert("agent", r"<environment_details>\n.*\n### New Output\Z", is_status=True),
    Insert("agent", r"# Current Time\n.*\n</environment_details>\Z", is_status=True),
    Insert("agent", rf"{REMINDER}.*?(?=\n<environment_details>\n|\Z)", is_status=True),
    Insert("tool", rf"(?>{FEEDBACK})\s++<(?:{_MENTIONED}|files)[ >].*", r"\1"),
    Insert("agent", FEEDBACK, r"\1"),
    Insert("tool", r"Files attached by the user:\n\n<file_content .*"),
    element("tool", "hook_context"),
    # What a request mentions with `@` is pasted below it.
    Insert(
        "tool", rf"(?=<(?:task|user_message)>\n)(?=.*</{_MENTIONED}>\s*+\Z)(.*?</\w++>)\n++<{_MENTIONED}[ >].*", r"\1"
    ),
    Insert("agent", r"\[ERROR\] You did not use a tool in your previous response! Please retry [^\n]*+\s*+(?:# .*|\Z)"),
    Insert(
        "agent",
        r"(?:Skipping tool |Tool (?=\[|was interrupted ))(?:\[\w++.*?\] )?[^\n]{0,40}?"
        r"(?:due to user rejecting a previous tool\.|because a tool has already been used in this message\.)[^\n]*",
    ),
    Insert("agent", r"Tool \[\w++\] has been called \d++ times [^\n]*|The user provided additional content:\Z"),
    Insert("agent", r'<explicit_instructions type="summarize_task">.*</explicit_instructions>'),
    Insert("agent", r"\[Continue assisting the user!\]"),  # in place of the task, once Cline has condensed the history
    Insert("agent", r"\[NOTE\] Some previous conversation history with the user has been removed [^\n]*"),
    Insert(
        "agent", r"\[TASK RESUMPTION\] This task was interrupted .*?(?=\n\nNew (?:instructions for|message to) |\Z)"
    ),
    Insert(
        "agent",
        r"(?:New instructions for task continuation|New message to respond to with plan_mode_respon[^\n]*"
        r"|You seem to be having trouble proceeding\. The user has provided the following feedback to help guide you)"
        r":\n<(user_message|feedback)>\n(.*?)\n</\1>.*",
        r"\2",
    ),
)

# Each shows the user something and waits. The reply stands in the first element, above whatever it mentions.
SHOWN_BY_TOOL = {"ask_followup_question": "question", "plan_mode_respond": "response", "attempt_completion": "result"}
LABEL = r"(?>\[\w++(?: for '.*?')?\] Result:\n++)?+"  # may open any result
_REPLY = re.compile(
    rf"{LABEL}(?:(?:\[The user has switched to |The user has provided feedback on the results\.)[^\n]*+\n++"
    r"(?:The user also provided the following message when switching[^\n]*+\n)?)?"
    r"<(answer|user_message|feedback)>(.*?)</\1>",
    re.DOTALL,
)
# Their results open with Cline's own words even if they ran, so a refusal needs no error flag.
EDITING_TOOLS = ("write_to_file", "replace_in_file", "apply_diff", "insert_content", "search_and_replace")
_REFUSED = re.compile(
    rf"{LABEL}The user denied this operation(?: and|\.\s++The user) provided the following feedback:\n"
    r"<feedback>(.*?)</feedback>",
    re.DOTALL,
)


def replies_in(result: ToolResult) -> Iterator[Reply]:
    if result.tool in SHOWN_BY_TOOL and (found := _REPLY.match(result.text)):
        yield Reply(found[2].strip(), string(mapping(result.input).get(SHOWN_BY_TOOL[result.tool])))
    elif opens_with_own_words(result) and (found := _REFUSED.match(result.text)):
        yield Reply(found[1].strip())


def opens_with_own_words(result: ToolResult) -> bool:
    """Another agent's `execute_command`, with other arguments, may give a command's output as it is."""
    if result.tool == "execute_command":
        return "requires_approval" in (result.input or ()) or is_quiet(result.command)
    return result.tool in EDITING_TOOLS
