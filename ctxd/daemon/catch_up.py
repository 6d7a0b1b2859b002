"""The private request by which a Python client brings an engine up to date on its session.

A client moves between the daemon and a stand-in, so another engine may have taken the session further. And where cuts
are turned off, the client drops turns by itself, which must first be stored.
"""

from contextlib import suppress
from typing import Any, Protocol

from msgspec import Struct

from ctxd.dialects.shapes import read_request
from ctxd.engine.engine import Engine
from ctxd.errors import CtxdError
from ctxd.framing import jsontext
from ctxd.session.brief_form import TRANSCRIPT
from ctxd.session.names import key_of


class _Daemon(Protocol):
    engine: Engine


class CatchUp(Struct):
    session: str
    dropping: dict[str, Any] | None = None  # a request whose messages are to give way to the brief in the reply


async def catch_up(daemon: _Daemon, request: CatchUp, _: str) -> dict[str, Any]:
    sessions, key = daemon.engine._sessions, key_of(request.session, None)
    with suppress(CtxdError):  # while the store is failing, no other engine can have written to it either
        stored = (await sessions._lane.in_thread(sessions._read, [key])).get(key)
        if stored and stored.active_at > (held := await sessions.get(key)).record.active_at:
            held.record = stored
    if request.dropping is None:
        return {}
    if not (dropped := read_request(jsontext.encode(request.dropping))):
        raise CtxdError("what is to be dropped is no list of messages")
    async with sessions.pinned(key) as session:
        earlier = session.record.journal.transcript
        brief = await daemon.engine.brief(request.session, history=dropped.history)
        transcript = session.record.journal.transcript
    if not (brief and transcript) or transcript == earlier:
        raise CtxdError("the store could not keep the turns that would have left")
    # The brief for a very small window leaves its links out.
    return {"brief": brief.text if transcript in brief.text else f"{TRANSCRIPT}{transcript}\n{brief.text}"}
