"""With no daemon, the same server runs in this process: in a thread, at the other end of a socket pair."""

import os
import socket
import threading
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from ctxd import paths
from ctxd.client import wire
from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.errors import CtxdError, DaemonUnavailable

_TICK_S = 0.002


def connect(sources: Sources) -> socket.socket:
    """A blocking connection to the daemon, or else to a server in this process."""
    return to_daemon(sources) or start(sources)


def to_daemon(sources: Sources, *, tiering: bool = True, session: object = None) -> socket.socket | None:
    """A blocking connection to the daemon, if one answers that suits this process's flags and variables.

    A named session stays with the daemon whatever this process's sizes and rules, or its budget would split in two.
    """
    if tiering and (os.environ.get(paths.IN_DELEGATE) or os.environ.get("CONTEXT_MODE_DISABLED")):
        return None  # the daemon knows nothing of this process's variables
    with suppress(CtxdError):
        if sources.suits(wire.request(sources.socket, {"type": "ctxd.ping"}), variables=tiering and not session):
            conn = wire.connect(sources.socket)
            conn.settimeout(None)
            return conn
    return None


def start(sources: Sources) -> socket.socket:
    """A blocking connection to a server in this process, which ends with the connection. Raises ConfigError."""
    import anyio

    from ctxd.daemon.server import Server

    config = _prepare(sources)
    ours, theirs = socket.socketpair()

    async def serve() -> None:
        server = Server(sources, config, None)
        async with anyio.create_task_group() as chores:
            server.start_chores(chores)
            await server.serve(theirs)
            chores.cancel_scope.cancel()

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
    return _answer(sources, config, message)


def _answer(sources: Sources, config: Config, message: dict[str, Any]) -> dict[str, object]:
    """With no socket at all, since Codex's sandbox lets nothing be sent on one."""
    import anyio
    import msgspec

    from ctxd.daemon import control
    from ctxd.daemon.server import Server

    async def keep_awake() -> None:
        while True:  # a thread that has finished wakes the event loop through a socket
            await anyio.sleep(_TICK_S)

    async def answer() -> control.Reply | CtxdError:
        server = Server(sources, config, None)
        async with anyio.create_task_group() as chores:
            chores.start_soon(keep_awake)
            server.start_chores(chores)
            try:
                with server.engine.private_session() as session:
                    reply: control.Reply | CtxdError = await control.answer(server, message, session)
            except CtxdError as error:  # or the task group would wrap it
                reply = error
            await server.engine.flush()
            chores.cancel_scope.cancel()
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
