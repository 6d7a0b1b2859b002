"""The words of an answer that calls no tool. No later request may come to tell of them."""

from collections.abc import Iterable
from contextlib import suppress

from ctxd.client.replies import arguments_of_calls, text_delta
from ctxd.framing import jsontext

MAX_CHARS = 2**20


class LastWords:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._chars = 0
        self._is_over = False

    def add_frames(self, payloads: Iterable[bytes]) -> None:
        for payload in () if self._is_over else payloads:
            with suppress(jsontext.Unreadable):
                frame = jsontext.decode(payload)
                self._is_over |= b'"name"' in payload and next(arguments_of_calls(frame), None) is not None
                self._add(text_delta(frame) if isinstance(frame, dict) else "")

    def add_whole(self, text: str) -> None:
        """A stream may repeat at its end what its pieces have said."""
        if not self._chars:
            self._add(text)

    def take(self) -> str:
        """Only the first time is there any."""
        words, self._is_over = "" if self._is_over else "".join(self._pieces).strip(), True
        return words

    def _add(self, text: str) -> None:
        self._chars += len(text)
        self._is_over |= self._chars > MAX_CHARS
        if text and not self._is_over:
            self._pieces.append(text)
