"""The caller that waits for the work in hand, where it is one that may give up: a hook, or `ctxd run`."""

import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar

from msgspec import Struct

from ctxd.events import Signal

_SHELLS = (b"sh", b"bash", b"dash", b"zsh", b"fish", b"ksh", b"env")
_MAX_ANCESTORS = 8
_MAX_READ_BYTES = 4096
_PARENT, _STARTED = 1, 19  # among the fields that follow the name, in proc_pid_stat(5)


class Caller(Struct):
    has_left: Callable[[], bool]
    pid: int = 0
    signals: list[Signal] = []  # that are on their way to it

    def agents_process(self) -> str | None:
        """Names the process behind a hook, past `ctxd hook` and its shells. Only Linux tells. It blocks."""
        pid = self.pid
        with suppress(OSError, ValueError, IndexError):
            for _ in range(_MAX_ANCESTORS):
                words, fields = _about(pid, "cmdline").split(b"\0"), _about(pid, "stat").rpartition(b")")[2].split()
                if os.path.basename(words[0]) not in _SHELLS and not (pid == self.pid and b"hook" in words):
                    return f"{pid}@{int(fields[_STARTED])}"
                pid = int(fields[_PARENT])
        return None


def _about(pid: int, what: str) -> bytes:
    with open(f"/proc/{pid}/{what}", "rb") as file:
        return file.read(_MAX_READ_BYTES)


current: ContextVar[Caller | None] = ContextVar("caller", default=None)
