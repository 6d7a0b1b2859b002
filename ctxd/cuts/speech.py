"""What the user and the model said in a history, for the session's own journal."""

import re

from ctxd.cuts.indexed import IndexedHistory
from ctxd.history import Words

# What agents put in the user's name: Claude Code's reminders, and the setting that Codex and Gemini CLI describe.
_REMINDER = re.compile(r"\s*<system-reminder>(?!\s*The user sent)")
_SETTING = re.compile(r"\s*(?:<(?:environment_context|user_instructions|session_context)>|# AGENTS\.md )")
# A loop may show the model a signal's message, alone or before a request.
_SIGNAL = re.compile(r"\Actxd: (?:the context window is|the prompt does not fit|made room,) .*\s*")


def requests_in(indexed: IndexedHistory, indexes: list[int]) -> list[str]:
    texts = (text for index in indexes for text in _words(indexed, index, "user"))
    return [_SIGNAL.sub("", text) for text in texts if not (is_reminder(text) or _SETTING.match(text))]


def is_reminder(text: str) -> bool:
    """Such a text may quote a file or a tool, so a brief must not give it as the user's."""
    return bool(_REMINDER.match(text)) and text.rstrip().endswith("</system-reminder>")


def last_words(indexed: IndexedHistory, indexes: list[int]) -> str:
    said = ("\n".join(_words(indexed, index, "assistant")) for index in reversed(indexes))
    return next(filter(None, said), "")


def _words(indexed: IndexedHistory, index: int, role: str) -> list[str]:
    if indexed.outlines[index].role != role:
        return []
    return [part.text for _, part in indexed.parts(index) if isinstance(part, Words)]
