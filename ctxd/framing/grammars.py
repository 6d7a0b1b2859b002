"""Where frames end in SSE and in JSONL, and where a frame keeps its payload.

Everything works on bytes, so a chunk may end inside a character. Blank lines between frames belong to no frame.
"""

import re
from typing import Protocol


class Grammar(Protocol):
    name: str
    usual_ends: tuple[bytes, ...]  # of a frame

    def frame_end(self, data: bytes, start: int) -> int:
        """Just past the first frame end at or after `start`, or -1."""

    def frame_start(self, data: bytes, floor: int, offset: int) -> int:
        """Where the frame that holds `offset` starts, given that frames are whole up to `floor`."""

    def whole_length(self, data: bytes) -> int:
        """How much of `data` ends with a frame's end, counting blank lines after it."""

    def skip_blank(self, data: bytes, start: int) -> int:
        """The first offset from `start` that can begin a frame."""

    def payload(self, frame: bytes) -> bytes: ...

    def with_payload(self, frame: bytes, payload: bytes) -> bytes:
        """The frame around a new JSON payload."""

    def wrap(self, kind: str, payload: bytes) -> bytes:
        """A frame of ctxd's own."""


class _Jsonl:
    name = "jsonl"
    usual_ends: tuple[bytes, ...] = (b"\n",)

    def frame_end(self, data: bytes, start: int) -> int:
        return data.find(b"\n", start) + 1 or -1

    def frame_start(self, data: bytes, floor: int, offset: int) -> int:
        return data.rfind(b"\n", floor, offset) + 1 or floor

    def whole_length(self, data: bytes) -> int:
        return data.rfind(b"\n") + 1

    def skip_blank(self, data: bytes, start: int) -> int:
        return start  # a blank line is an empty frame

    def payload(self, frame: bytes) -> bytes:
        return frame

    def with_payload(self, frame: bytes, payload: bytes) -> bytes:
        return payload

    def wrap(self, kind: str, payload: bytes) -> bytes:
        return payload + b"\n"


# Of the pairs of CR and LF, only CRLF is not a blank line. A frame that ends in CR is complete at once,
# and an LF that follows it passes as a blank line between frames.
_BLANK_LINES = (b"\n\n", b"\n\r", b"\r\r")
_BLANK_LINE = re.compile(rb"\n[\n\r]|\r\r")
_LAST_BLANK_LINE = re.compile(rb".*(?:\n[\n\r]|\r\r)", re.DOTALL)
_LINE_ENDS = re.compile(rb"[\r\n]*")


class _Sse:
    name = "sse"
    usual_ends: tuple[bytes, ...] = (b"\n\n", b"\r\n\r\n")

    def frame_end(self, data: bytes, start: int) -> int:
        found = _BLANK_LINE.search(data, start)
        return found.end() if found else -1

    def frame_start(self, data: bytes, floor: int, offset: int) -> int:
        found = _LAST_BLANK_LINE.match(data, floor, offset)
        return self.skip_blank(data, found.end() if found else floor)

    def whole_length(self, data: bytes) -> int:
        last = max(map(data.rfind, _BLANK_LINES)) if b"\r" in data else data.rfind(b"\n\n")
        return self.skip_blank(data, last) if last >= 0 else 0

    def skip_blank(self, data: bytes, start: int) -> int:
        found = _LINE_ENDS.match(data, start)
        return found.end() if found else start

    def payload(self, frame: bytes) -> bytes:
        return b"\n".join(value for _, value in _data_lines(frame))

    def with_payload(self, frame: bytes, payload: bytes) -> bytes:
        parts: list[bytes] = []
        done = 0
        lines = _data_lines(frame)
        if payload.count(b"\n") != len(lines) - 1:  # in JSON a line's end is only a space
            payload = payload.replace(b"\n", b" ") + b"\n" * (len(lines) - 1)
        for (start, old), new in zip(lines, payload.split(b"\n"), strict=True):
            parts += frame[done:start], new
            done = start + len(old)
        return b"".join((*parts, frame[done:]))

    def wrap(self, kind: str, payload: bytes) -> bytes:
        return b"event: %s\ndata: %s\n\n" % (kind.encode(), payload)


def _data_lines(frame: bytes) -> list[tuple[int, bytes]]:
    """The value of each `data` field, and where it starts."""
    values, offset = [], 0
    for line in frame.splitlines(keepends=True):  # on bytes, only CR, LF and CRLF end a line
        if line.startswith((b"data:", b"data\r", b"data\n")):
            skipped = 6 if line.startswith(b"data: ") else 5 if line.startswith(b"data:") else 4
            values.append((offset + skipped, line[skipped:].rstrip(b"\r\n")))
        offset += len(line)
    return values


JSONL: Grammar = _Jsonl()
SSE: Grammar = _Sse()
