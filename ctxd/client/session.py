"""One conversation's dealings with the daemon. Reports fail open; requests raise."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Any

from ctxd import paths
from ctxd.client.history import Outgoing
from ctxd.client.replies import Stream
from ctxd.client.signals import Signal
from ctxd.client.wire import DaemonStalled, Frame, exchange
from ctxd.errors import CtxdError, DaemonUnavailable, MissingOriginal

MAX_UNREAD_SIGNALS = 100
REST_AFTER_STALL_S = 15.0

_log = logging.getLogger("ctxd")


@dataclass
class Heard:
    """What was reported during one attempt at a model call, by whichever method."""

    overflow: Signal | None = None
    usage: bool = False
    untroubled: bool = False  # the daemon answered the latest frames, with no error


_heard: ContextVar[Heard] = ContextVar("ctxd_heard")


@contextmanager
def hearing(heard: Heard) -> Iterator[None]:
    token = _heard.set(heard)
    try:
        yield
    finally:
        _heard.reset(token)


class Session:
    def __init__(self, socket: str, hello: Frame, timeout_s: float) -> None:
        self.id: str = hello["session"]
        self._socket = socket
        self._hello = {"type": "ctxd.hello", "heartbeat": True, **hello}
        self._timeout_s = timeout_s
        self._unread: deque[Signal] = deque(maxlen=MAX_UNREAD_SIGNALS)
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._rests_until = 0.0
        self._tiers_itself = False

    def report(self, *frames: Frame) -> list[Frame]:
        """The frames as they come back, or none when the daemon fails."""
        return self._send(frames)[0]

    def report_result(self, result: Frame) -> list[Frame]:
        self._tiers_itself = True
        return self.report(result)

    def report_usage(self, usage: Frame) -> None:
        _heard.get(Heard()).usage = True
        self.report(usage)

    def report_answer(self, frames: list[Frame], kind: str | None) -> None:
        """The end of a model call. `kind` names the answer in a warning if it has no usage; None expects none."""
        echoes, has_no_usage = self._send(frames or [{}], answer=True)
        if has_no_usage and kind:
            advice = "report it with usage(input_tokens, output_tokens), or ctxd can only estimate"
            self.warn_once("usage", f"found no token counts in the model's response, a {kind}; {advice}")
        elif echoes and not has_no_usage:
            _heard.get(Heard()).usage = True

    def report_stream(self, stream: Stream) -> None:
        if stream.ended:
            self.report_answer(stream.frames(), "stream")
        else:
            self.report(*stream.frames())

    def fit(self, messages: Sequence[object], request: Frame) -> list[Any]:
        """`request` holds the request's other fields. Raises UnknownMessage."""
        outgoing = Outgoing(messages)
        frames = [{**request, outgoing.key: outgoing.messages}] if messages else []
        # A program that calls `tier` has chosen which outputs to shorten, and has told more of them than a message can.
        for echo in self._send(frames, history=True, results_seen=self._tiers_itself)[0]:
            fitted = echo.get(outgoing.key)
            if isinstance(fitted, list) and fitted and fitted != outgoing.messages:
                return outgoing.restored(fitted)
        return list(messages)

    def request(self, kind: str, answer: str, **arguments: str) -> str:
        """One field of the reply to a control line."""
        request = {"type": kind, "session": self.id, **arguments}
        for reply in exchange(self._socket, [{"type": "ctxd.hello", "heartbeat": True}, request], self._timeout_s):
            if reply.get("type") == "ctxd.error":
                raise (MissingOriginal if reply.get("code") == "missing" else CtxdError)(reply.get("message"))
            if isinstance(text := reply.get(answer), str):
                return text
        raise DaemonUnavailable(f"the daemon at {self._socket} did not finish its answer")

    def take_signals(self) -> list[Signal]:
        with self._lock:
            return [self._unread.popleft() for _ in range(len(self._unread))]

    def warn_once(self, subject: str, problem: str) -> None:
        with self._lock:
            repeated = subject in self._warned
            self._warned.add(subject)
        if not repeated:
            _log.warning("ctxd: %s", problem)

    def _send(self, frames: Sequence[Frame], **asking: bool) -> tuple[list[Frame], bool]:
        """The frames as they come back, and whether the daemon missed the usage in them."""
        if not frames or os.environ.get(paths.IN_DELEGATE) or time.monotonic() < self._rests_until:
            return [], False
        try:
            echoes, errors = self._echoes_and_errors(
                exchange(self._socket, [self._hello | asking, *frames], self._timeout_s)
            )
            if len(echoes) != len(frames):
                raise DaemonUnavailable(f"the daemon at {self._socket} did not finish its answer")
        except DaemonUnavailable as error:
            if isinstance(error, DaemonStalled):  # or every call would wait for it in turn
                self._rests_until = time.monotonic() + REST_AFTER_STALL_S
            self.warn_once("daemon", f"{error}; nothing is shortened or cut until `ctxd serve` answers")
            return [], False
        self._warned.discard("daemon")
        _heard.get(Heard()).untroubled = not errors
        has_no_usage = errors.pop("no_usage", None) is not None
        for code, message in errors.items():
            self.warn_once(code, message)
        return echoes, has_no_usage

    def _echoes_and_errors(self, replies: list[Frame]) -> tuple[list[Frame], dict[str, str]]:
        """The errors' messages are by code. Signals are kept for `take_signals`."""
        echoes, errors = [], {}
        for reply in replies:
            if reply.get("type") == "ctxd.signal":
                self._receive(reply)
            elif reply.get("type") == "ctxd.error":
                errors[str(reply.get("code"))] = str(reply.get("message"))
            else:
                echoes.append(reply)
        return echoes, errors

    def _receive(self, frame: Frame) -> None:
        try:
            signal = Signal(**{field.name: frame[field.name] for field in fields(Signal) if field.name in frame})
        except TypeError:
            raise DaemonUnavailable(f"what listens at {self._socket} did not answer as ctxd does") from None
        with self._lock:
            self._unread.append(signal)
        if signal.reason == "overflow" and signal.signal != "cut":
            _heard.get(Heard()).overflow = signal
