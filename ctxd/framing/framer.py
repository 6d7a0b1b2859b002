"""Cuts a stream into runs of whole frames, looking at each byte once."""

from collections.abc import Callable, Iterator
from enum import Enum, auto

from ctxd.framing.grammars import Grammar


class Run(Enum):
    FRAMES = auto()  # whole frames, and the blank lines between them
    TOO_LARGE = auto()  # the start of a frame over the limit
    REST = auto()  # more of that frame


class Framer:
    def __init__(self, grammar: Grammar) -> None:
        self.held_bytes = 0
        self._grammar = grammar
        self._held: list[bytes] = []
        self._last_byte = b""  # of an unfinished frame: its end may straddle two chunks
        self._too_large = False

    @property
    def is_between_frames(self) -> bool:
        return not (self._held or self._too_large)

    def feed(self, chunk: bytes, max_frame_bytes: int) -> list[tuple[Run, bytes]]:
        """What can leave now. A frame that arrives whole is not measured here."""
        grammar = self._grammar
        if self._too_large:
            end = grammar.frame_end(self._last_byte + chunk, 0) - 1
            if end < 0:
                return self._hold(chunk, max_frame_bytes)
            self._last_byte, self._too_large = b"", False
            return [(Run.REST, chunk[:end]), *self.feed(chunk[end:], max_frame_bytes)]
        whole = grammar.whole_length(chunk)
        if not whole and (not self._held or grammar.frame_end(self._last_byte + chunk[:1], 0) > 0):
            whole = grammar.skip_blank(chunk, 0)
        runs = []
        if whole:
            runs.append((Run.FRAMES, self._release(memoryview(chunk)[:whole]) if self._held else chunk[:whole]))
        return runs if whole == len(chunk) else runs + self._hold(chunk[whole:], max_frame_bytes)

    def finish(self) -> list[tuple[Run, bytes]]:
        """The unfinished last frame, at the end of input."""
        return [(Run.FRAMES, self._release(b""))] if self._held else []

    def _hold(self, part: bytes, max_frame_bytes: int) -> list[tuple[Run, bytes]]:
        self._last_byte = part[-1:]
        if self._too_large:
            return [(Run.REST, part)]
        if self.held_bytes + len(part) > max_frame_bytes:
            self._too_large = True
            return [(Run.TOO_LARGE, self._release(part))]
        if self._held and len(self._held[-1]) < 1024:  # or a trickle of single bytes would cost 40 times its size
            self._held[-1] += part
        else:
            self._held.append(part)
        self.held_bytes += len(part)
        return []

    def _release(self, last_part: bytes | memoryview) -> bytes:
        frame = b"".join((*self._held, last_part))
        self._held, self.held_bytes = [], 0
        return frame


def frames_in(grammar: Grammar, run: bytes, find: Callable[[bytes, int], int]) -> Iterator[tuple[int, int]]:
    """The start and end of each frame that `find` points into. It is asked from a frame's start; -1 ends the run."""
    done = 0
    while done < len(run) and (offset := find(run, done)) >= 0:
        start = grammar.frame_start(run, done, offset)
        if start == len(run):
            return
        end = grammar.frame_end(run, start)
        done = len(run) if end < 0 else end
        yield start, done
        done = grammar.skip_blank(run, done)


def every_frame(run: bytes, start: int) -> int:
    return start
