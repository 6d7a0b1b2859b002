"""An output as numbered lines without terminal noise, and the shapes by which lines are compared.

Everything here runs over the whole text at once, in C. Lines stay bytes, so that sizes are exact.
"""

import re
import string
from collections import Counter
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import accumulate, compress, count, repeat
from operator import contains
from typing import Any, TypeVar

from ctxd.text import CONTROL_BYTES, ESCAPE_BYTES
from ctxd.tiers.focus import Focus
from ctxd.tiers.purposes import purpose_of
from ctxd.tiers.summaries.headings import Headings
from ctxd.tiers.summaries.lazy import lazy
from ctxd.tiers.summaries.sieve import stretches
from ctxd.tiers.summaries.vocabulary import ANY_FAILURE

RED = b"\x01"  # stands where the tool switched to red; never shown
HOLE = b"\x00" * 64  # stands for a stretch that was not read; never shown
RULE = b"-=_~^|*#+ \t"  # what rules and underlines are drawn with
_ERASED = b"\x02"
_LONG_PROGRESS_BYTES = 200
_MIN_STEPS = 3  # a package manager echoes a script or two in the same way

_TO_RED = re.compile(rb"\x1b\[(?:[01]{1,2};)?[39]1(?:;[0-9]{1,2})?m")
_ERASE_LINE = re.compile(rb"\r\x1b\[[02]?K")
_CONTROLS = CONTROL_BYTES.translate(None, b"\r\x1b\a")  # those three are read first
_STAMP = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z ?"
# What a CI service puts before every line: GitHub and Azure, `gh run view --log`, Jenkins.
_CI_PREFIXES = [
    re.compile(rb"\n" + _STAMP),
    re.compile(rb"\n[^\t\n]{1,200}+\t[^\t\n]{1,200}+\t(?:\xef\xbb\xbf)?" + _STAMP),
    re.compile(rb"\n\[\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z\] "),
]
_TELLING_DIGITS = ((b" 0", b"Z"), (b"=0", b"Z"))
_QUOTED_MARKS = {b'":0': b"Z", b'"0"': b"Z", b'" 4': b"X", b'" 5': b"Y"}
_QUOTED_DIGITS = re.compile(b"|".join(_QUOTED_MARKS))  # one pass, since quotes are rare
_VARYING = b"0123456789abcdef \t"
_WORDS = (string.ascii_letters + string.digits + "_-+ \t").encode() + bytes(range(128, 256))

_Value = TypeVar("_Value")


class Output:
    """Item `i` of `lines` covers the original from `bounds[i]` up to `bounds[i + 1]`, counted in `unit`."""

    def __init__(self, data: bytes, text: bytes, bounds: Sequence[int] | None, unit: str, focus: Focus) -> None:
        self.data = data
        self.text = text
        self.lines = text.split(b"\n")
        self.bounds = bounds or range(1, len(self.lines) + 2)
        self.unit = unit
        self.focus = focus
        self.failed = focus.has_failed
        self.purpose = purpose_of(focus.tool, focus.command)
        self.is_partial = HOLE in text
        self.worked_out: dict[object, Any] = {}  # see `once`

    def whole_text(self) -> bytes:
        """With the stretches that were not read, for counts that must be true of the whole."""
        return _clean(self.data) if self.is_partial else self.text

    def span(self, start: int, stop: int) -> str:
        """Names items `start` up to `stop` as `ctxd get` counts them."""
        first, beyond = self.bounds[start], self.bounds[stop]
        if self.unit == "byte":
            return f"bytes {first}:{beyond - 1}"
        return f"line {first}" if beyond == first + 1 else f"lines {first}-{beyond - 1}"

    @lazy
    def has_steps(self) -> bool:
        """Whether this is a job that ran several commands, as on a CI service."""
        return self.text.count(b"\n$ ") >= _MIN_STEPS or b"##[group]" in self.text

    @lazy
    def plain_text(self) -> bytes:
        """Without the marks of colour."""
        return self.text.replace(RED, b"")

    @lazy
    def plain_lines(self) -> list[bytes]:
        return self.lines if len(self.plain_text) == len(self.text) else self.plain_text.split(b"\n")

    @lazy
    def headings(self) -> Headings:
        return Headings(self.plain_text, self.plain_lines)

    @lazy
    def shapes(self) -> list[bytes]:
        """Each line without its numbers and hex ids. A zero count stays, and so does a bad HTTP status."""
        text = self.text
        for plain, kept in _TELLING_DIGITS:
            text = text.replace(plain, kept)
        text = _QUOTED_DIGITS.sub(lambda found: _QUOTED_MARKS[found[0]], text)
        return text.translate(None, _VARYING).split(b"\n")

    @lazy
    def shape_counts(self) -> Counter[bytes]:
        return Counter(self.shapes)

    @lazy
    def first_of_shape(self) -> dict[bytes, int]:
        return dict(zip(reversed(self.shapes), range(len(self.lines) - 1, -1, -1), strict=True))

    @lazy
    def skeletons(self) -> list[bytes]:
        """Each line's punctuation, which lines from one template share whatever names they hold."""
        return self.text.translate(None, _WORDS).split(b"\n")

    @lazy
    def skeleton_counts(self) -> Counter[bytes]:
        return Counter(compress(self.skeletons, self.lines))

    @lazy
    def sample(self) -> list[bytes]:
        """Some 40 to 80 lines from all over, to tell the kind of output by."""
        filled = list(filter(None, self.lines))
        return [line[:1000] for line in filled[:: (len(filled) // 60) | 1]]

    def share(self, test: Callable[[bytes], object]) -> float:
        return len(list(filter(test, self.sample))) / max(1, len(self.sample))


def once(compute: Callable[[Output], _Value]) -> Callable[[Output], _Value]:
    """Has a function remember its result for as long as the output lives."""

    @wraps(compute)
    def remembering(output: Output) -> _Value:
        if compute not in output.worked_out:
            output.worked_out[compute] = compute(output)
        value: _Value = output.worked_out[compute]
        return value

    return remembering


def indent_of(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def read_lines(data: bytes, focus: Focus) -> Output:
    body = data.removeprefix(b"\xef\xbb\xbf").removesuffix(b"\n")
    spans = stretches(body, whole_lines=True)
    if len(spans) == 1:
        return Output(data, _clean(body), None, "line", focus)
    bounds, parts, done = [1], [], 0
    for start, stop in spans:
        if start:
            parts.append(HOLE)
            bounds.append(bounds[-1] + body.count(b"\n", done, start) - 1)
        parts.append(_clean(body[start:stop]))
        bounds += range(bounds[-1] + 1, bounds[-1] + 2 + body.count(b"\n", start, stop))
        done = stop
    return Output(data, b"\n".join(parts), bounds, "line", focus)


def read_pieces(data: bytes, piece: re.Pattern[bytes], focus: Focus) -> Output:
    """For text whose lines are too long to choose from. `piece` must match everywhere and take no inner newline."""
    sizes: list[int] = []
    parts, done = [], 0
    for start, stop in stretches(data, whole_lines=False):
        if start:
            parts.append(HOLE)
            sizes.append(start - done)
        pieces = piece.findall(data, start, stop)
        sizes += map(len, pieces)
        parts.append(_clean(b"\n".join(map(bytes.rstrip, pieces))))
        done = stop
    return Output(data, b"\n".join(parts), list(accumulate(sizes, initial=0)), "byte", focus)


def _clean(text: bytes) -> bytes:
    """The text as a terminal would leave it, with as many lines as before."""
    text = text.translate(None, _CONTROLS)
    if b"\x1b" in text:
        text = ESCAPE_BYTES.sub(b"", _TO_RED.sub(RED, _ERASE_LINE.sub(b"\r" + _ERASED, text)))
    text = text.replace(b"\x1b", b"").replace(b"\a", b"")
    for prefix in _CI_PREFIXES:
        if prefix.search(b"\n" + text[:2000]):
            text = prefix.sub(b"\n", b"\n" + text)[1:]
            break
    if b"\r" in text:
        lines = list(map(bytes.rstrip, text.split(b"\n")))
        for at in compress(count(), map(contains, lines, repeat(ord("\r")))):
            lines[at] = _last_drawn(lines[at])
        text = b"\n".join(lines).replace(_ERASED, b"")
    return text


def _last_drawn(line: bytes) -> bytes:
    """What was drawn last, unless that covered up a failure."""
    before, _, last = line.rpartition(b"\r")
    if len(before) > _LONG_PROGRESS_BYTES and not ANY_FAILURE.search(_distinct_drawings(before)):
        return last
    if (hidden := ANY_FAILURE.search(before)) and not ANY_FAILURE.search(last):
        return line[line.rfind(b"\r", 0, hidden.start()) + 1 : line.index(b"\r", hidden.end())]
    return last


def _distinct_drawings(line: bytes) -> bytes:
    """A progress bar draws the same words again and again, with other numbers."""
    return b"\r".join(set(line.translate(None, b"0123456789#=.").split(b"\r")))
