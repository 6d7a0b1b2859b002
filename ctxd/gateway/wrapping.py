"""Becomes the wrapped program, so that its terminal, signals and exit code are its own. The gateway runs apart."""

import os
import select
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.gateway.addresses import Settings
from ctxd.logs import fault
from ctxd.store.files import make_private_folder

LOG_FILE = "wrap.log"
_MAX_LOG_BYTES = 2**20
_MAX_STAT_BYTES = 4096
_WATCH_S = 0.5
_STATE, _THREADS = 0, 17  # among the fields that follow the name, in proc_pid_stat(5)


def hold_standard_descriptors() -> None:
    """A socket would take the number of a closed one, and be lost with it. The program still finds it closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    sys.stderr = sys.stderr or os.fdopen(2, "w", closefd=False)  # for the gateway's log


def start_gateway(
    sources: Sources,
    config: Config,
    settings: Settings,
    listener: socket.socket,
    scratch: str,
    last_word: Callable[[int], None],
) -> None:
    """The gateway serves until this process ends. Requests that come before it is ready wait in the backlog.

    `last_word` is then given the program's stderr.
    """
    is_running, end = _watch_this_process(), _end_of_this_process()
    if not _is_forked():
        return
    try:
        stderr = _step_aside(config.store.dir)
        if os.fork():  # a program that waits for all its children must not have the gateway among them
            os._exit(0)

        def speak_at_the_end() -> None:
            while is_running():
                select.select(end, [], [], _WATCH_S if end else _WATCH_S / 10)
            last_word(stderr)

        # The shell shows its prompt at once, while the gateway may still be loading.
        (speaking := threading.Thread(target=speak_at_the_end)).start()
        from ctxd.gateway import service

        service.serve(sources, config, settings, listener, partial(service.until_ended, is_running))
        speaking.join()
    except Exception as error:
        print("the gateway failed:", fault(error), file=sys.stderr, flush=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def remove_at_the_end(folder: str) -> None:
    """Once this process has ended, whichever program it has become."""
    is_running = _watch_this_process()
    if not _is_forked():
        return
    try:
        os.setsid()
        os.closerange(0, 3)
        if not os.fork():
            while is_running():
                time.sleep(_WATCH_S)
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        os._exit(0)


def become(program: str, arguments: list[str], variables: dict[str, str]) -> NoReturn:
    """Raises OSError."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(program, [program, *arguments], os.environ | variables)


def _is_forked() -> bool:
    """True in a new child. The parent gets False once that child has ended."""
    if child := os.fork():
        with suppress(ChildProcessError):  # SIGCHLD is ignored
            os.waitpid(child, 0)
    return not child


def _watch_this_process() -> Callable[[], bool]:
    """Tells another process whether this one still runs. A zombie does not: its parent may wait for the gateway."""
    pid, stat = os.getpid(), None
    with suppress(OSError):
        stat = os.open("/proc/self/stat", os.O_RDONLY)  # it stays this process's, even if the pid is used again

    def is_running() -> bool:
        try:
            if stat is None:
                os.getsid(pid)  # macOS finds no zombie
                return True
            fields = os.pread(stat, _MAX_STAT_BYTES, 0).rpartition(b")")[2].split()
        except ProcessLookupError:
            return False
        return fields[_STATE] != b"Z" or int(fields[_THREADS]) > 1  # the first thread may end before the others

    return is_running


def _end_of_this_process() -> list[int]:
    """A descriptor that is readable from then on, if the system has such a thing."""
    if sys.platform == "linux":
        with suppress(AttributeError, OSError):
            return [os.pidfd_open(os.getpid())]
    return []


def _step_aside(store: str) -> int:
    """Out of reach of the terminal's signals, and off the program's input and output. Gives the program's stderr."""
    os.setsid()
    stderr = os.dup(2)  # whoever reads the program's stderr to its end thereby waits for the gateway too
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    with suppress(OSError):
        make_private_folder(store)
        os.dup2(os.open(os.path.join(store, LOG_FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
        if os.fstat(2).st_size > _MAX_LOG_BYTES:
            os.ftruncate(2, 0)
    return stderr
