"""A `Popen` that gets ctxd's processes from tests/fork_server.py, since importing takes longer than most tests.

Each is still a process of its own, with its own environment, folder, streams, signals and exit status. Any other
program, and any option that a fork could not honour, starts in the usual way.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import Popen as ColdPopen

from tests import fork_server
from tests.fork_server import NUMBER

CTXD = str(Path(sys.executable).with_name("ctxd"))
UNLIKE_A_USERS = ("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")  # container images set these
_HONOURED = {"stdin", "stdout", "stderr", "text", "env", "cwd", "start_new_session"}
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")


def _settings(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}


_USUAL_SETTINGS = _settings(os.environ)


@cache
def _server():
    """Its socket, and its process, which ends when that is closed."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", fork_server.__file__]
        env = {name: value for name, value in _USUAL_SETTINGS.items() if name not in UNLIKE_A_USERS}
        return ours, ColdPopen(command, stdin=theirs, stdout=subprocess.DEVNULL, env=env)


def _program(command):
    """The code and `sys.argv` of the `ctxd` command, or of a stand-in."""
    match [os.fsdecode(word) for word in command] if isinstance(command, list) else None:
        case [program, *_] as argv if program == CTXD:
            return Path(CTXD).read_text(), argv
        case [sys.executable, "-P", "-c", code, *arguments]:
            return code, ["-c", *arguments]
    return None


class Popen(ColdPopen):
    """It replaces the three methods in which `subprocess` forks and waits."""

    _program = None

    def __init__(self, args, *positional, **options):
        self._env = dict(os.environ if options.get("env") is None else options["env"])
        usual = _settings(self._env).items() <= _USUAL_SETTINGS.items()
        self._program = _program(args) if usual and not positional and options.keys() <= _HONOURED else None
        self._options = options
        super().__init__(args, *positional, **options)

    def _execute_child(self, *arguments):
        if not self._program:
            return super()._execute_child(*arguments)
        pipes = arguments[10:16]
        streams = [number if end == -1 else end for number, end in enumerate((pipes[0], pipes[3], pipes[5]))]
        folder = os.open(self._options.get("cwd") or ".", os.O_RDONLY)
        self._channel, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server()[0], [b"."], [theirs.fileno(), folder, *streams])
        os.close(folder)
        os.umask(umask := os.umask(0o077))
        code, argv = self._program
        command = {"code": code, "argv": argv, "env": self._env, "umask": umask}
        command["new_session"] = self._options.get("start_new_session")
        self._channel.sendall(json.dumps(command, default=os.fsdecode).encode() + b"\n")
        self.pid, self._child_created = self._receive(), True
        return self._close_pipe_fds(*pipes)

    def _try_wait(self, wait_flags):
        if not self._program:
            return super()._try_wait(wait_flags)
        try:
            status = self._receive(socket.MSG_DONTWAIT if wait_flags & os.WNOHANG else 0)
        except BlockingIOError:
            return 0, 0
        self._channel.close()
        return self.pid, status

    def _internal_poll(self, **options):
        if not self._program:
            return super()._internal_poll(**options)
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def _receive(self, flags=0):
        number = self._channel.recv(NUMBER.size, flags)
        assert number, "the fork server has ended: its error is in the output of the first test that failed"
        return NUMBER.unpack(number)[0]
