"""The one way to run an engine: in the daemon, a stand-in, the gateway or a command."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.daemon.server import Server


@asynccontextmanager
async def running(
    sources: Sources, config: Config, *, socket_path: str | None = None, finish_s: float = 0.5
) -> AsyncIterator[Server]:
    """A server that does its chores meanwhile. However the block ends, it then has `finish_s` to save and close.

    One that runs for long should also be `following` the config file.
    """
    server = Server(sources, config, socket_path)
    chores = anyio.CancelScope(shield=True)  # or cancelling the block would drop a save that is under way

    async def run_chores() -> None:
        with chores:
            await server.run_chores()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(run_chores)
        try:
            yield server
        finally:
            with anyio.move_on_after(finish_s, shield=True):
                try:
                    await server.engine.flush(last=True)
                finally:
                    chores.cancel()
                await anyio.to_thread.run_sync(server.engine.close, abandon_on_cancel=True)  # the disk may be stalled
