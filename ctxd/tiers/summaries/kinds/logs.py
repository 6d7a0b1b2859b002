"""Any other output: tests, builds, linters, tracebacks and logs."""

import re
from collections.abc import Iterable
from itertools import islice

from ctxd.tiers.summaries import failed_tests
from ctxd.tiers.summaries.alarms import FAILURE, find_alarms, is_exit
from ctxd.tiers.summaries.explanations import is_common
from ctxd.tiers.summaries.failures import choose_failures
from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.rarity import choose_odd_values, choose_rare, choose_routines, keep_if_short
from ctxd.tiers.summaries.selection import Selection
from ctxd.tiers.summaries.tracebacks import prefer_own_frames

_ENOUGH_LINES = 150
_LAST_LINES = 15
_MANY_FAILURES = 5
_EXPLAINED = 0.6  # a failure is explained once a line is worth this much
_SPEND_ON_FAILURE, _SPEND_ON_FAILED_JOB = 2, 3  # times the usual budget
# What the lines at either end are worth, and how much of that each further one keeps.
_END_OF_SUCCESS, _END_OF_FAILURE, _END_OF_CLEANING_UP = (0.5, 0.85), (0.52, 0.95), (0.35, 0.8)
_START_IF_EXPLAINED, _START = (0.15, 0.7), (0.42, 0.98)
_FILE = re.compile(rb"/[\w-]{1,80}\.\w{1,5}(?: |$)")


def choose(output: Output) -> Selection:
    selection = Selection.of(output)
    selection.is_log = True
    alarms = selection.alarms = find_alarms(output)
    forwards = range(len(output.lines))
    # Many agents give no exit code, and a pipe hides it.
    failed = output.failed or any(alarms.get(at, 0) >= FAILURE for at in forwards[-_LAST_LINES:])
    selection.has_failed = failed
    choose_failures(output, alarms, selection, failed=failed)
    if failed:
        failed_tests.choose(output, selection)
    explained = failed and max(selection.worth.values(), default=0) >= _EXPLAINED
    if not explained or len(selection.worth) < _ENOUGH_LINES:
        choose_rare(output, selection, 0.6 if explained else 1)
    if not explained:
        choose_routines(output, selection)
    if not explained or all(at >= len(forwards) - 3 for at in alarms):  # a bare verdict may be about one of the rows
        choose_odd_values(output, selection)
    selection.spend = (
        _SPEND_ON_FAILURE if failed or sum(weight >= FAILURE for weight in alarms.values()) >= _MANY_FAILURES else 1
    )
    if not failed:
        _choose_end(output, selection, reversed(forwards), *_END_OF_SUCCESS)
    elif any(is_exit(output.lines[at]) for at in islice(reversed(alarms), 5) if at < len(forwards) - 3):
        _choose_end(output, selection, reversed(forwards), *_END_OF_CLEANING_UP)
        selection.spend = _SPEND_ON_FAILED_JOB  # a job of many steps, where the cause is harder to tell
    else:
        _choose_end(output, selection, reversed(forwards), *_END_OF_FAILURE)
    if explained:
        _choose_end(output, selection, forwards, *_START_IF_EXPLAINED)
    else:
        _choose_end(output, selection, forwards, *_START)
    if not failed and output.share(_FILE.search) >= 0.8:
        keep_if_short(output, selection)
    prefer_own_frames(output, selection)
    return selection


def _choose_end(output: Output, selection: Selection, run: Iterable[int], worth: float, fading: float) -> None:
    for at in run:
        if worth < 0.1:
            break
        if not output.lines[at].strip():
            worth *= 0.98
        elif is_common(output, at):
            worth *= 0.8
            selection.want(at, worth / 2)
        else:
            selection.want(at, worth)
            worth *= fading if output.skeleton_counts[output.skeletons[at]] * 2 < len(output.lines) else 0.9 * fading
