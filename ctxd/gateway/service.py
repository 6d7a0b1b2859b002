"""The life of a gateway: it serves until it is told to stop, or until the program that it serves has ended."""

import logging
import os
import signal
import socket
from collections.abc import Awaitable, Callable

import anyio
from aiohttp import web

from ctxd import logs
from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.daemon.service import prepare_process
from ctxd.gateway.addresses import Settings
from ctxd.gateway.engines import Engines
from ctxd.gateway.server import Gateway
from ctxd.gateway.upstream import Upstream

_FINISH_S = 0.5
_LOOK_AT_PARENT_S = 0.05
_MAX_HEADER_BYTES = 2**16

Lifetime = Callable[[], Awaitable[None]]


def serve(sources: Sources, config: Config, settings: Settings, listener: socket.socket, lifetime: Lifetime) -> None:
    """Serves while `lifetime` runs."""
    os.umask(0o077)
    logs.choose_style()
    prepare_process(config)
    logging.disable()  # the HTTP library would quote a malformed request, with its key
    anyio.run(_serve, sources, config, settings, listener, lifetime)


async def until_signalled(announcement: str) -> None:
    """SIGHUP is a daemon's cue to reload, which needs no cue here."""
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        print(announcement, flush=True)
        while await anext(signals) == signal.SIGHUP:
            pass


async def until_orphaned(parent: int) -> None:
    while os.getppid() == parent:
        await anyio.sleep(_LOOK_AT_PARENT_S)


async def _serve(
    sources: Sources, config: Config, settings: Settings, listener: socket.socket, lifetime: Lifetime
) -> None:
    engines, upstream = Engines(sources, config), Upstream()
    server = web.Server(
        Gateway(settings, engines, upstream, config.daemon.max_frame_bytes).handle,
        handler_cancellation=True,
        auto_decompress=False,
        access_log=None,
        max_line_size=_MAX_HEADER_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
    )
    runner = web.ServerRunner(server, shutdown_timeout=_FINISH_S)
    async with anyio.create_task_group() as tasks:
        await tasks.start(engines.run)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        await lifetime()
        await runner.cleanup()
        await upstream.close()
        tasks.cancel_scope.cancel()
