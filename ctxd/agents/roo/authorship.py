"""What Roo Code sends in the user's role besides Cline's wordings, and how it reports feedback on a native call."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from ctxd.agents.cline.authorship import opens_with_own_words
from ctxd.events import ToolResult
from ctxd.formats.inserts import Insert, Reply

INSERTS = (
    Insert("agent", r"\[Sliding window truncation: \d++ messages hidden to reduce context\]"),
    Insert("agent", r"Please continue from the following summary:\Z"),
    Insert("agent", r"Summarize the conversation so far, as described in the prompt instructions\.\Z"),
    Insert("agent", r"Tool repetition limit reached\. User feedback: (.*)", r"\1"),
    Insert("tool", r"\[new_task completed\] Result: .*"),
)

_OWN_EDITING_TOOLS = ("apply_patch", "edit_file", "search_replace")
# A line of JSON. After an approval, the call's real result follows it.
_FEEDBACK = re.compile(
    r'\{"status":"(?:denied|approved)",(?:"message":"[^"]*+",)?"feedback":("(?>[^"\\]++|\\.)*+")\}(?=\n|\Z)'
)


def replies_in(result: ToolResult) -> Iterator[Reply]:
    found = _FEEDBACK.match(result.text)
    if found and (result.tool in _OWN_EDITING_TOOLS or opens_with_own_words(result)):
        with suppress(ValueError):
            yield Reply(json.loads(found[1]).strip())
