"""Ranks an output's alarms, and keeps each with the lines that locate and explain it."""

import re
from bisect import bisect_left
from collections import defaultdict
from itertools import compress, repeat
from typing import NamedTuple

from ctxd.tiers.summaries.alarms import TROUBLE, WARNING, find_alarms, has_passed, is_exit
from ctxd.tiers.summaries.output import RED, RULE, Output
from ctxd.tiers.summaries.selection import Selection, best_first
from ctxd.tiers.summaries.variants import families

_MAX_ALARMS = 100
_MAX_EXPLAINED = 30
_MAX_REPEATS = 8
_FEW = 5
_REACH_LINES = 40
_STEP_LINES = 5000
_FOREMOST = 1.5
_NEGLIGIBLE = 0.14
_MIN_SITES, _BYTES_A_SITE = 8, 4000  # how many places of failure are explained
_WORTH_EXPLAINING = 0.2
_AS_LIKELY = 0.85  # of the causes worth this share of the best, the earliest is taken
# What is left of an alarm's worth where it repeats another, or has many repeats.
_REPEAT, _ONE_OF_MANY, _REPEAT_OF_MANY = 0.9, 0.92, 0.5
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
_PATH_OR_NUMBER = re.compile(rb"(?<![^ ])[^ /\\\d]*+[/\\\d][^ ]*+")
_CAUSE = re.compile(
    rb"(?:Error|Exception|[Ee]rror(?:\[\w+\]| [A-Z]+\d+)?|ERROR|fatal|panic): +(?!(?:test|build|command) )\S"
    rb"|panicked at |^E {2,}\S|undefined reference|Invalid (?:read|write)|" + "(?:错误|エラー|오류)(?::|：)".encode()
)
_COMMANDS = (b"$ ", b"##[group]Run ", b"+ ")


def choose_failures(output: Output, alarms: dict[int, float], selection: Selection, *, failed: bool) -> None:
    context = _Context(output, alarms, selection)
    sites = _MIN_SITES + len(output.text) // _BYTES_A_SITE
    ranked = selection.varied(_rank(output, alarms, selection, failed)[:_MAX_ALARMS])
    for place, (worth, at) in enumerate(ranked):
        worth *= 0.6 + 0.4 / (1 + place / 15)  # so that the first few are explained before all are listed
        is_new_site = at not in selection.worth
        selection.want(at, worth)
        if sites and place < _MAX_EXPLAINED and alarms[at] >= WARNING and worth >= _WORTH_EXPLAINING:
            sites -= is_new_site
            context.explain(at, worth)
    # However small the budget, one cause comes before the verdicts and counts that follow from it.
    causes = [(worth, at) for worth, at in ranked[:_MAX_EXPLAINED] if is_cause(output.lines[at][:400])]
    if failed and causes:
        at = min(at for worth, at in causes if worth >= _AS_LIKELY * causes[0][0])
        selection.want(at, _FOREMOST)
        if selection.explains.get(at + 1) == at and not is_routine(output, at + 1):
            selection.want(at + 1, 0.8 * _FOREMOST, at)


def list_alarms(output: Output, selection: Selection) -> None:
    """For rows and names, where an alarm's neighbours have nothing to do with it."""
    for worth, at in selection.varied(_rank(output, find_alarms(output), selection, failed=False)[:_MAX_EXPLAINED]):
        selection.want(at, worth)


def is_routine(output: Output, at: int) -> bool:
    if output.shape_counts[output.shapes[at]] >= 8:
        return True
    skeleton = output.skeletons[at]
    if len(skeleton) >= 4 and output.skeleton_counts[skeleton] >= max(30, len(output.lines) // 8):
        return True
    return has_passed(output.lines[at][:400])


def is_cause(line: bytes) -> bool:
    return bool(_CAUSE.search(line.replace(RED, b""))) and not is_exit(line)


def _rank(output: Output, alarms: dict[int, float], selection: Selection, failed: bool) -> list[tuple[float, int]]:
    """Alarms by worth: loud, near where a command failed, and not the repeat of another."""
    by_shape = defaultdict(list)
    for at in alarms:
        by_shape[output.shapes[at]].append(at)
    by_message: dict[bytes, list[int]] = defaultdict(list)
    exits: list[int] = []
    for members in by_shape.values():
        line = output.lines[members[0]][:300].replace(RED, b"").replace(b"::", b" ")
        by_message[b" ".join(_PATH_OR_NUMBER.sub(b"", line).split())] += members
        exits += members if is_exit(line) else ()
    exits = [*sorted(exits), len(output.lines)]
    places = _places_in_runs(alarms)
    ranked = []
    for members in _fold_variants(by_message, alarms):
        members.sort()
        if len(members) > 3:
            selection.alike(members)
        worth = _nearness(members[-1], exits) if failed else 1
        worth *= 0.8 + 0.2 / (1 + (places[members[0]] / 6) ** 2)
        few = len(members) <= _FEW
        ranked.append((alarms[members[0]] * worth * (1 if few else _ONE_OF_MANY), members[0]))
        worth *= _REPEAT if few else _REPEAT_OF_MANY
        repeats = _MAX_REPEATS if few or (failed and alarms[members[0]] >= TROUBLE) else 1
        for at in [*members[1:][-1:], *members[1:-1][:repeats]]:
            ranked.append((alarms[at] * worth, at))
            worth *= _REPEAT
    return best_first(ranked)


def _fold_variants(by_message: dict[bytes, list[int]], alarms: dict[int, float]) -> list[list[int]]:
    """Many warnings that differ by a name count as one. In a failure, the name is what the reader needs."""
    minor = {text: None for text, members in by_message.items() if alarms[members[0]] < TROUBLE}
    groups = dict(by_message)
    for family in families(minor) if len(minor) > _FEW else ():
        if len(family) > _FEW:
            groups[family[0]] = [at for text in family for at in groups.pop(text)]
    return list(groups.values())


def _places_in_runs(alarms: dict[int, float]) -> dict[int, int]:
    """How many alarms stand directly above each. In a run of them the first is the likeliest cause."""
    places: dict[int, int] = {}
    for at in alarms:
        places[at] = places.get(at - 1, -1) + 1
    return places


def _nearness(at: int, exits: list[int]) -> float:
    distance = exits[bisect_left(exits, at)] - at
    return 0.65 + 0.25 / (1 + distance / 100) + 0.2 / (1 + (exits[-1] - at) / 600)


class _Line(NamedTuple):
    indent: int
    text: bytes
    substance: float  # rules and carets say little
    is_location: bool
    is_frame: bool
    in_library: bool


class _Context:
    """Hands an alarm's worth on to the lines around it, less at each step, least across a break."""

    def __init__(self, output: Output, alarms: dict[int, float], selection: Selection) -> None:
        self.output = output
        self.alarms = alarms
        self.selection = selection
        self.known: dict[int, _Line] = {}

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
            elif has_passed(line.text):
                break
            elif line.indent > depth or line.is_frame:
                worth *= _DETAIL
            elif is_routine(self.output, at):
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
                worth *= _ROUTINE if is_routine(self.output, at) else step
                self.selection.want(at, worth * line.substance, anchor)
            elif not depth:
                break

    def _command(self, anchor: int, worth: float) -> None:
        """The echo of the command whose failure this line reports."""
        start = max(0, anchor - _STEP_LINES)
        echoes = map(bytes.startswith, reversed(self.output.lines[start:anchor]), repeat(_COMMANDS))
        if (at := next(compress(range(anchor - 1, -1, -1), echoes), None)) is not None:
            self.selection.want(at, worth, anchor)
