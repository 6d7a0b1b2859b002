"""Lines that only say that the work goes on: a passed test, a download, a compiled file, a server's entry."""

import re

from ctxd.tiers.summaries.alarms import has_passed
from ctxd.tiers.summaries.failures import LIBRARY

STAMPED = re.compile(rb".{0,40}?\d\d:\d\d:\d\d.{0,40}?\b(?:INFO|DEBUG|TRACE|WARN|WARNING|ERROR|info|debug)\b")
_WENT_WELL = re.compile(rb"(?i)(?:\bpass(?:ed)?|[:.] ?ok)\b(?: in| after)?[\W\d]*+(?:m?s\W*+)?$")
_PROGRESS = re.compile(
    rb"\s*+(?:\[[\s\d/%]+\] |#\d+ [\d.]+ |\[INFO\] |go: )?(?:[Cc]ompiling|[Dd]ownload(?:ing|ed)|Building"
    rb"|Checking \S+ v\d|Collecting|Fetching|Unpacking|Preparing to|Selecting previously|Setting up|Get:\d"
    rb"|Using cached|Extracting|Requirement already|=== (?:RUN|PAUSE|CONT) |--- PASS"
    rb"|\w{12}: (?:Pull|Wait|Download|Verif|Already))"
    rb"|\S+ [.s]+ +\[ *\d+%\]$"
)
_SAYS_MORE = re.compile(rb"SKIP|skipped|coverage: \d")  # than that a test has passed


def is_dull(line: bytes) -> bool:
    """Routine even if no other line is like it."""
    if line.lstrip().startswith(b"at ") and LIBRARY.search(line):
        return True
    return bool(_PROGRESS.match(line)) or (has_passed(line) and not _SAYS_MORE.search(line))


def has_gone_well(line: bytes) -> bool:
    return is_dull(line) or bool(STAMPED.match(line) or _WENT_WELL.search(line))


def tells_of_progress(line: bytes) -> bool:
    return bool(STAMPED.match(line) or _PROGRESS.match(line))
