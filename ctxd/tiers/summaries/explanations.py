"""The lines around an alarm that locate and explain it."""

import re
from functools import cache, partial
from itertools import compress, repeat
from typing import NamedTuple

from ctxd.tiers.summaries.alarms import TROUBLE, has_passed, is_exit
from ctxd.tiers.summaries.output import RED, RULE, Output
from ctxd.tiers.summaries.selection import Selection

_REACH_LINES = 40
_STEP_LINES = 5000
_NEGLIGIBLE = 0.14
# What an alarm hands on to the lines around it.
_AFTER_EXIT, _COMMAND_OF_EXIT, _AFTER_WARNING, _BEFORE_EXIT, _BEFORE_ALARM = 0.35, 0.7, 0.8, 0.95, 0.7
# What is left of that at each step down, by the kind of line, and at each step up.
_LOCATED, _DETAIL, _NEXT, _AFTER_BLANK, _AFTER_BREAK, _ROUTINE, _OWN_FRAME = 0.97, 0.93, 0.85, 0.7, 0.5, 0.4, 0.84
_HEADING, _OUTER_HEADING, _LEADING_UP, _ABOVE = 0.85, 0.8, 0.92, 0.75

# What runners and loggers put before a line's own indentation: [INFO], ==12==, "web-1 | ", "#8 1.2 ".
_MARGIN = re.compile(
    rb"\[[\w :.-]{1,24}\] ?|==\d+== ?|[A-Za-z][\w.-]{0,40}+ +\| |#\d+ [\d.]+ |npm (?:ERR!|error) ?|# |"
)
LOCATION = re.compile(rb"\.[A-Za-z]{1,6}(?::\d|\(\d|\", line \d| line \d|:line \d)")
_TITLE = re.compile(rb"^\S+$|:$")  # a location on a line of its own
_FRAME = re.compile(rb"at |by 0x|from |File \"|#\d+ |\d+: ")
LIBRARY = re.compile(
    rb"-packages/|node_modules|node:|/usr/(?:lib|include)|/lib/python|/gems/|/rustc/|\.cargo/|<frozen | __libc_"
    rb"|/go/(?:src|pkg/mod)/|/vendor/"
    rb"|at (?:java|jdk|sun|scala|System|org\.(?:junit|apache\.maven|gradle|springframework))[./]"
)
_COMMANDS = (b"$ ", b"##[group]Run ", b"+ ")


def is_common(output: Output, at: int) -> bool:
    """Whether the line is one of many alike, or a passed test."""
    if output.shape_counts[output.shapes[at]] >= 8:
        return True
    skeleton = output.skeletons[at]
    if len(skeleton) >= 4 and output.skeleton_counts[skeleton] >= max(30, len(output.lines) // 8):
        return True
    return has_passed(output.lines[at][:400])


class _Line(NamedTuple):
    indent: int
    text: bytes
    substance: float  # rules and carets say little
    is_location: bool
    is_frame: bool
    in_library: bool


class Explainer:
    """Hands an alarm's worth on to the lines around it, less at each step, least across a break."""

    def __init__(self, output: Output, alarms: dict[int, float], selection: Selection) -> None:
        self.output = output
        self.alarms = alarms
        self.selection = selection
        self.known: dict[int, _Line] = {}
        # The surroundings of alarms overlap, so a line is asked about many times.
        self._is_common = cache(partial(is_common, output))
        self._has_passed = cache(has_passed)

    def explain(self, anchor: int, worth: float) -> None:
        if is_exit(self._line(anchor).text):
            self._after(anchor, worth * _AFTER_EXIT)
            self._before(anchor, worth, leads_up=True)
            self._command(anchor, worth * _COMMAND_OF_EXIT)
        else:
            self._after(anchor, worth if self.alarms[anchor] >= TROUBLE else worth * _AFTER_WARNING)
            self._before(anchor, worth, leads_up=False)

    def _line(self, at: int) -> _Line:
        if at not in self.known:
            whole = self.output.lines[at][:400].replace(RED, b"")
            rest = _MARGIN.sub(b"", whole, 1)
            text = rest.lstrip()
            location, frame = bool(LOCATION.search(text)), bool(_FRAME.match(text))
            library = (location or frame) and bool(LIBRARY.search(text))
            self.known[at] = _Line(
                len(rest) - len(text), text, 1 if text.strip(RULE) else 0.3, location, frame, library
            )
        return self.known[at]

    def _after(self, anchor: int, worth: float) -> None:
        depth = self._line(anchor).indent
        frames = own_frames = 0
        located = after_blank = False
        for at in range(anchor + 1, min(anchor + _REACH_LINES, len(self.output.lines))):
            line = self._line(at)
            if not line.text:
                after_blank = True
                continue
            frames = frames + 1 if line.is_frame else 0
            if (line.in_library and frames != 1) or self._calls_library(at):
                worth *= _LOCATED
                continue
            own_frames = own_frames + 1 if line.is_frame else 0
            if line.is_location and not located and (line.is_frame or line.indent > depth or at not in self.alarms):
                located = True
                worth *= _LOCATED
            elif self._has_passed(line.text):
                break
            elif line.indent > depth or line.is_frame:
                worth *= _DETAIL
            elif self._is_common(at):
                worth *= _ROUTINE
            else:
                worth *= _NEXT if not after_blank else _AFTER_BLANK if line.indent == depth else _AFTER_BREAK
            if worth < _NEGLIGIBLE:
                break
            after_blank = False
            self.selection.want(at, worth * line.substance * _OWN_FRAME ** max(0, own_frames - 1), anchor)

    def _calls_library(self, at: int) -> bool:
        """Whether this is the name of a library's function, in a stack that gives each frame two lines."""
        line = self._line(at)
        if not line.text.endswith(b")") or line.is_location or at in self.alarms or at + 1 == len(self.output.lines):
            return False
        below = self._line(at + 1)
        return below.in_library and not below.is_frame and below.indent > line.indent

    def _before(self, anchor: int, worth: float, *, leads_up: bool) -> None:
        """Also keeps the less indented lines that head the alarm, such as the name of its file or suite."""
        depth = self._line(anchor).indent
        heading = worth * _HEADING
        worth *= _BEFORE_EXIT if leads_up else _BEFORE_ALARM
        for at in range(anchor - 1, max(anchor - _REACH_LINES, -1), -1):
            line = self._line(at)
            if not line.text or (line.in_library and line.is_frame):
                worth *= _LEADING_UP
                continue
            if line.indent < depth:
                self.selection.want(at, heading * line.substance, anchor)
                depth, heading = line.indent, heading * _OUTER_HEADING
            elif line.is_location and anchor - at < 8 and (line.indent > depth or _TITLE.search(line.text)):
                self.selection.want(at, heading, anchor)  # the innermost frame, or the title of a quotation
            if worth >= _NEGLIGIBLE:
                step = _LEADING_UP if leads_up or line.indent > depth else _ABOVE
                worth *= _ROUTINE if self._is_common(at) else step
                self.selection.want(at, worth * line.substance, anchor)
            elif not depth:
                break

    def _command(self, anchor: int, worth: float) -> None:
        """The echo of the command whose failure this line reports."""
        start = max(0, anchor - _STEP_LINES)
        echoes = map(bytes.startswith, reversed(self.output.lines[start:anchor]), repeat(_COMMANDS))
        if (at := next(compress(range(anchor - 1, -1, -1), echoes), None)) is not None:
            self.selection.want(at, worth, anchor)
