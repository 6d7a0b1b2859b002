"""The server that a Python program starts for itself while no daemon answers. It ends with that program."""

import json
import os
import shutil
import socket
import sys
import tempfile
from contextlib import closing, suppress

import anyio
from msgspec.structs import replace

from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.daemon import last_good
from ctxd.daemon.listener import Listener
from ctxd.daemon.reload import following
from ctxd.daemon.running import running
from ctxd.daemon.service import prepare_process
from ctxd.errors import ConfigError

IDLE_S = 600.0
_FINISH_S = 5.0
_LIFELINE = 0  # standard input, on which nothing comes but its end


def main(config_file: str, store: str) -> None:
    """Prints its socket as JSON, and then lets go of its outputs."""
    os.umask(0o077)
    sources = Sources(config_file, store=store or None)
    config, content, problem = _settings(sources)
    if os.fork():
        os._exit(0)
    folder = tempfile.mkdtemp(prefix="ctxd-")
    try:
        with closing(Listener(os.path.join(folder, "socket"), None)) as listener:
            print(json.dumps({"socket": listener.path, "config_problem": problem}), flush=True)
            for output in (sys.stdout, sys.stderr):
                os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())
            prepare_process(config)
            anyio.run(_serve, sources, config, content, listener.socket)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # without waiting for threads that were given up


def _settings(sources: Sources) -> tuple[Config, bytes, str | None]:
    """With a bad file, earlier edits are repeated and no new ones made: the user's rules might forbid them."""
    try:
        content = sources.read()
        return last_good.usable(sources, content), content, None
    except ConfigError as error:
        config = sources.build(b"")
        tiers, history = replace(config.tiers, enabled=False), replace(config.history, enabled=False)
        return replace(config, tiers=tiers, history=history), b"", str(error)


async def _serve(sources: Sources, config: Config, content: bytes, listener: socket.socket) -> None:
    async with (
        running(sources, config, finish_s=_FINISH_S) as server,
        following(server, content),
        anyio.create_task_group() as clients,
    ):
        async with anyio.create_task_group() as accepting:
            accepting.start_soon(_until_the_program_ends, accepting.cancel_scope)
            while True:
                accepting.cancel_scope.deadline = anyio.current_time() + IDLE_S
                await anyio.wait_readable(listener)
                with suppress(OSError):  # with no descriptor to spare, clients wait in the backlog
                    server.accept_waiting(listener, clients)
        listener.close()
        clients.cancel_scope.deadline = anyio.current_time() + _FINISH_S


async def _until_the_program_ends(life: anyio.CancelScope) -> None:
    await anyio.wait_readable(_LIFELINE)
    life.cancel()
