"""The way to an engine: the daemon's if it answers, and otherwise a stand-in's on the same store."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import TypeVar

from ctxd import paths
from ctxd.client.standin_settings import SavedSettings, Settings
from ctxd.client.standins import standins
from ctxd.client.wire import DaemonMismatch, DaemonStalled, Frame, exchange
from ctxd.errors import DaemonUnavailable

REST_AFTER_STALL_S = 15.0
STANDIN_WAIT_S = 60.0  # nothing is behind it, so it gets more patience than the daemon
MAX_KNOWN_DAEMONS = 64
HELLO = {"type": "ctxd.hello", "heartbeat": True}
_PING = {"type": "ctxd.ping"}

T = TypeVar("T")
Send = Callable[[list[Frame]], list[Frame]]

_log = logging.getLogger("ctxd")


class _Daemon:
    """What this program knows of the daemon at one socket. What one client has learnt holds for the next."""

    def __init__(self, socket: str, own: Settings, is_named: bool) -> None:
        self.socket = socket
        self._saved = SavedSettings(socket, own) if is_named else None
        self.settings = (self._saved and self._saved.read()) or own
        self.rests_until = 0.0
        self.told_of_config: str | None = None
        self._is_away = False

    def answered(self, settings: Settings) -> None:
        if settings != self.settings and self._saved:
            self._saved.write(settings)
        self.settings, self._is_away = settings, False

    def failed(self, error: DaemonUnavailable) -> None:
        if isinstance(error, DaemonStalled):  # or every call would wait for it in turn
            self.rests_until = time.monotonic() + REST_AFTER_STALL_S
        if not self._is_away:
            level = logging.WARNING if isinstance(error, DaemonMismatch) else logging.INFO  # only the user can mend it
            _log.log(level, "ctxd: %s; a stand-in does its work meanwhile", error)
        self._is_away = True


_known_daemon = lru_cache(MAX_KNOWN_DAEMONS)(_Daemon)


class Link:
    """One conversation's way to an engine. It stays with its first store, since its cuts and originals are there."""

    def __init__(self, socket: str | None, timeout_s: float) -> None:
        is_named = bool(socket or os.environ.get("CTXD_SOCKET"))
        self._daemon = _known_daemon(paths.socket_file(socket), Settings.of_this_program(), is_named)
        self._timeout_s = timeout_s
        self._store = ""
        self._settings: Settings | None = None  # that lead to that store

    def talk(self, session: str | None, steps: Callable[[Send], T]) -> T:
        """Runs `steps` on the daemon, or on a stand-in if they raise DaemonUnavailable. Raises that if both fail."""
        daemon = self._daemon
        if time.monotonic() >= daemon.rests_until:
            send = partial(exchange, daemon.socket, timeout_s=self._timeout_s)
            try:
                store, settings = self._greet(send, session)
                daemon.answered(settings)
                if not self._settings or os.path.realpath(store) == os.path.realpath(self._store):
                    self._store, self._settings = store, settings
                    return steps(send)
            except DaemonUnavailable as error:
                daemon.failed(error)
        try:
            return self._talk_to_standin(session, steps)
        except DaemonStalled:
            raise
        except DaemonUnavailable:  # it was killed, or has left after a long idle time
            return self._talk_to_standin(session, steps)

    def store(self) -> str:
        """The store's folder. Raises DaemonUnavailable."""
        return self._store if self._settings else self.talk(None, lambda _: self._store)

    def _talk_to_standin(self, session: str | None, steps: Callable[[Send], T]) -> T:
        settings, wait_s = self._settings or self._daemon.settings, max(self._timeout_s, STANDIN_WAIT_S)
        standin = standins.get(settings)
        if (problem := standin.config_problem) not in (None, self._daemon.told_of_config):
            self._daemon.told_of_config = problem
            _log.warning("ctxd: %s; until that is mended, nothing new is shortened or cut", problem)
        send = partial(exchange, standin.socket, timeout_s=wait_s, silence_s=wait_s)
        try:
            self._store, _ = self._greet(send, session)
            if not problem:  # else the store may be the wrong one
                self._settings = settings
            return steps(send)
        except DaemonUnavailable:
            standins.dismiss(settings, standin)
            raise

    def _greet(self, send: Send, session: str | None) -> tuple[str, Settings]:
        """Comes before any text is sent. A stalled daemon would act on that when it woke, long after the stand-in."""
        catch_up = [{"type": "ctxd.catch_up", "session": session}] if session else []
        for reply in send([HELLO, *catch_up, _PING]):
            with suppress(ValueError):
                settings = self._daemon.settings.of_daemon(reply)
                return reply["store"], settings
        raise DaemonUnavailable("what listens on the socket did not answer as ctxd does")


def have_saved(send: Send) -> None:
    """Has the engine store its sessions, as it does before any ping, so that another engine could take over."""
    with suppress(DaemonUnavailable):
        send([HELLO, _PING])
