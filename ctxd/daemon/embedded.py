"""Chooses between the daemon and a server in this process, which works on the same store."""

import os
import socket
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec.structs import replace

from ctxd import paths
from ctxd.client import wire
from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.errors import CtxdError, DaemonUnavailable

_TICK_S = 0.002


def find_daemon(sources: Sources, *, tiering: bool = True, session: object = None) -> wire.Frame | None:
    """The daemon's reply to a ping, if one answers that suits this process's flags and variables.

    The variables matter only for `tiering`, and not for a named session, whose budget would split in two.
    """
    if tiering and (os.environ.get(paths.IN_DELEGATE) or os.environ.get("CONTEXT_MODE_DISABLED")):
        return None  # the daemon knows nothing of this process's variables
    try:
        ping = wire.request(sources.socket, {"type": "ctxd.ping"})
    except CtxdError as error:
        if isinstance(error, wire.DaemonMismatch):
            _say_once(f"ctxd: {error}; this command goes on without it")
        return None
    return ping if sources.suits(ping, variables=tiering and not session) else None


@cache
def _say_once(line: str) -> None:
    print(line, file=sys.stderr)


def to_daemon(sources: Sources, *, tiering: bool = True, session: object = None) -> socket.socket | None:
    """A blocking connection to the daemon that `find_daemon` finds."""
    if find_daemon(sources, tiering=tiering, session=session):
        with suppress(DaemonUnavailable):
            conn = wire.connect(sources.socket)
            conn.settimeout(None)
            return conn
    return None


def start(sources: Sources) -> socket.socket:
    """A blocking connection to a server in this process, which ends with the connection. Raises ConfigError."""
    import anyio

    from ctxd.daemon.running import running

    config = _prepare(sources)
    ours, theirs = socket.socketpair()

    async def serve() -> None:
        with theirs:  # held open until the engine has closed, since the process may exit as soon as its stream ends
            async with running(sources, config) as server:
                await server.serve(theirs.dup())

    threading.Thread(target=anyio.run, args=(serve,), name="ctxd", daemon=True).start()
    return ours


def request(sources: Sources, message: dict[str, Any]) -> dict[str, object]:
    """The reply to one control line, from this process if the daemon is absent or fails midway."""
    stores_output = message["type"] == "ctxd.run"
    if conn := to_daemon(sources, tiering=stores_output, session=message.get("session")):
        with suppress(DaemonUnavailable):
            return wire.ask(conn, message)
    config = _prepare(sources)
    if stores_output:
        from ctxd.store import standby

        if len(message["output"]) > config.daemon.max_frame_bytes:
            raise CtxdError("the output is too large for daemon.max_frame_bytes")
        config = replace(config, store=replace(config.store, dir=standby.writable(config.store.dir)))
    return answer_here(sources, config, message)


def answer_here(sources: Sources, config: Config, message: dict[str, Any]) -> dict[str, object]:
    """The reply to one control line. It uses no socket at all, since Codex's sandbox lets nothing be sent on one."""
    import anyio
    import msgspec

    from ctxd.daemon import control
    from ctxd.daemon.running import running

    async def keep_awake() -> None:
        while True:  # a thread that has finished wakes the event loop through a socket
            await anyio.sleep(_TICK_S)

    async def answer() -> control.Reply | CtxdError:
        async with anyio.create_task_group() as ticking:
            ticking.start_soon(keep_awake)
            async with running(sources, config) as server:
                try:
                    with server.engine.private_session() as session:
                        reply: control.Reply | CtxdError = await control.answer(server, message, session)
                except CtxdError as error:  # or the task group would wrap it
                    reply = error
                await server.engine.flush()
            ticking.cancel_scope.cancel()
        return reply

    reply = anyio.run(answer)
    if isinstance(reply, CtxdError):
        raise reply
    return dict(msgspec.to_builtins(reply))


def _prepare(sources: Sources) -> Config:
    from ctxd import logs
    from ctxd.daemon import last_good

    config = last_good.usable(sources, sources.read())
    logs.choose_style()
    return config
