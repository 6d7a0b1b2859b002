"""A handoff that a person carries out: what they and the model are told, and the words that ask for the brief."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from ctxd.events import Signal
from ctxd.session.session import Session

_CARRY_ON = re.compile(
    r"""(?:(?:ok(?:ay)?|please|now|let'?s)[\s,.]+)*
    (?:continue|resume|proceed|carry\ on|go\ on|keep\ going|pick\ (?:it\ )?up)
    (?:[\s,]+(?:please|working|(?:the|your|that|my|our)\ (?:(?:last|previous)\ )?(?:task|work|session)))*
    (?:\s*\Z|[.,;:!]+(?:\s|\Z)|\n|\s+(?:from|where|with|on|what|and)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_HOW = 'start a new conversation in this folder (/clear or /new) and say "continue"'
CARRIED_ON = "ctxd: carrying on from the brief of this folder's latest session; `ctxd handoff` prints it."


def asks_to_carry_on(prompt: str) -> bool:
    """True of "continue with the tests", and not of "Continue button is broken"."""
    return bool(_CARRY_ON.match(prompt.strip()[:200]))


def latest_in(folder: str, newest_first: Sequence[Session]) -> Session | None:
    """The latest session with a request that began in the folder.

    A coding agent's comes first: someone who is writing an agent runs that program in the same folder.
    """
    wanted = PurePath(folder)
    asked = (each for each in newest_first if not each.agent and each.record.journal.first)
    here = [each for each in asked if each.record.cwd and PurePath(each.record.cwd) == wanted]
    return min(here, key=lambda each: each.record.is_programs, default=None)


def for_the_model(signal: Signal) -> str:
    """An agent's model cannot empty its own window, so it is told who can."""
    if signal.signal != "handoff":
        return signal.message
    if signal.agent:
        return f"{signal.message} To hand off, report now what is done and what is left."
    return f"{signal.message} To hand off, finish this step, then ask the user to {_HOW}."


def for_the_user(signal: Signal) -> str | None:
    if signal.signal != "handoff" or signal.agent:
        return None
    fullness = "full" if signal.reason == "overflow" else f"{signal.percent}% full"
    return f"ctxd: the context window is {fullness}. To carry on from a brief, {_HOW}."
