"""Python's tracebacks, whose frames take several lines each and may bury the project's own under a library's."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.selection import Selection

_MAX_FRAMES = 200
_MAX_TRACEBACKS = 30
_OPENING = b"Traceback (most recent call last):"
_FRAME = re.compile(rb' {1,12}File "([^"]{1,400})", line \d')
_LIBRARY = re.compile(rb"-packages[/\\]|/lib/python\d|^<(?:frozen|string)|(?:env|/usr|local)/bin/[\w-]+$")


class _Frame(NamedTuple):
    lines: range
    in_library: bool


def library_lines(output: Output) -> Iterator[int]:
    """The lines of frames in libraries, but for the innermost of each traceback."""
    for frames in _tracebacks(output):
        yield from (at for frame in frames[:-1] if frame.in_library for at in frame.lines)


def prefer_own_frames(output: Output, selection: Selection) -> None:
    """In each chosen traceback, keeps the innermost frames outside libraries, and of libraries' only the last."""
    for frames in _tracebacks(output):
        if all(frame.in_library for frame in frames):
            continue
        error = frames[-1].lines.stop
        worth = 0.9 * min(1, selection.worth.get(error, 0))
        for frame in reversed(frames):
            if frame.in_library:
                for at in frame.lines:
                    selection.worth.pop(at, None)
            if not frame.in_library or frame is frames[-1]:
                selection.want(frame.lines[0], worth, error)
                for source in frame.lines[1:2]:
                    selection.want(source, 0.9 * worth, frame.lines[0])
                worth *= 1 if frame.in_library else 0.6


def _tracebacks(output: Output) -> list[list[_Frame]]:
    if _OPENING not in output.text:
        return []
    starts = [at + 1 for at, line in enumerate(output.lines) if line.endswith(_OPENING)]
    return [_frames(output.lines, start) for start in {*starts[:_MAX_TRACEBACKS], *starts[-_MAX_TRACEBACKS:]}]


def _frames(lines: list[bytes], start: int) -> list[_Frame]:
    frames: list[_Frame] = []
    for at in range(start, min(len(lines), start + 4 * _MAX_FRAMES)):
        if found := _FRAME.match(lines[at]):
            frames.append(_Frame(range(at, at + 1), bool(_LIBRARY.search(found[1]))))
        elif frames and lines[at].startswith(b"  "):
            frames[-1] = frames[-1]._replace(lines=range(frames[-1].lines.start, at + 1))
        else:
            return frames
    return []
