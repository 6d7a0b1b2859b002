"""Passes a stream through a ctxd connection, and keeps what is unanswered so that another can take over.

Each reply comes in an envelope that says how much of the input it stands for. Only whole envelopes are
written out, so no frame is lost or repeated wherever the daemon dies.
"""

import json
import os
import select
import socket
from collections.abc import Callable

from ctxd.client.wire import is_heartbeat
from ctxd.errors import DaemonUnavailable

SILENCE_S = 5.0
_CHUNK_BYTES = 2**16


class StreamRelay:
    def __init__(self, source: int, write: Callable[[bytes], None], hello: dict[str, object]) -> None:
        self._source = source
        self._write = write
        self._hello = hello
        self._unanswered = bytearray()
        self._input_ended = False

    def through(self, conn: socket.socket, leave: Callable[[], bool] = lambda: False) -> bool:
        """True at the end of the input. False if it left off between two frames, because `leave` said so.

        After that, or after DaemonUnavailable, call this again or `unchanged`.
        """
        hello = self._hello | {"type": "ctxd.hello", "envelopes": True, "heartbeat": True}
        connection = _Connection(conn, json.dumps(hello).encode() + b"\n")
        leaving = False
        with conn:
            while not connection.closed:
                unsent = connection.unsent(self._unanswered)
                ending = self._input_ended or leaving
                if ending and not unsent:
                    connection.finish()
                if connection.wait(None if unsent or ending else self._source, sending=bool(unsent)):
                    if leaving := not self._unanswered and leave():
                        continue
                    chunk = os.read(self._source, _CHUNK_BYTES)
                    self._unanswered += chunk
                    self._input_ended = not chunk
                connection.send(connection.unsent(self._unanswered))
                connection.receive()
                while envelope := connection.next_envelope():
                    answered, self._hello, data = envelope
                    del self._unanswered[:answered]
                    self._write(data)
        if self._unanswered or not (self._input_ended or leaving):
            raise DaemonUnavailable("the daemon closed the connection")
        return self._input_ended

    def unchanged(self) -> None:
        self._write(bytes(self._unanswered))
        while not self._input_ended and (chunk := os.read(self._source, _CHUNK_BYTES)):
            self._write(chunk)


class _Connection:
    """One connection. Its counts start at the first byte of the input that it was given, after the hello."""

    def __init__(self, conn: socket.socket, hello: bytes) -> None:
        conn.setblocking(False)
        self.closed = False
        self._conn = conn
        self._hello = hello
        self._sent = self._heard = -len(hello)
        self._answered = 0
        self._finished = False
        self._replies = bytearray()

    def unsent(self, unanswered: bytearray) -> bytes:
        if self._sent < 0:
            return self._hello[self._sent :]
        start = self._sent - self._answered
        return b"" if self._finished else bytes(unanswered[start : start + _CHUNK_BYTES])

    def wait(self, source: int | None, *, sending: bool) -> bool:
        """Whether the source has input. A daemon that owes an answer must not stay silent."""
        owed = sending or self._finished or self._heard < self._sent
        watched = [self._conn.fileno()] if source is None else [self._conn.fileno(), source]
        readable, writable, _ = select.select(watched, [self._conn] if sending else [], [], SILENCE_S if owed else None)
        if not readable and not writable:
            raise DaemonUnavailable(f"the daemon was silent for {SILENCE_S:g} s")
        return source in readable

    def send(self, data: bytes) -> None:
        try:
            self._sent += self._conn.send(data) if data else 0
        except BlockingIOError:
            pass
        except OSError:  # what it answered before it went can still be read
            self._finished, self._sent = True, max(self._sent, 0)

    def finish(self) -> None:
        if not self._finished:
            self._finished = True
            self._conn.shutdown(socket.SHUT_WR)

    def receive(self) -> None:
        try:
            chunk = self._conn.recv(4 * _CHUNK_BYTES)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        self._replies += chunk
        self.closed = not chunk

    def next_envelope(self) -> tuple[int, dict[str, object], bytes] | None:
        """How many more bytes of input are answered, the hello to resume with, and the answer."""
        while start := self._replies.find(b"\n", 0, 2 * len(self._hello) + _CHUNK_BYTES) + 1:
            try:
                header = json.loads(self._replies[:start])
                if is_heartbeat(header):
                    del self._replies[:start]
                    continue
                end, answered = start + header["size"], max(0, header["answered"] - len(self._hello))
                hello, received = dict(header["hello"]), header["received"]
            except (ValueError, KeyError, TypeError, AttributeError):
                break
            if end > len(self._replies):
                return None
            data = bytes(self._replies[start:end])
            del self._replies[:end]
            self._heard = self._heard if received is None else received - len(self._hello)
            more, self._answered = answered - self._answered, answered
            return more, hello, data
        if start or len(self._replies) > 2 * len(self._hello) + _CHUNK_BYTES:
            raise DaemonUnavailable("what listens on the socket did not answer as ctxd does")
        return None
