"""Lines on pipes. These bypass `sys.stdin` and `sys.stdout`, whose locks a blocked thread would hold at exit."""

import io
import os
import select
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

MAX_LINE_BYTES = 2**26
_BUFFER_BYTES = 2**16

LongLine = Iterator[bytes]  # the pieces of a line too long to hold


def lines(descriptor: int, writer_gone: int | None = None) -> Iterator[bytes | LongLine]:
    """Until the input ends, or runs dry once `writer_gone` is readable."""
    reader = io.BufferedReader(_Input(descriptor, writer_gone), _BUFFER_BYTES)
    while line := reader.readline(MAX_LINE_BYTES):
        if line.endswith(b"\n") or len(line) < MAX_LINE_BYTES:
            yield line
        else:
            rest = _rest_of_line(reader)
            yield chain([line], rest)
            for _ in rest:  # what the consumer left is not the start of a line
                pass


def _rest_of_line(reader: io.BufferedIOBase) -> LongLine:
    while piece := reader.readline(_BUFFER_BYTES):
        yield piece
        if piece.endswith(b"\n"):
            return


class _Input(io.RawIOBase):
    def __init__(self, descriptor: int, writer_gone: int | None) -> None:
        self._descriptor = descriptor
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        if writer_gone is not None:
            self._poll.register(writer_gone, select.POLLIN)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with suppress(OSError):
            if self._descriptor in dict(self._poll.poll()):
                return os.readv(self._descriptor, [buffer])
        return 0


class LineWriter:
    """Whole lines from any thread. Once the reader has gone, they are dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lock = threading.Lock()

    def send(self, line: bytes | LongLine) -> None:
        with self._lock, suppress(OSError):
            for piece in [line] if isinstance(line, bytes) else line:
                self._write(memoryview(piece))

    def _write(self, rest: memoryview) -> None:
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:  # whoever made the pipe left it non-blocking
                select.select([], [self._descriptor], [])
