"""Runs the command of `ctxd run` as nearly as possible as if ctxd were not there."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ctxd import system

_FORWARDED = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_POLL_S = 0.1
_MAX_DRAIN_S = 1.0
_CHUNK_BYTES = 2**20


class Command:
    """Its stdout and stderr are one pipe. Raises OSError if it cannot start."""

    def __init__(self, arguments: list[str]) -> None:
        self._process = subprocess.Popen(
            arguments,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            close_fds=False,  # as for `diff <(a) <(b)`; none of Python's own is inheritable
            preexec_fn=system.dying_with_this_process(),
        )
        assert self._process.stdout
        self._pipe = self._process.stdout

    @property
    def left_a_writer(self) -> bool:
        """Whether something that it started can still print."""
        return not self._pipe.closed

    def output(self) -> Iterator[bytes]:
        """Yields chunks until the command has ended. While it is silent, an empty one comes now and then."""
        while self._process.poll() is None:
            yield self._read()
        draining_s = 0.0  # without the time that the caller takes
        while self.left_a_writer and draining_s < _MAX_DRAIN_S:
            began = time.monotonic()
            if not (chunk := self._read()):
                return
            draining_s += time.monotonic() - began
            yield chunk

    def exit_code(self) -> int:
        """As a shell gives it."""
        code = self._process.wait()
        return code if code >= 0 else 128 - code

    def stop_reading(self) -> None:
        self._pipe.close()

    @contextmanager
    def receiving_signals(self) -> Iterator[None]:
        """An interrupted command's output is the most needed of all, so signals go to it and this process stays."""

        def forward(number: int, _: object) -> None:
            if number not in (signal.SIGINT, signal.SIGQUIT) or not _hears_the_keyboard():
                self._process.send_signal(number)

        handlers = {number: signal.signal(number, forward) for number in _FORWARDED}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def keep_reading(self, keep: Callable[[bytes], None]) -> None:
        """Leaves a process behind to read the pipe, or whatever still writes to it would die of SIGPIPE."""
        if os.fork():
            return
        try:
            os.setsid()
            os.chdir("/")
            os.dup2(self._pipe.fileno(), 0)
            os.closerange(1, os.sysconf("SC_OPEN_MAX"))  # our caller may be waiting for them to close
            while chunk := os.read(0, _CHUNK_BYTES):
                keep(chunk)
        finally:
            os._exit(0)

    def _read(self) -> bytes:
        if self._pipe.closed:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_POLL_S)
        elif select.select([self._pipe], [], [], _POLL_S)[0]:
            if chunk := os.read(self._pipe.fileno(), _CHUNK_BYTES):
                return chunk
            self._pipe.close()
        return b""


def _hears_the_keyboard() -> bool:
    """If so, the command gets a Ctrl-C too. Many programs take a second one as an order to skip their cleaning up."""
    for descriptor in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
