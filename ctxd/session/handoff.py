"""A handoff that a person carries out: what they and the model are told."""

import re
from collections.abc import Mapping

from msgspec import Struct

from ctxd.events import Signal
from ctxd.session import brief_form
from ctxd.session.listing import Listed, ago, on_one_line
from ctxd.text import BRIEF_TITLE

_HOW = 'start a new conversation in this folder (/clear or /new) and say "continue"'
_TASK_CHARS, _NAME_CHARS, _FOLDER_CHARS = 70, 30, 200
_MAX_FAILURE_CHARS = 2000
# An allowance that is spent for hours, and not a rate that a retry would pass.
_SPENT = re.compile(
    r"usage.?limit|(?:hit|reached) your (?:\w+ ){0,2}limit|(?:daily|weekly|monthly|\d-hour) (?:\w+ )?(?:limit|quota)"
    r"|insufficient.quota|exceeded your current quota|credit balance is too low",
    re.IGNORECASE,
)


class Carried(Struct, frozen=True):
    """What comes of a wish to carry on."""

    text: str | None  # for the model
    line: str  # for the user


def carrying_on(session: Listed, later: Listed | None, titles: Mapping[str, str], now: float) -> str:
    task = f': "{on_one_line(session.request, _TASK_CHARS)}"' if session.request else "."
    line = f"ctxd: carrying on from {_whose(session, titles)} ({ago(now - session.active_at)}){task}"
    if later:
        line += f' For {_whose(later, titles)}, which is later, say "continue {later.id}" in a new conversation.'
    return line


def with_origin(brief: str, session: Listed, titles: Mapping[str, str], now: float) -> str:
    """Says whose brief it is. That goes inside the brief, where it cannot pass for the user's words."""
    folder = f", in {brief_form.code(on_one_line(session.folder, _FOLDER_CHARS))}" if session.folder else ""
    origin = f"This is the brief of {_whose(session, titles)}, last active {ago(now - session.active_at)}{folder}."
    return brief.replace(f"{BRIEF_TITLE}\n\n", f"{BRIEF_TITLE}\n\n{origin}\n", 1)


def not_carried(why: str) -> Carried:
    line = f"ctxd: no session was carried on. {why[0].upper()}{why[1:]}."
    return Carried(f"{line} Tell the user so, and do not guess at the work.", line)


def not_now(session: Listed, titles: Mapping[str, str]) -> Carried:
    how = f'start a new one (/clear or /new) and say "continue {session.id}"'
    return Carried(None, f"ctxd: this conversation has work of its own. For {_whose(session, titles)}, {how}.")


def at_a_usage_limit(failure: str, others: list[str]) -> str | None:
    """`others` are the agents that the work could move to."""
    if not _SPENT.search(failure[:_MAX_FAILURE_CHARS]):
        return None
    return f"ctxd: to carry on in another agent, run `ctxd continue AGENT` here, with one of {', '.join(others)}."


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


def _whose(session: Listed, titles: Mapping[str, str]) -> str:
    owner = f"{titles.get(session.agent) or on_one_line(session.agent, _NAME_CHARS)}'s " if session.agent else ""
    return f"{owner}session {session.id}"
