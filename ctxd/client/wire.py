"""Blocking round trips to the daemon, each on a connection of its own.

Nothing is shared between them, so threads, forks and cancelled tasks cannot cross their replies, a restarted daemon is
simply found again, and no frame is ever sent twice. Every hook call imports this, so it takes only what it must.
"""

import json
import os
import select
import socket
import time

from ctxd.errors import CtxdError, DaemonUnavailable
from ctxd.system import attach, peer_uid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

Frame = dict[str, "Any"]

PROTOCOL = 1  # rises when the private lines between ctxd's own programs and the daemon change
SILENCE_S = 2.0  # a daemon at work on a slow request says `ctxd.busy` twice a second
MAX_WAIT_S = 180.0
MAX_REPLY_BYTES = 2**29
_CHUNK_BYTES = 2**18
_NOT_CTXD = "what listens on the socket did not answer as ctxd does"
_STAMPED_REPLIES = ("ctxd.ping.reply", "ctxd.hook.reply")  # every command and client begins with one of these
OLDER_DAEMON = "the daemon is of an older ctxd: restart it"


class DaemonStalled(DaemonUnavailable):
    """The daemon took the connection and then let the deadline pass."""


class DaemonMismatch(DaemonUnavailable):
    """The daemon speaks another protocol, so it counts as no daemon."""


def connect(path: str, timeout_s: float = SILENCE_S) -> socket.socket:
    """A connection to this user's daemon. Raises DaemonUnavailable."""
    conn = socket.socket(socket.AF_UNIX)
    conn.settimeout(timeout_s)
    deadline = time.monotonic() + timeout_s
    try:
        while True:
            try:
                attach(conn, path)
                break
            except BlockingIOError:  # the backlog is full
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        if peer_uid(conn) != os.geteuid():
            raise PermissionError("it belongs to another user")
    except OSError as error:
        conn.close()
        raise DaemonUnavailable(f"no daemon answers at {path} ({error.strerror or error})") from None
    return conn


def request(path: str, message: dict[str, object], timeout_s: float = SILENCE_S) -> dict[str, object]:
    """Send one control line and return its reply. Raises DaemonUnavailable, or CtxdError for a `ctxd.error`."""
    return ask(connect(path, timeout_s), message, timeout_s)


def ask(conn: socket.socket, message: dict[str, object], timeout_s: float = SILENCE_S) -> dict[str, object]:
    """`request` on a fresh connection, which it closes."""
    data = _lines([{"type": "ctxd.hello", "heartbeat": True}, message])
    with conn:
        _, reply = next(_replies(conn, data, MAX_WAIT_S, timeout_s), (b"", {}))
    if reply.get("type") == "ctxd.error":
        raise CtxdError(reply.get("message"))
    if reply.get("type") != f"{message['type']}.reply":
        raise DaemonUnavailable(_NOT_CTXD)
    return reply


def exchange(path: str, frames: list[Frame], timeout_s: float, silence_s: float = SILENCE_S) -> list[Frame]:
    """Send the frames and return all that comes back but heartbeats. Raises DaemonUnavailable."""
    data = _lines(frames)
    with connect(path, min(timeout_s, silence_s)) as conn:
        return [frame for _, frame in _replies(conn, data, timeout_s, silence_s)]


def round_trip(conn: socket.socket, data: bytes, timeout_s: float) -> list[tuple[bytes, Frame]]:
    """Send JSONL to its end. Returns each line that comes back but heartbeats, with its frame."""
    return list(_replies(conn, data, timeout_s, SILENCE_S))


def is_heartbeat(frame: Frame) -> bool:
    return frame.get("type") == "ctxd.busy"


def _lines(frames: list[Frame]) -> bytes:
    return "".join(json.dumps(frame, default=str, skipkeys=True) + "\n" for frame in frames).encode()


def _replies(conn: socket.socket, data: bytes, timeout_s: float, silence_s: float) -> "Iterator[tuple[bytes, Frame]]":
    try:
        for line in _split(_converse(conn, data, time.monotonic() + timeout_s, silence_s)):
            if not is_heartbeat(frame := json.loads(line)):
                _check_protocol(frame)
                yield line, frame
    except TimeoutError:
        raise DaemonStalled("the daemon did not answer in time") from None
    except OSError as error:
        raise DaemonUnavailable(f"the daemon hung up ({error.strerror})") from None
    except (ValueError, AttributeError, RecursionError):
        raise DaemonUnavailable(_NOT_CTXD) from None


def _check_protocol(frame: Frame) -> None:
    if frame.get("type") in _STAMPED_REPLIES and (stated := frame.get("protocol")) != PROTOCOL:
        is_newer = isinstance(stated, int) and stated > PROTOCOL
        raise DaemonMismatch("the daemon is of a newer ctxd than this program" if is_newer else OLDER_DAEMON)


def _split(chunks: "Iterator[bytes]") -> "Iterator[bytes]":
    pieces: list[bytes] = []
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*pieces, end, b"\n"])
            pieces = []
        pieces.append(rest)
    if any(pieces):
        yield b"".join(pieces)


def _converse(conn: socket.socket, data: bytes, deadline: float, silence_s: float) -> "Iterator[bytes]":
    """Reads while it writes, because the daemon answers the first frame before it has taken the last."""
    unsent, received, events = memoryview(data), 0, select.poll()
    conn.setblocking(False)
    events.register(conn, select.POLLIN | select.POLLOUT)
    while received <= MAX_REPLY_BYTES:
        left_s = deadline - time.monotonic()
        if left_s <= 0 or not (ready := events.poll(1000 * min(left_s, silence_s))):
            raise TimeoutError
        if ready[0][1] != select.POLLOUT:
            if not (chunk := conn.recv(_CHUNK_BYTES)):
                return
            received += len(chunk)
            yield chunk
        elif not (unsent := unsent[conn.send(unsent[:_CHUNK_BYTES]) :]):
            conn.shutdown(socket.SHUT_WR)
            events.modify(conn, select.POLLIN)
    raise ValueError("the reply has no end")
