"""The line in which a test runner, a compiler or a linter sums up its run. It is often not the last."""

import re

from ctxd.session.remembered import remembered
from ctxd.text import clip, plain

_END_CHARS = 3000
_MAX_LINES, _MAX_LINE_CHARS, _MAX_VERDICT_BYTES = 40, 240, 120
_MARGIN = r"\[(?:…|INFO|ERROR|WARNING)\] ?|[=\s-]+"
_COUNT = r"\d+ (?:(?:tests?|specs?|examples?) )?(?:passed|failed|passing|failing|errors?\b(?=,| in |$))"

# How many tests passed.
_TALLY = (
    rf"(?:\d+ [a-z]+, ){{0,4}}{_COUNT}|no tests ran|(?:Tests?|Summary):? .*\d+ (?:passed|failed)|test result: "
    r"|Tests run: \d|Tests: \d+, Assertions|\d+ (?:examples?|tests?|runs|specs?|doctests?)\b.*, \d+ fail"
    r"|(?:Passed|Failed)! +- |Test summary: |\d+% tests passed|Executed \d+ tests?, |DONE \d+ tests"
    r"|[#ℹ] (?:pass|fail) \d"
    r"|\d+ (?:pass|fail)$|(?:OK|FAILED)(?: \(.*\))?$|(?:ok|FAIL)\s+\S+\s+(?:[\d.]+s|\(cached\)|\[\w+ failed\])"
)
# How a build or a check went.
_RESULT = (
    r"BUILD (?:SUCCESS|FAIL)|Build (?:succeeded|FAILED|failed)|Found \d+ (?:errors?|warnings?)|Success: no issues"
    r"|All (?:checks|tests) passed|✖ \d+ problems?|\d+ issues?[.:]$|error: could not compile|Finished .*target\(s\) in "
    r"|Compiled successfully|Failed to compile|✓ built in |g?make(?:\[\d+\])?: \*\*\* |(?:PASS|FAIL)$"
    r"|\d+ errors?(?:, \d+ warnings?| generated)|\S+ error TS\d+: |\d+ files? inspected, "
)
_VERDICT = re.compile(rf"(?>{_MARGIN})?+((?:({_TALLY})|{_RESULT}).*)")
_BAD = re.compile(
    r"(?<![\w.])[1-9]\d* (?:(?:tests?|specs?) )?(?:fail|errors?\b(?!.*\b0 remaining)|issues?[.:]$|offenses?)"
    r"|(?i:\b(?:fail(?:ed|ures)?|errors)[:=] *[1-9])|^[#ℹ] fail [1-9]|\bFAIL|^Failed|^Build failed|^error: |: \*\*\* "
    r"| error TS\d"
)


@remembered
def verdict_of(text: str) -> str:
    """Where several runs share an output, a bad verdict beats a good one, and a tally beats a build's result."""
    lines = plain(text[-_END_CHARS:].replace("\r", "\n")).split("\n")[len(text) > _END_CHARS :]
    last = [line.rstrip("= ") for line in lines if 0 < len(line) <= _MAX_LINE_CHARS][: -_MAX_LINES - 1 : -1]
    tallies, results = list[str](), list[str]()
    for verdict in filter(None, map(_VERDICT.match, last)):
        (tallies if verdict[2] else results).append(verdict[1])
    found = [*sorted(tallies, key=_counts_nothing), *results]
    return clip(" ".join(next(filter(is_bad, found), found[0]).split()), _MAX_VERDICT_BYTES) if found else ""


def is_read_whole(text: str) -> bool:
    """Whether `verdict_of` looks at all its lines."""
    return len(text) <= _END_CHARS and text.count("\n") + text.count("\r") < _MAX_LINES


def is_bad(verdict: str) -> bool:
    return bool(_BAD.search(verdict))


def _counts_nothing(tally: str) -> bool:
    """Whether no test ran, as in Cargo's last tally for a crate with no examples in its docs."""
    return " 0 passed" in tally or tally.endswith("fail 0") or tally == "0 fail"
