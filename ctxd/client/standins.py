"""Starts the private server that works for this program, and for its forks, while no daemon does.

In a process of its own it can touch none of the program's imports, logging, signals, event loops or locks.
"""

import json
import os
import subprocess
import sys
import threading
import time
from typing import NamedTuple

from ctxd.client.standin_settings import Settings
from ctxd.errors import DaemonUnavailable

MAX_RUNNING = 8  # one for each set of settings
START_S = 30.0
REST_AFTER_FAILURE_S = 15.0
# The program's path comes last: it may be the only way to ctxd, but its own files must not hide a library's.
_MAIN = "import sys; sys.path += sys.argv[3:]; from ctxd.daemon.standin import main; main(*sys.argv[1:3])"


class StandIn(NamedTuple):
    socket: str
    config_problem: str | None
    lifeline: int  # the stand-in ends when every copy of this descriptor is closed
    starter: int


class _StandIns:
    def __init__(self) -> None:
        self._running: dict[Settings, StandIn] = {}
        self._failure: tuple[Settings, str, float] | None = None
        self._renew_lock()
        os.register_at_fork(after_in_child=self._renew_lock)

    def get(self, settings: Settings) -> StandIn:
        """Raises DaemonUnavailable."""
        with self._lock:
            if settings not in self._running:
                if len(self._running) == MAX_RUNNING:
                    _release(self._running.pop(next(iter(self._running))))
                self._running[settings] = self._start(settings)
            return self._running[settings]

    def dismiss(self, settings: Settings, standin: StandIn) -> None:
        with self._lock:
            if self._running.get(settings) is standin:
                _release(self._running.pop(settings))

    def _start(self, settings: Settings) -> StandIn:
        if self._failure and self._failure[0] == settings and time.monotonic() < self._failure[2]:
            raise DaemonUnavailable(self._failure[1])
        try:
            return _spawn(settings)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            reason = f"it took more than {START_S:g} s" if isinstance(error, subprocess.TimeoutExpired) else error
            problem = f"a stand-in could not start ({reason})"
            self._failure = settings, problem, time.monotonic() + REST_AFTER_FAILURE_S
            raise DaemonUnavailable(problem) from None

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()


def _spawn(settings: Settings) -> StandIn:
    """The child forks and leaves at once, so the program has nothing to wait for or to reap."""
    folders = [folder for folder in sys.path if isinstance(folder, str)]
    command = [_python(), "-P", "-c", _MAIN, settings.config, settings.store or "", *folders]
    theirs, lifeline = os.pipe()
    try:
        started = subprocess.run(
            command,
            stdin=theirs,
            capture_output=True,
            env=settings.environment(),
            start_new_session=True,  # the program may outlive a Ctrl-C
            timeout=START_S,
        )
        if not started.stdout.endswith(b"}\n"):
            raise ValueError(started.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it ended at once")
        return StandIn(**json.loads(started.stdout.splitlines()[-1]), lifeline=lifeline, starter=os.getpid())
    except BaseException:
        os.close(lifeline)
        raise
    finally:
        os.close(theirs)


def _python() -> str:
    """In a frozen or embedding program, `sys.executable` is that program."""
    if os.path.basename(sys.executable or "").lower().startswith(("python", "pypy")):
        return sys.executable
    return os.path.join(sys.exec_prefix, "bin", "python{}.{}".format(*sys.version_info))


def _release(standin: StandIn) -> None:
    if standin.starter == os.getpid():  # a fork may have closed it, and given the number to a file of its own
        os.close(standin.lifeline)


standins = _StandIns()
