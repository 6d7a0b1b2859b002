"""The requests that the CLI, the client and the plugins make in control lines. Each has one reply."""

import json
import os
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Protocol

import msgspec
from msgspec import Meta, Struct

from ctxd import __version__
from ctxd.apis import read_request
from ctxd.client.wire import PROTOCOL
from ctxd.config_sources import Sources
from ctxd.engine.engine import Engine
from ctxd.engine.snapshot import Health
from ctxd.errors import CtxdError, MissingOriginal
from ctxd.events import ToolResult
from ctxd.framing import jsontext
from ctxd.refs import REF_PATTERN, to_text, to_text_in_place
from ctxd.session.ledger import Fetch, Route
from ctxd.session.listing import UnknownSession
from ctxd.session.names import bounded_name, is_private
from ctxd.store import Scope, names
from ctxd.store.files import is_ref

Reply = dict[str, Any]


class Daemon(Protocol):
    engine: Engine
    sources: Sources

    def health(self) -> Health | None: ...


class Refusal(CtxdError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Ping(Struct):
    pass


class _Status(Struct):
    limit: Annotated[int, Meta(ge=0, le=1000)] = 50


class _Sessions(Struct):
    cwd: str | None = None
    all: bool = False


class _Choose(Struct):
    cwd: str
    session: str | None = None  # or the start of its name


class _Handoff(Struct):
    session: str | None = None
    agent: str | None = None
    cwd: str | None = None  # with no session, its project's last is meant


class _Get(Struct):
    ref: str
    session: str | None = None
    cwd: str | None = None
    count: bool = True  # `ctxd get` counts the part that it prints


class _Fetched(Struct):
    route: Route
    size: Annotated[int, Meta(ge=0, le=2**40)]
    ref: Annotated[str, Meta(pattern=f"^{REF_PATTERN}$")]
    part: str | None = None


class _Hook(Struct):
    agent: str
    payload: dict[str, Any]
    disabled: bool = False  # CONTEXT_MODE_DISABLED is set where the hook runs


class _Run(Struct):
    output: bytes  # in base64, since a command's output need not be text
    command: str
    exit_code: int
    session: str | None = None
    cwd: str | None = None


class _CatchUp(Struct):
    """From a Python client, which moves between the daemon and a stand-in."""

    session: str
    dropping: dict[str, Any] | None = None  # with cuts off: a request that is to give way to the messages in the reply


async def _ping(daemon: Daemon, _: _Ping, session: str) -> Reply:
    settings = {"store": daemon.engine.config.store.dir, "config": daemon.sources.file}
    identity = {"version": __version__, "protocol": PROTOCOL, "pid": os.getpid()}
    return {**identity, **settings, "variables": daemon.sources.variables}


async def _status(daemon: Daemon, request: _Status, session: str) -> Reply:
    return {"status": await daemon.engine.status(daemon.health(), request.limit)}


async def _sessions(daemon: Daemon, request: _Sessions, session: str) -> Reply:
    if request.cwd is None and not request.all:
        raise Refusal("bad_control", "ctxd.sessions: it needs a cwd, or all")
    return {"sessions": await daemon.engine.sessions(None if request.all else request.cwd)}


async def _choose(daemon: Daemon, request: _Choose, session: str) -> Reply:
    return {"session": await daemon.engine.find_session(request.cwd, request.session)}


async def _handoff(daemon: Daemon, request: _Handoff, session: str) -> Reply:
    name = request.session
    if name is None and request.cwd is None:
        raise Refusal("bad_control", "ctxd.handoff: it needs a session or a cwd")
    if name is None:
        name = (await daemon.engine.find_session(request.cwd or "", None)).session
    if brief := await daemon.engine.brief(name, request.agent, notes="whole"):
        return {"brief": brief.text, "anchor": brief.anchor, "session": name}
    unknown = f"sub-agent {request.agent[:80]!r} in " if request.agent else ""
    raise Refusal("unknown_session", f"no {unknown}session {name[:80]!r}; `ctxd sessions --all` lists them")


async def _get(daemon: Daemon, request: _Get, session: str) -> Reply:
    session = bounded_name(request.session or session)
    is_prefix = not is_ref(names.parse(request.ref)[0])
    scope = Scope(session=session) if is_prefix and not is_private(session) else Scope(folder=request.cwd)
    return {"text": to_text(await daemon.engine.fetch(request.ref, scope, session if request.count else None))}


async def _fetched(daemon: Daemon, request: _Fetched, session: str) -> Reply:
    await daemon.engine.count_fetch(Fetch(route=request.route, size=request.size, ref=request.ref, part=request.part))
    return {}


async def _hook(daemon: Daemon, request: _Hook, session: str) -> Reply:
    from ctxd.agents import answer_hook

    reply = await answer_hook(request.agent, request.payload, daemon.engine, disabled=request.disabled)
    return {"reply": reply, "protocol": PROTOCOL}


async def _run(daemon: Daemon, request: _Run, session: str) -> Reply:
    result = ToolResult(
        text=to_text_in_place(request.output),
        tool="bash",
        command=request.command,
        exit_code=request.exit_code,
        original=request.output,
        cwd=request.cwd,
        is_programs=True,
    )
    outcome = await daemon.engine.submit(result, request.session or session)
    return {"replacement": outcome.replacement, "message": outcome.signal.message if outcome.signal else None}


async def _catch_up(daemon: Daemon, request: _CatchUp, session: str) -> Reply:
    await daemon.engine.catch_up(request.session)
    if request.dropping is None:
        return {}
    if not (dropped := read_request(jsontext.encode(request.dropping))):
        raise CtxdError("what is to be dropped is no list of messages")
    return {"messages": json.dumps(await daemon.engine.afresh(request.session, dropped.history))}


_REQUESTS: dict[str, tuple[type[Struct], Callable[[Daemon, Any, str], Awaitable[Reply]]]] = {
    "ctxd.ping": (_Ping, _ping),
    "ctxd.status": (_Status, _status),
    "ctxd.sessions": (_Sessions, _sessions),
    "ctxd.choose": (_Choose, _choose),
    "ctxd.handoff": (_Handoff, _handoff),
    "ctxd.get": (_Get, _get),
    "ctxd.fetched": (_Fetched, _fetched),
    "ctxd.hook": (_Hook, _hook),
    "ctxd.run": (_Run, _run),
    "ctxd.catch_up": (_CatchUp, _catch_up),
}


async def answer(daemon: Daemon, message: dict[str, Any], session: str) -> Reply:
    """`session` is the connection's own. Raises Refusal."""
    kind = message["type"]
    if kind not in _REQUESTS:
        known = ", ".join(["ctxd.hello", "ctxd.watch", *_REQUESTS])
        raise Refusal("unknown_control", f"no control line {kind[:80]!r}; this daemon knows {known}")
    shape, handler = _REQUESTS[kind]
    request = parse(message, shape)
    try:
        reply = await handler(daemon, request, session)
    except Refusal:
        raise
    except UnknownSession as error:
        raise Refusal("unknown_session", str(error)) from None
    except CtxdError as error:
        raise Refusal("missing" if isinstance(error, MissingOriginal) else "failed", str(error)) from None
    await daemon.engine.flush()
    return {"type": f"{kind}.reply", **reply}


def parse(message: dict[str, Any], shape: Any) -> Any:
    try:
        return msgspec.convert(message, shape, strict=False)
    except ValueError as error:
        raise Refusal("bad_control", f"{message['type']}: {str(error).replace('`', '')[:200]}") from None
