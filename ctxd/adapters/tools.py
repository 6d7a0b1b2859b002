"""The tools with which a model that has no shell follows links. Their docstrings are written for the model.

One program may serve many people, so each call reaches the texts of one conversation.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ctxd.client.askers import session_asking
from ctxd.client.daemon_session import DaemonSession
from ctxd.errors import CtxdError
from ctxd.retrieval.media import media_type_of
from ctxd.retrieval.retriever import Retriever
from ctxd.retrieval.stores import EngineBackedStore
from ctxd.session.names import bounded_name
from ctxd.store import Scope, Store, read_from_first

if TYPE_CHECKING:
    from ctxd import AsyncClient, Client

__all__ = ["tools_for"]

_UNSURE = (
    "[ctxd: this tool cannot tell which conversation is asking, so it gives nothing. The program must offer the "
    "tools that `ctxd.adapters.tools.tools_for(client)` returns instead]"
)


class Image(NamedTuple):
    media_type: str
    data: bytes


def tools_for(client: "Client | AsyncClient") -> tuple[Callable[..., str], Callable[..., str]]:
    """`ctxd_get` and `ctxd_search` for this client's conversation, from whichever thread or task they are called."""
    return _tools(lambda _: client._session)


def answer(session: DaemonSession, tool: str, **arguments: object) -> str:
    """An error is text too: the model can mend a wrong ref, while an exception would end the run."""
    try:  # a fetch is counted when its result reaches the daemon
        return "\n".join(Retriever(lambda: _store_of(session), lambda _: None, _scope(session)).run(tool, arguments))
    except (CtxdError, OSError, msgspec.ValidationError) as error:
        return f"[ctxd: {error}]"


def image_in(session: DaemonSession, ref: str) -> Image | None:
    """The original, if it is an image of a type that models read."""
    with suppress(CtxdError, OSError):
        _, data = read_from_first(_store_of(session), ref, _scope(session))
        if (media_type := media_type_of(data)) and media_type.startswith("image/"):
            return Image(media_type, data)
    return None


def _scope(session: DaemonSession) -> Scope:
    return Scope(session=bounded_name(session.id))


def _store_of(session: DaemonSession) -> Iterator[Store]:
    def ask(ref: str, _: Scope | None) -> str:
        return session.request("ctxd.get", "text", ref=ref, count=False)

    with closing(EngineBackedStore(session.link.store(), ask)) as store:
        yield store


def _tools(session_of: Callable[[str], DaemonSession | None]) -> tuple[Callable[..., str], Callable[..., str]]:
    """`session_of` is given the ref or the query."""

    def ctxd_get(
        ref: str,
        lines: str | None = None,
        grep: str | None = None,
        context: int = 0,
        pointer: str | None = None,
        bytes: str | None = None,
        turn: str | None = None,
        page: int | None = None,
    ) -> str:
        """Read a text that ctxd shortened or set aside, or a part of it, instead of running the tool again.

        Where a text says `ctxd get REF --lines A:B`, call this with the same values.

        Args:
            ref: The ref or path that the summary gives
            lines: A:B, counted from 1, both included
            grep: Only the lines that match this regular expression, numbered
            context: Lines around each match
            pointer: A JSON pointer, such as /items/0
            bytes: A:B, offsets from 0, for very long lines
            turn: Of a transcript: N or A:B
            page: Of a transcript: the page to read on at
        """
        part = {"lines": lines, "grep": grep, "context": context, "pointer": pointer, "bytes": bytes}
        part |= {"turn": turn, "page": page}
        return answer(session, "ctxd_get", ref=ref, **part) if (session := session_of(ref)) else _UNSURE

    def ctxd_search(query: str) -> str:
        """Search all of this conversation, including what ctxd shortened or set aside.

        Gives the best passages as REF:LINE: [speaker, turn, date] TEXT.

        Args:
            query: A question, or keywords such as a name, a path or an error
        """
        return answer(session, "ctxd_search", query=query) if (session := session_of(query)) else _UNSURE

    for tool in (ctxd_get, ctxd_search):  # some frameworks name a tool by this, and pickle finds it by this
        tool.__qualname__ = tool.__name__
    return ctxd_get, ctxd_search


ctxd_get, ctxd_search = _tools(session_asking)
