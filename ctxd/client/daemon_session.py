"""One conversation's dealings with the daemon or its stand-in. Reports fail open; requests raise."""

import json
import logging
import os
import re
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, fields
from typing import Any

from ctxd import paths
from ctxd.client.history import Outgoing
from ctxd.client.link import HELLO, Link, Send, have_saved
from ctxd.client.replies import Stream
from ctxd.client.signals import Signal
from ctxd.client.wire import Frame
from ctxd.errors import CtxdError, DaemonUnavailable, MissingOriginal
from ctxd.projects import current_folder
from ctxd.scoped import set_to

MAX_UNREAD_SIGNALS = 100
TIMEOUT_S = 30.0

_log = logging.getLogger("ctxd")


@dataclass
class Heard:
    """What was reported during one attempt at a model call, by whichever method."""

    overflow: Signal | None = None
    refusal: bool = False  # of a change of ctxd's, which the next fitting will do without
    usage: bool = False
    answer: bool = False  # in a model API's own form
    untroubled: bool = False  # the daemon answered the latest frames, with no error


_heard: ContextVar[Heard] = ContextVar("ctxd_heard")


def hearing(heard: Heard) -> AbstractContextManager[None]:
    return set_to(_heard, heard)


class DaemonSession:
    """It holds no lock, which a fork could inherit in the hands of another thread."""

    def __init__(self, link: Link, hello: Frame) -> None:
        self.id: str = hello["session"]
        self.on_answer: Callable[[list[Frame] | None], None] = lambda _: None  # None: its calls cannot be read
        self.link = link
        self._hello = HELLO | hello
        self._unread: deque[Signal] = deque(maxlen=MAX_UNREAD_SIGNALS)
        self._warned: dict[str, object] = {}
        self._tiers_itself = False

    def report(self, *frames: Frame) -> list[Frame]:
        """The frames as they come back, or none when the stand-in fails too."""
        return self._send(frames)[0]

    def report_result(self, result: Frame) -> list[Frame]:
        self._tiers_itself = True
        return self.report(result)

    def report_usage(self, usage: Frame) -> None:
        _heard.get(Heard()).usage = True
        self.report(usage)

    def report_answer(self, frames: list[Frame], kind: str | None, *, shows_calls: bool = True) -> None:
        """The end of a model call. `kind` names the answer in a warning if it has no usage; None expects none."""
        echoes, has_no_usage = self._send(frames or [{}], answer=True)
        heard = _heard.get(Heard())
        if echoes and not has_no_usage:
            heard.usage = heard.answer = True
            self.on_answer(frames if shows_calls else None)
        elif not heard.answer:  # else these are only the words of a stream that was reported
            self.on_answer(None)
        if has_no_usage and kind:
            advice = "report it with usage(input_tokens, output_tokens), or ctxd can only estimate"
            self.warn_once("usage", f"found no token counts in the model's response, a {kind}; {advice}")

    def report_stream(self, stream: Stream) -> None:
        if stream.ended:
            self.report_answer(stream.frames(), "stream", shows_calls=stream.shows_calls)
        else:
            self.on_answer(None)
            self.report(*stream.frames())

    def fit(self, messages: Sequence[object], request: Frame) -> list[Any]:
        """`request` holds the request's other fields. Raises UnknownMessage."""
        outgoing = Outgoing(messages)
        frames = [{**request, outgoing.key: outgoing.messages}] if messages else []
        # A program that calls `tier` has chosen which outputs to shorten, and has told more of them than a message can.
        for echo in self._send(frames, history=True, hides_tools=True, results_seen=self._tiers_itself)[0]:
            fitted = echo.get(outgoing.key)
            if isinstance(fitted, list) and fitted and fitted != outgoing.messages:
                return outgoing.restored(fitted)
        return list(messages)

    def afresh(self, messages: Sequence[object]) -> list[Any]:
        """A new beginning whose brief links to these messages, stored by then. Raises CtxdError."""
        outgoing = Outgoing(messages)
        fresh = self.request("ctxd.catch_up", "messages", dropping={outgoing.key: outgoing.messages})
        return outgoing.restored(json.loads(fresh))

    def request(self, kind: str, answer: str, **arguments: object) -> str:
        """One field of the reply to a control line."""

        def ask(send: Send) -> str:
            for reply in send([HELLO, {"type": kind, "session": self.id, **arguments}]):
                if reply.get("type") == "ctxd.error":
                    raise (MissingOriginal if reply.get("code") == "missing" else CtxdError)(reply.get("message"))
                if isinstance(text := reply.get(answer), str):
                    return text
            raise DaemonUnavailable("the daemon did not finish its answer")

        return self.link.talk(self.id, ask)

    def take_signals(self) -> list[Signal]:
        signals = []
        with suppress(IndexError):
            while True:
                signals.append(self._unread.popleft())
        return signals

    def warn_once(self, subject: str, problem: str) -> None:
        if self._warned.setdefault(subject, mine := object()) is mine:
            _log.warning("ctxd: %s", problem)

    def _send(self, frames: Sequence[Frame], **asking: bool) -> tuple[list[Frame], bool]:
        """The frames as they come back, and whether the daemon missed the usage in them."""

        def tell(send: Send) -> _Replies:
            replies = _sorted_out(send([self._hello | asking, *frames]), frames)
            have_saved(send)
            return replies

        if not frames or os.environ.get(paths.IN_DELEGATE):
            return [], False
        try:
            echoes, signals, errors = self.link.talk(self.id, tell)
        except DaemonUnavailable as error:
            self.warn_once("daemon", f"{error}; nothing is shortened or cut until `ctxd serve` answers")
            return [], False
        self._warned.pop("daemon", None)
        self._unread.extend(signals)
        heard = _heard.get(Heard())
        heard.untroubled = not errors
        for signal in signals:
            if signal.reason == "overflow" and signal.signal != "cut":
                heard.overflow = signal
            heard.refusal |= signal.reason == "refusal"
        has_no_usage = errors.pop("no_usage", None) is not None
        for code, message in errors.items():
            self.warn_once(code, message)
        return echoes, has_no_usage


def check_window(window: int | None) -> None:
    if window is not None and not re.fullmatch(r"[1-9][0-9]*(\.0+)?", str(window)):
        raise ValueError(f"window must be a positive number of tokens, not {window!r}")


def folder_of(cwd: str | os.PathLike[str] | None) -> str | None:
    """The program's own by default."""
    given = os.fspath(cwd or "")
    folder = os.path.join(current_folder() or "", given)
    return os.path.normpath(folder) if os.path.isabs(folder) else None


_Replies = tuple[list[Frame], list[Signal], dict[str, str]]  # echoes, signals, and the errors' messages by code


def _sorted_out(replies: list[Frame], sent: Sequence[Frame]) -> _Replies:
    """Raises DaemonUnavailable."""
    echoes, signals, errors = [], [], {}
    for reply in replies:
        if reply.get("type") == "ctxd.signal":
            try:
                signals.append(Signal(**{each.name: reply[each.name] for each in fields(Signal) if each.name in reply}))
            except TypeError:
                raise DaemonUnavailable("the daemon sent a signal that makes no sense") from None
        elif reply.get("type") == "ctxd.error":
            errors[str(reply.get("code"))] = str(reply.get("message"))
        else:
            echoes.append(reply)
    if len(echoes) != len(sent) or not all(map(_is_echo, echoes, sent)):
        raise DaemonUnavailable("the daemon did not send back what it was given")
    return echoes, signals, errors


def _is_echo(reply: Frame, frame: Frame) -> bool:
    return all(key in reply for key in frame if isinstance(key, str))
