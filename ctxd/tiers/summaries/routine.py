"""The routine of a log: passed tests, progress, and lines that only repeat an earlier one with other numbers."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import compress, count, repeat, takewhile
from operator import gt, not_

from ctxd.events import NO_TOOL
from ctxd.refs import to_bytes
from ctxd.tiers.summaries import matches, results
from ctxd.tiers.summaries.alarms import TROUBLE
from ctxd.tiers.summaries.output import Output, once
from ctxd.tiers.summaries.progress import STAMPED, dull_shapes, has_gone_well, is_dull, tells_of_progress
from ctxd.tiers.summaries.rarity import choose_odd_values
from ctxd.tiers.summaries.selection import Selection
from ctxd.tiers.summaries.tracebacks import library_lines

_MIN_REPEATS, _MIN_REPEATS_IN_A_JOB = 8, 3
_FLOOD = 40
_GAP_BYTES = 12  # on average, since a short gap is shown and not marked
_SOURCE_LINES = 6
_SAMPLE_SHAPES, _SAMPLE_MARGIN = 40, 3
_MAX_LINE_BYTES = 1000
_MIN_SHAPE_BYTES = 10
_MIN_COPY_BYTES = 24
_LOG_SHARE = 0.5  # of an output's bytes are routine, if it is a log
_END_LINES, _END_BYTES = 3, 400
_EXPLAINS = 0.6  # a line that is worth this much to a failure is no routine
_OF_TESTS = re.compile(rb"(?m)(?<![a-z])(?i:(?:py|unit|vi)?tests?|r?specs?)(?![a-z])|\d pass(?:ed|ing)\b|^1\.\.\d")


@once
def flags(output: Output) -> list[bool]:
    """For each line, whether it is routine. The first of each repeated line is not, and nor is a result."""
    firsts, lines = output.first_of_shape, output.lines
    dull = dull_shapes(output)
    least = _MIN_REPEATS_IN_A_JOB if output.purpose == "job" else _MIN_REPEATS
    repeated = {shape for shape, times in output.shape_counts.items() if times >= least and _has_words(shape)}
    if is_final := output.focus.link_tool == NO_TOOL:  # like rows may be the answer, and could not be had back
        is_routine = has_gone_well if _is_a_run(output) else tells_of_progress
        dull, repeated = ({one for one in each if is_routine(lines[firsts[one]][:400])} for each in (dull, repeated))
    found = list(map((dull | repeated).__contains__, output.shapes))
    for shape in repeated - dull:
        found[firsts[shape]] = False
    for at in (*library_lines(output), *_listed_source(output), *_collapsed(output)):
        found[at] = True
    seen: set[bytes] = set()
    for at in () if is_final else list(compress(count(), map(not_, found))):
        found[at] = lines[at] in seen and len(lines[at].strip()) >= _MIN_COPY_BYTES
        seen.add(lines[at])
    for at in results.of(output).measured:
        found[at] = False
    return found


def may_fit(output: Output, max_bytes: int) -> bool:
    """Whether the lines that are not routine might. A sample shows it for most large logs, and far sooner."""
    firsts = list(output.first_of_shape.values())
    step = len(firsts) // _SAMPLE_SHAPES + 1
    sample = (output.lines[at][:400] for at in firsts[::step])
    if step * sum(len(line) for line in sample if not is_dull(line)) > _SAMPLE_MARGIN * max_bytes:
        return False
    routine = flags(output)
    return _other_bytes(output) + _GAP_BYTES * sum(map(gt, routine[1:], routine)) <= max_bytes


@once
def _other_bytes(output: Output) -> int:
    return sum(map(min, map(len, compress(output.lines, map(not_, flags(output)))), repeat(_longest_line(output))))


def looks_like_a_log(output: Output) -> bool:
    if output.failed or output.share(STAMPED.match) >= _LOG_SHARE:
        return True
    return _other_bytes(output) <= (1 - _LOG_SHARE) * len(output.data)


def choose_others(output: Output, events: Selection) -> Selection:
    """Every line but the routine ones, and of those the ones that `events` or the request cares for."""
    selection = Selection.of(output)
    selection.groups = events.groups
    for at in events.groups:
        selection.want(at, 1)
    choose_odd_values(output, selection)
    matches.choose(selection, matches.Terms(output.focus, is_log=True))
    every = range(len(output.lines))
    for at in (
        *compress(every, map(not_, flags(output))),
        *_alarms(output, events),
        *events.owed,
        *(at for at in events.explains if events.worth.get(at, 0) >= _EXPLAINS and _may_explain(output, at)),
        *every[-_END_LINES:],
    ):
        if output.lines[at].strip():
            selection.want(at, 1)
    selection.unclipped = {at for at in selection.worth if len(output.lines[at]) <= _longest_line(output)}
    return selection


def _may_explain(output: Output, at: int) -> bool:
    return output.shape_counts[output.shapes[at]] < _FLOOD and not is_dull(output.lines[at])


def _alarms(output: Output, events: Selection) -> Iterator[int]:
    """Every alarm, except that a flood of one alarm is routine after its first few."""
    times: Counter[bytes] = Counter()
    for at, weight in events.alarms.items():
        shape = output.shapes[at]
        times[shape] += 1
        if weight >= TROUBLE and (output.shape_counts[shape] < _FLOOD or times[shape] <= _MIN_REPEATS):
            yield at


def _longest_line(output: Output) -> int:
    """In a failure or a job, a longer line is a dump of some value. Elsewhere it may be the answer."""
    may_clip = (output.failed or output.purpose == "job") and output.focus.link_tool != NO_TOOL
    return _MAX_LINE_BYTES if may_clip else len(output.text)


def _has_words(shape: bytes) -> bool:
    """Not so a row of numbers or one side of a comparison, which are data."""
    return len(shape) >= _MIN_SHAPE_BYTES and not shape.startswith((b"+", b"-", b"E"))


def _listed_source(output: Output) -> Iterator[int]:
    """Where a test runner lists a whole function down to the line that failed, all but the last few lines."""
    if b"\n>   " in output.text:
        lines = output.lines
        for failed in compress(count(), map(bytes.startswith, lines, repeat(b">   "))):
            listing = takewhile(lambda at: lines[at].startswith(b"    "), range(failed - 1, -1, -1))
            yield from list(listing)[_SOURCE_LINES:-1]


def _collapsed(output: Output) -> Iterator[int]:
    """The groups that a CI service itself shows closed."""
    if b"##[endgroup]" in output.text:
        is_closed = False
        for at, line in enumerate(output.lines):
            is_closed = is_closed or line.startswith(b"##[group]")
            if is_closed:
                yield at
            is_closed = is_closed and not line.startswith(b"##[endgroup]")


def _is_a_run(output: Output) -> bool:
    """Of tests or a build. Elsewhere a row that says "passed" or "ok" may be a student's or a host's."""
    named = to_bytes(f"{output.focus.tool} {output.focus.command}")
    ends = b"\n".join((named, output.text[:_END_BYTES], output.text[-_END_BYTES:]))
    return output.purpose == "job" or bool(_OF_TESTS.search(ends))
