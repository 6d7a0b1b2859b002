"""Becomes the wrapped program, so that its terminal, signals and exit code are its own. A child is the gateway."""

import os
import shutil
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from typing import NoReturn

from ctxd.agents.launching import Launch
from ctxd.config_sources import Sources
from ctxd.daemon import last_good
from ctxd.gateway.addresses import Settings
from ctxd.logs import fault
from ctxd.store.files import make_private_folder

LOG_FILE = "wrap.log"
_MAX_LOG_BYTES = 2**20


def start_gateway(sources: Sources, settings: Settings, listener: socket.socket, scratch: str) -> None:
    """The gateway serves until this process ends. Requests that come before it is ready wait in the backlog.

    Raises ConfigError for whatever would keep it from starting.
    """
    config, parent = last_good.usable(sources, sources.read()), os.getpid()
    if os.fork():
        return
    try:
        _step_aside(config.store.dir)
        from ctxd.gateway import service

        service.serve(sources, config, settings, listener, partial(service.until_orphaned, parent))
    except Exception as error:
        print("the gateway failed:", fault(error), file=sys.stderr, flush=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def become(program: str, launch: Launch) -> NoReturn:
    """Raises OSError."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(program, [program, *launch.arguments], os.environ | launch.variables)


def _step_aside(store: str) -> None:
    """Out of reach of the terminal's signals, and off the program's input, output and screen."""
    os.setsid()
    os.dup(2)  # whoever reads the program's stderr to its end thereby waits for the gateway too
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    with suppress(OSError):
        make_private_folder(store)
        os.dup2(os.open(os.path.join(store, LOG_FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        if os.fstat(2).st_size > _MAX_LOG_BYTES:
            os.ftruncate(2, 0)
