"""Lines that only say that the work goes on: a passed test, a download, a compiled file, a server's entry."""

import re
from itertools import islice

from ctxd.tiers.summaries.alarms import has_passed
from ctxd.tiers.summaries.explanations import LIBRARY
from ctxd.tiers.summaries.output import Output, once

_MAX_SHAPES = 5000  # with more, the other lines would fit in no room
STAMPED = re.compile(rb".{0,40}?\d\d:\d\d:\d\d.{0,40}?\b(?:INFO|DEBUG|TRACE|WARN|WARNING|ERROR|info|debug)\b")
_WENT_WELL = re.compile(rb"(?i)(?:\bpass(?:ed)?|[:.] ?ok)\b(?: in| after)?[\W\d]*+(?:m?s\W*+)?$")
_PROGRESS = re.compile(
    rb"\s*+(?:\[[\s\d/%]+\] |#\d+ [\d.]+ |\[INFO\] |go: )?(?:[Cc]ompiling|[Dd]ownload(?:ing|ed)|Building"
    rb"|Checking \S+ v\d|Collecting|Fetching|Unpacking|Preparing to|Selecting previously|Setting up|Get:\d"
    rb"|Using cached|Extracting|Requirement already|=== (?:RUN|PAUSE|CONT) |--- PASS"
    rb"|\w{12}: (?:Pull|Wait|Download|Verif|Already))"
    rb"|\S+ [.s]+ +\[ *\d+%\]$"
)
_OPENS_WITH_A_VERB = re.compile(
    rb"(?>[^\w\[]*+(?:\[[^\]]*+\]|\[?\d\S*+) )*+\W*+"  # after a level, a counter or a time
    rb"(?:[A-Za-z-]+(?:ing|ed)|[Bb]uilt|Fresh|Up-to-date|Task|Step|CC|CXX|LD|AR|GEN|libtool|make\S*|npm|go)[ :]"
)
_ACTIVITY = re.compile(
    rb"[Ww]arn|WARN|ing(?: \w+)?\.\.\.| -[co] "  # a warning, a step that has begun, a compiler's command
    rb"| passed\b|[.:,] ?ok\b|Failures: 0|no test files| = \.$|^\* test "
)
_METER = re.compile(rb"\.{10} +\d+%|\beta\b|\bETA\b")
_SAYS_MORE = re.compile(rb"SKIP|skipped|coverage: \d")  # than that a test has passed


@once
def dull_shapes(output: Output) -> set[bytes]:
    lines = output.lines
    return {shape for shape, at in islice(output.first_of_shape.items(), _MAX_SHAPES) if is_dull(lines[at][:400])}


def is_dull(line: bytes) -> bool:
    """Routine even if no other line is like it."""
    if _PROGRESS.match(line) or (has_passed(line) and not _SAYS_MORE.search(line)):
        return True
    return line.lstrip()[:3] == b"at " and bool(LIBRARY.search(line))


def is_activity(line: bytes) -> bool:
    """A looser test than `is_dull`, for many lines of one form: `Copying a` names something, but answers nothing."""
    return bool(_OPENS_WITH_A_VERB.match(line) or _ACTIVITY.search(line)) or is_a_meter(line)


def is_a_meter(line: bytes) -> bool:
    """Of a download. Its numbers are aligned like a table's."""
    return bool(_METER.search(line))


def has_gone_well(line: bytes) -> bool:
    return is_dull(line) or bool(STAMPED.match(line) or _WENT_WELL.search(line))


def tells_of_progress(line: bytes) -> bool:
    return bool(STAMPED.match(line) or _PROGRESS.match(line))
