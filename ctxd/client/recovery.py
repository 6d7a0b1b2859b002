"""A model call that is fitted to the window, and fitted again after an overflow or a refused change."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, TypeVar

from ctxd.client import replies
from ctxd.client.daemon_session import DaemonSession, Heard, hearing
from ctxd.client.history import UnknownMessage
from ctxd.client.signals import MAX_OVERFLOW_RETRIES, ContextOverflow
from ctxd.client.wire import Frame
from ctxd.errors import CtxdError

T = TypeVar("T")


class ModelCall:
    """One call's steps. `request` holds the request's other fields, and `frames_of` reads an answer.

    `may_start_afresh` is for a caller whose own history is `messages`. A framework would forget a fresh start at once.
    """

    def __init__(
        self,
        session: DaemonSession,
        messages: list[Any],
        request: Frame | None = None,
        frames_of: Callable[[Any], list[Frame]] = replies.response_frames,
        *,
        may_start_afresh: bool = False,
    ) -> None:
        if not isinstance(messages, list):
            raise TypeError(f"messages must be a list, which a cut changes in place, not {type(messages).__name__}")
        self.messages = messages
        self._given = messages[:]
        self._session = session
        self._request = request or {}
        self._frames_of = frames_of
        self._may_start_afresh = may_start_afresh
        self._heard = Heard()
        self._unknown: UnknownMessage | None = None
        self.was_refused = False
        self.retries = 0

    def run(self, ask: Callable[[list[Any]], T]) -> T:
        while True:
            self.fit()
            try:
                with hearing(self._heard):
                    answer = ask(self.messages)
            except Exception as error:
                if not self.failed(error):
                    raise
            else:
                if not self.answered(answer):
                    return answer

    async def run_async(self, ask: Callable[[list[Any]], Awaitable[T]]) -> T:
        from ctxd.client.threads import in_thread

        while True:
            await in_thread(self.fit)
            try:
                with hearing(self._heard):
                    answer = await ask(self.messages)
            except Exception as error:
                if not await in_thread(self.failed, error):
                    raise
            else:
                if not await in_thread(self.answered, answer):
                    return answer

    def fit(self) -> None:
        overflow, self._heard = self._heard.overflow, Heard()
        try:
            with hearing(self._heard):
                fitted = self._session.fit(self._given, self._request)
        except UnknownMessage as error:
            self._unknown = error
            self._session.warn_once("messages", str(error))
            return
        # No cut and no reason why: they are turned off.
        if self._may_start_afresh and overflow and self._heard.untroubled and fitted == self.messages:
            fitted = self._afresh(fitted)
        self.messages[:] = fitted

    def failed(self, error: Exception) -> bool:
        """Reports the error, and says whether to ask again. Raises ContextOverflow."""
        if not (self._heard.overflow or self._heard.refusal):  # else a stream that the call consumed has reported it
            with hearing(self._heard):
                self._session.report(replies.error_frame(error))
        if self._heard.refusal and not self.was_refused:
            self.was_refused = True
            return True
        if self.was_refused:  # the safer form did not help, so the caller is not to keep it
            self.messages[:] = self._given
        return self._must_retry(error)

    def answered(self, answer: object) -> bool:
        """Reports the answer, and says whether to ask again, as when it ran into the end of the window."""
        if not self._heard.overflow:
            self.report_answer(answer)
        return self._must_retry(None)

    def report_answer(self, answer: object) -> None:
        is_text = isinstance(answer, str)
        frames = [{"type": "assistant_text", "content": answer}] if is_text else self._frames_of(answer)
        told_otherwise = is_text or self._heard.usage or isinstance(answer, Iterator | AsyncIterator)
        with hearing(self._heard):
            self._session.report_answer(frames, None if told_otherwise else type(answer).__name__)

    def _afresh(self, fitted: list[Any]) -> list[Any]:
        """Replaces the history with its brief, unless the store cannot keep what would leave."""
        try:
            fresh = self._session.afresh(self._given)
        except CtxdError as error:
            self._session.warn_once("cut_failed", f"no room was made: {error}")
            return fitted
        self._session.report({"type": "compacted"})
        return fresh

    def _must_retry(self, cause: Exception | None) -> bool:
        signal = self._heard.overflow
        if not signal:
            return False
        # The daemon counts overflows in a row, and begins again if `ask` made a call that succeeded before this one.
        limit = 1 if cause and self._heard.usage else MAX_OVERFLOW_RETRIES
        if signal.retry and self.retries < limit and not self._unknown:
            self.retries += 1
            return True
        self.messages[:] = self._given
        window = f" of {signal.window:,} tokens" if signal.window else ""
        advice = self._unknown or "no cut is left to try; shorten it, or use a model with a larger window"
        raise ContextOverflow(f"the request does not fit the model's window{window}: {advice}") from cause
