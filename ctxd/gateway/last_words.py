"""Collects the text of an answer that calls no tool, since no later request may come that repeats it."""

from contextlib import suppress

from ctxd.apis import out_of_envelope
from ctxd.client.replies import arguments_of_calls, text_delta
from ctxd.framing import jsontext
from ctxd.framing.framer import every_frame, frames_in
from ctxd.framing.grammars import Grammar

MAX_CHARS = 2**20
_BATCH_BYTES = 2**15  # frames are read many at a time, which takes a fraction of the time that each would alone


class LastWords:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._chars = 0
        self._is_over = False
        self._unread = bytearray()
        self._grammar: Grammar | None = None

    def add_frames(self, grammar: Grammar, frames: bytes) -> None:
        if not self._is_over:
            self._grammar = grammar
            self._unread += frames
            if len(self._unread) > _BATCH_BYTES:
                self._catch_up()

    def add_payload(self, payload: bytes) -> None:
        with suppress(jsontext.Unreadable):
            frame = jsontext.decode(payload)
            self._is_over |= b'"name"' in payload and next(arguments_of_calls(frame), None) is not None
            self._add(text_delta(out_of_envelope(frame)) if isinstance(frame, dict) else "")

    def add_whole(self, text: str) -> None:
        """A stream may repeat at its end what its pieces have said."""
        self._catch_up()
        if not self._chars:
            self._add(text)

    def take(self) -> str:
        """Empty after the first call."""
        self._catch_up()
        words, self._is_over = "" if self._is_over else "".join(self._pieces).strip(), True
        return words

    def _catch_up(self) -> None:
        frames, self._unread = bytes(self._unread), bytearray()
        if grammar := self._grammar:
            for start, end in frames_in(grammar, frames, every_frame):
                self.add_payload(grammar.payload(frames[start:end]))

    def _add(self, text: str) -> None:
        self._chars += len(text)
        self._is_over |= self._chars > MAX_CHARS
        if text and not self._is_over:
            self._pieces.append(text)
