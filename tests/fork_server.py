"""Imports ctxd once, and forks a process for each command that tests/forked.py asks for.

A request is one byte on standard input, which is a socket, with five descriptors: a channel, a folder and the three
standard streams. The command comes on the channel as JSON. Its pid goes back on it, and later its wait status.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress

NUMBER = struct.Struct("i")
_IMPORTED_ON_USE = ("anyio._backends._asyncio", "anyio.from_thread", "watchfiles", "ctypes", "importlib.readers")


def import_ctxd():
    import ctxd.logs  # before anything imports rich, as in a daemon

    modules = [module.name for module in pkgutil.walk_packages(ctxd.__path__, "ctxd.", onerror=lambda _: None)]
    for name in (*modules, *_IMPORTED_ON_USE):
        if not name.startswith(("ctxd.adapters.", "ctxd.__main__")):
            with suppress(Exception):  # a broken module should fail only the commands that import it
                importlib.import_module(name)


def compile_patterns():
    """Those that a daemon compiles on first use, and so would compile again in every fork."""
    with suppress(Exception):  # as for a broken module
        from ctxd.agents.judge import JUDGE
        from ctxd.budget.overflow import recognise

        JUDGE.passages("Fix it.")
        for error in ("The server is down.", "prompt is too long"):
            recognise(error)


def serve():
    """Returns only in a fork, with the descriptors of its request."""
    requests, channels = socket.socket(fileno=os.dup(0)), {}

    def report_exits():
        while channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            channel = channels.pop(ended[0])
            with suppress(OSError):  # nobody waits for it
                os.write(channel, NUMBER.pack(ended[1]))
            os.close(channel)

    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake)
    while True:
        ready = select.select([requests, woken], [], [])[0]
        if woken in ready:
            os.read(woken, 4096)
            report_exits()
        if requests in ready:
            descriptors = socket.recv_fds(requests, 1, 5)[1]
            if not descriptors:
                os._exit(0)  # the tests are over
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for descriptor in (requests.detach(), woken, wake, *channels.values()):
                    os.close(descriptor)
                return descriptors
            channels[pid] = descriptors[0]
            for descriptor in descriptors[1:]:
                os.close(descriptor)


def become_command(channel, folder, *streams):
    """Leaves this process as a new interpreter would find itself, and returns the code to run."""
    with socket.socket(fileno=channel) as tests, tests.makefile("rb") as lines:
        command = json.loads(lines.readline())
        os.fchdir(folder)
        os.close(folder)
        os.umask(command["umask"])
        os.environ.clear()
        os.environ.update(command["env"])
        if command["new_session"]:
            os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        sys.stdin = sys.__stdin__ = _reopened(sys.stdin, 0, "r")
        sys.stdout = sys.__stdout__ = _reopened(sys.stdout, 1, "w")
        sys.stderr = sys.__stderr__ = _reopened(sys.stderr, 2, "w", buffering=1)
        sys.argv = command["argv"]
        tests.sendall(NUMBER.pack(os.getpid()))
    return command["code"]


def _reopened(stream, number, mode, buffering=-1):
    """A stream remembers whether its file was a terminal, and whether it could seek."""
    return open(number, mode, buffering, stream.encoding, stream.errors, newline="\n", closefd=False)


def run(code):
    """Ends as Python does, but without taking the modules apart, which takes longer than most commands."""
    try:
        exec(code, {"__name__": "__main__"})
        status = 0
    except SystemExit as end:
        if not isinstance(status := end.code or 0, int):
            raise
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.disable()
    import_ctxd()
    compile_patterns()
    gc.freeze()  # or each fork would copy every page that a collection looks at
    gc.enable()
    run(become_command(*serve()))
