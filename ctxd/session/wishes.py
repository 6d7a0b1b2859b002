"""Reads a message that asks to carry on, and any session or agent that it names."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

_MAX_CHARS = 400
_ASKS = re.compile(
    r"""(?:(?:ok(?:ay)?|please|now|let'?s)[\s,.]+)*
    (?:continue|resume|proceed|carry\ on|go\ on|keep\ going|pick\ (?:it\ )?up)\b
    (?:[\s,]+(?:please|working|(?:the|your|that|my|our)\ (?:(?:last|previous)\ )?
    (?:task|work|session(?!\ \w*\d)))\b(?!-))*""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOSE = r"\s*\Z|[.,;:!?]+(?:\s|\Z)|[ \t]*\n"
_GOES_ON = re.compile(rf"{_CLOSE}|\s+(?:from|where|with|on|what|and)\b", re.IGNORECASE)
_END = rf"(?={_CLOSE}|\s+(?:and|but|then|where|please|now|-)(?!\w))"
_ROUTE = r"(?:(?P<route>from|with|on|in) +)?(?:(?:the|my|our) +)?(?:(?:last|latest|previous) +)?"
_ID = r"""[`'"<#]?(?P<name>\w(?:[\w.:-]*\w)?)[`'">]?"""
_BY_ID = re.compile(rf"[ ,:]+{_ROUTE}(?P<noun>session(?: +id)?:? +)?{_ID}(?P<end>{_END})?", re.IGNORECASE)
_LIKE_AN_ID = re.compile(r"(?:[a-z]+[-_])?(?=[a-f]*\d)(?!\d{1,5}\Z)[0-9a-f]{4}[0-9a-f-]*|ses_\w+", re.IGNORECASE)


class Wish(Struct, frozen=True):
    """With neither a name nor a program, it is for the latest session."""

    name: str | None = None  # of a session, or the start of one
    program: str | None = None
    # If no session has the name, the user is told. Or it was no name, and they meant the latest session, or none.
    otherwise: Literal["tell", "latest", "nothing"] = "tell"


def wish_in(prompt: str, titles: Mapping[str, str]) -> Wish | None:
    """Finds one in "continue with the tests", and none in "Continue button is broken". `titles` are the agents'."""
    if not (asks := _ASKS.match(text := prompt.strip()[:_MAX_CHARS])):
        return None
    rest = text[asks.end() :]
    is_plain = bool(_GOES_ON.match(rest))
    for program, title in titles.items():
        if found_agent := re.match(_by_agent(program, title), rest, re.IGNORECASE):
            return Wish(found_agent["name"], program)
    if not (found := _BY_ID.match(rest)):
        return Wish() if is_plain else None
    name, is_last = found["name"], found["end"] is not None
    if name.lower() == "session" or (found["noun"] and _GOES_ON.match(f" {name} ")):
        return Wish() if is_plain or is_last or found["noun"] else None
    if _LIKE_AN_ID.fullmatch(name) and (is_last or found["noun"] or not found["route"]):
        return Wish(name)
    if not is_last:
        return Wish() if is_plain else None
    if found["noun"] or (not is_plain and re.search(r"[\d_-]", name)):
        return Wish(name)
    return Wish(name, otherwise="latest" if is_plain else "nothing")


def _by_agent(program: str, title: str) -> str:
    """A pattern for "from Codex", "Codex's work" and "where Codex left off", but not "with the Codex integration"."""
    agent = rf"(?:{re.escape(title)}|{re.escape(program)}(?: cli)?)"
    work = rf"(?:['\u2019]s)? +(?:(?:last|latest|previous) +)?(?:session(?: +(?=\w*\d){_ID})?|work|task)\b"
    return rf"[ ,:]+(?:(?:(?:from|with) +)?(?:where|what) +{agent}\b|{_ROUTE}{agent}(?:{work}|{_END}))"
