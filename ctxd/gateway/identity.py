"""Tells whose request this is: by an agent's own headers, a common header, or else the way that it opens."""

import re
from collections.abc import Callable, Mapping
from itertools import takewhile

from msgspec.structs import replace
from yarl import URL

from ctxd.agents import AGENTS
from ctxd.agents.callers import Incoming, Speaker
from ctxd.apis import Request
from ctxd.formats.fields import mapping
from ctxd.framing import jsontext
from ctxd.gateway.routes import Route
from ctxd.history import History, ParsedMessage
from ctxd.refs import ref_of, to_bytes

_SESSION_HEADERS = ("x-ctxd-session", "session_id", "session-id", "x-session-id")


def speaker_of(
    headers: Mapping[str, str], path: str, request: Request, continued: str | None, by_opening: Callable[[], str]
) -> Speaker:
    """`continued` is the session of the response that the request follows."""

    def session() -> str:
        named = next(filter(None, map(headers.get, _SESSION_HEADERS)), None)
        return named or continued or request.follows or by_opening()

    history = request.history
    incoming = Incoming(headers, path, history.model, bool(history.has_tools), history.messages, session)
    for agent in AGENTS:
        if speaker := agent.speaker and agent.speaker(incoming):
            return replace(speaker, known_as=agent.name)
    return Speaker(session())


def server_of(url: URL, route: Route) -> str:
    """Stands for all of the address before the API's own path. It is a hash, since that part may hold a secret."""
    root = re.sub(rf"(?:{route.api.turn_path})\Z", "", url.path.rstrip("/"))
    return ref_of(to_bytes(f"{url.origin()}{root}"))


def unanswered_bytes(history: History) -> int:
    """The size of all that comes after the model's last answer."""

    def is_unanswered(message: bytes) -> bool:
        turn = turn_of(history, message)
        return not turn or turn.role != "assistant"

    return sum(map(len, takewhile(is_unanswered, reversed(history.messages))))


def turn_of(history: History, message: bytes) -> ParsedMessage | None:
    try:
        return history.shape.read(mapping(jsontext.decode(message)))
    except (jsontext.Unreadable, ValueError):
        return None
