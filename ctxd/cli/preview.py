"""What `ctxd run` shows of a command that is still running. It decides only: the caller prints and keeps the time.

An output that is still small is passed on as it comes. Of a larger one the latest lines are quoted now and then: ever
more rarely, and when it falls silent, as a server does once it is listening.
"""

from typing import NamedTuple

HOLD_S = 2.0
PROMPT_S = 0.3
SILENCE_S = 1.0
MAX_PASSED_BYTES = 1024
MAX_QUOTED_BYTES = 300
MAX_QUOTED_LINES = 3
MAX_QUOTES_FOR_SILENCE = 4


class Shown(NamedTuple):
    passed: bytes = b""  # the next bytes of the output
    quoted: bytes = b""  # its latest lines


class Preview:
    def __init__(self, *, at_terminal: bool) -> None:
        self.begun = False
        self.passed_bytes = 0
        self._at_terminal = at_terminal
        self._size = self._shown_size = 0
        self._first_at = self._latest_at = 0.0
        self._quote_after_s = HOLD_S
        self._quotes_for_silence = 0

    def see(self, output: bytearray, now: float) -> Shown:
        """`output` is all of it so far."""
        if len(output) > self._size:
            self._first_at = self._first_at if self._size else now
            self._size, self._latest_at = len(output), now
        if self._size == self._shown_size:
            return Shown()
        age_s, silent_s = now - self._first_at, now - self._latest_at
        prompts = self._at_terminal and silent_s >= PROMPT_S and not output.endswith(b"\n")
        self.begun = self.begun or prompts or age_s >= HOLD_S
        if not self.begun:
            return Shown()
        if self._size <= MAX_PASSED_BYTES:
            start, self.passed_bytes, self._shown_size = self.passed_bytes, self._size, self._size
            return Shown(passed=bytes(output[start:]))
        if age_s >= self._quote_after_s:
            self._quote_after_s = 2 * age_s
        elif silent_s >= SILENCE_S and (self._at_terminal or self._quotes_for_silence < MAX_QUOTES_FOR_SILENCE):
            self._quotes_for_silence += 1
        elif not prompts:
            return Shown()
        latest = output[max(self._shown_size, self._size - MAX_QUOTED_BYTES) :]
        self._shown_size = self._size
        return Shown(quoted=b"".join(latest.splitlines(keepends=True)[-MAX_QUOTED_LINES:]))
