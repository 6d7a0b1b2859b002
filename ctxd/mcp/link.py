"""The proxy's way to the engine: the daemon's, or with none, one in this process. It fails open."""

import os
import socket
import time
from collections.abc import Callable

from ctxd.client import wire
from ctxd.config_sources import Sources
from ctxd.daemon import embedded
from ctxd.errors import CtxdError, DaemonUnavailable
from ctxd.formats.fields import Json
from ctxd.mcp import protocol
from ctxd.projects import current_folder

REST_AFTER_STALL_S = 60.0


class Link:
    """Each result travels on a connection of its own, so a daemon may come, go or restart between any two."""

    def __init__(self, sources: Callable[[], Sources], complain: Callable[[str], None]) -> None:
        """`sources` is called for each result, where a bad setting cannot keep the server from starting."""
        self._sources = sources
        self._complain = complain
        self._complained = False
        self._daemon_rests_until = 0.0
        session = f"mcp-{os.urandom(6).hex()}"
        self._hello = {"type": "ctxd.hello", "session": session, "cwd": current_folder(), "signals": False}

    def through(self, context: list[Json], line: bytes) -> bytes:
        """`line` as the engine returns it after reading `context`, or as it is when anything fails."""
        try:
            returned = self._round_trip(context, line)
        except Exception as error:
            if isinstance(error, wire.DaemonStalled):  # or every result would wait for it in turn
                self._daemon_rests_until = time.monotonic() + REST_AFTER_STALL_S
            if not self._complained:
                reason = error if isinstance(error, CtxdError | OSError) else type(error).__name__
                self._complain(f"a tool's result passed unchanged: {reason}")
            self._complained = True
            return line
        self._complained = False
        return returned

    def _round_trip(self, context: list[Json], line: bytes) -> bytes:
        data = b"".join(map(protocol.encode, [self._hello | {"heartbeat": True}, *context])) + line
        with self._connect() as conn:
            replies = wire.round_trip(conn, data, wire.MAX_WAIT_S)
        echoes = [echo for echo, frame in replies if frame.get("type") != "ctxd.error"]
        if len(echoes) != len(context) + 1 or echoes[-1].endswith(b"\n") != line.endswith(b"\n"):
            raise DaemonUnavailable("the daemon did not finish its answer")
        return echoes[-1]

    def _connect(self) -> socket.socket:
        began = time.monotonic()
        if began < self._daemon_rests_until:
            return embedded.start(self._sources())
        conn = embedded.to_daemon(self._sources()) or embedded.start(self._sources())
        if time.monotonic() - began > wire.SILENCE_S:  # it has waited for a hung daemon
            self._daemon_rests_until = began + REST_AFTER_STALL_S
        return conn
