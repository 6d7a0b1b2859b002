"""Tells whose request this is. Sessions have the names that the agents' hooks give them, so that both see one."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile

from msgspec import Struct

from ctxd.apis import Request
from ctxd.formats.fields import mapping, name
from ctxd.framing import jsontext
from ctxd.gateway.headers import json_header
from ctxd.history import History, Media, ParsedMessage, Result, Words
from ctxd.refs import to_bytes

_SESSION_HEADERS = ("x-ctxd-session", "session_id", "session-id", "x-session-id")
_MAX_OPENING_TURNS = 16


class Speaker(Struct, frozen=True):
    session: str
    agent: str | None = None  # a sub-agent
    side: bool = False  # the agent asks for something of its own, such as a title or a summary
    program: str | None = None  # where its requests tell a compaction of its own from one that the user asked for
    is_full: bool = False  # this is such a compaction, made because of the history's size


def speaker_of(
    headers: Mapping[str, str], path: str, request: Request, continued: str | None, folder: Callable[[], str | None]
) -> Speaker:
    """`continued` is the session of the response that the request follows, and `folder` the caller's, where known."""
    has_tools = request.has_tools
    if session := headers.get("x-claude-code-session-id"):
        side = not has_tools or headers.get("x-claude-code-request-class") in ("auxiliary", "compaction")
        is_full = headers.get("x-claude-code-compaction") == "auto"
        return Speaker(session, headers.get("x-claude-code-agent-id"), side, "claude", is_full)
    if session := headers.get("x-opencode-session-id"):
        return Speaker(session, side=not has_tools)  # a sub-agent has a session of its own
    if thread := headers.get("thread-id"):
        return _of_codex(headers, thread)
    session = next(filter(None, map(headers.get, _SESSION_HEADERS)), None)
    session = session or continued or request.follows or _by_opening(request.history, folder())
    if headers.get("user-agent", "").startswith("GeminiCLI"):
        return Speaker(session, side="streamGenerateContent" not in path)
    return Speaker(session, side="x-ctxd-upstream" in headers and not has_tools)  # a wrapped pi's summary


def agents_name_for(model: str, headers: Mapping[str, str]) -> str:
    """Claude Code turns the `[1m]` after a model's name into a header."""
    is_wide = "x-claude-code-session-id" in headers and "context-1m" in headers.get("anthropic-beta", "")
    return f"{model}[1m]" if is_wide and "[" not in model else model


def _of_codex(headers: Mapping[str, str], thread: str) -> Speaker:
    about = json_header(headers.get("x-codex-turn-metadata", ""))
    side = about.get("request_kind", "turn") != "turn" or about.get("thread_source") == "thread_title"
    session = headers.get("session-id") or thread
    if session == thread:
        session = name(headers.get("x-codex-parent-thread-id")) or thread
    compaction = mapping(about.get("compaction"))
    is_full = (compaction.get("trigger"), compaction.get("reason")) == ("auto", "context_limit")
    return Speaker(session, None if session == thread else thread, side, "codex", is_full)


def _by_opening(history: History, folder: str | None) -> str:
    """The system prompt is left out, since it may tell the time. The folder keeps two projects' texts apart."""
    digest = hashlib.sha256(to_bytes(folder or ""))
    for turn in opening(history):
        for part in turn.parts if turn.role != "system" else ():
            if isinstance(part, Words | Result | Media):
                digest.update(to_bytes(part.data if isinstance(part, Media) else part.text))
    return f"gateway-{digest.hexdigest()[:16]}"


def opening(history: History) -> Iterator[ParsedMessage]:
    """All that comes before the model's first answer."""
    is_asked = False
    for message in history.messages[:_MAX_OPENING_TURNS]:
        if turn := _turn(history, message):
            if turn.role == "assistant" and is_asked:
                break
            is_asked |= turn.role in ("user", "tool")
            yield turn


def unanswered_bytes(history: History) -> int:
    """Of all that comes after the model's last answer."""

    def is_unanswered(message: bytes) -> bool:
        turn = _turn(history, message)
        return not turn or turn.role != "assistant"

    return sum(map(len, takewhile(is_unanswered, reversed(history.messages))))


def _turn(history: History, message: bytes) -> ParsedMessage | None:
    try:
        return history.shape.read(mapping(jsontext.decode(message)))
    except (jsontext.Unreadable, ValueError):
        return None
