"""Failed tests that each have a section. The agent needs the same of every one: its cause, its values and its place."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from ctxd.tiers.summaries.explanations import LIBRARY, LOCATION
from ctxd.tiers.summaries.failures import is_cause
from ctxd.tiers.summaries.headings import numbered
from ctxd.tiers.summaries.output import RULE, Output
from ctxd.tiers.summaries.selection import Selection

_MAX_TESTS, _MAX_EXPLAINED = 500, 80
_MAX_SECTION_LINES = 600
_MAX_VALUES = 4
_FIRST_LINES = 12  # of the first failure, which shows how to read the others
_FEW = 5
_NAMED = 20  # up to so many tests, their titles name them all
_VARIANTS = 2  # so many are explained of one test's parameters, or of the tests that one error fails
_NAMES_SHARE = 0.25
_CAUSE, _VALUE, _PLACE, _STATEMENT = 1.1, 1.0, 0.88, 0.82
_NEXT_TEST, _VARIANT = 0.997, 0.4
_TITLE = re.compile(
    r"\n(?:_++ ([^_\s].*) _+(?=\n)|---- (\S+) stdout|(?:FAIL|ERROR): (\w+) \(| *+(?:--- FAIL: (\S+)|FAIL +(\S+ > .*)"
    r"|(?:●|\d{1,3}\)|not ok \d+) (?!Console)(.+)))".encode()
)
_ENDS = re.compile(
    rb"=+ \w|-+ Captured|failures:|Summary of all|(?:FAIL|PASS)\b| *(?:ok \d|--- (?:PASS|SKIP))|Ran \d|\.\.\.$|1\.\.\d"
)
_COMPARES = re.compile(
    rb"(?:E +| *)(?:[-+] +(?!Expected|Received|expected|actual)\S"
    rb"|(?i:expected|actual|received|left|right|got|want|but was)\b[\w ]{0,12}:)|E +\{.* != "
)
_FAILED_STATEMENT = re.compile(rb" {0,8}> +\S")
_PARAMETERS = re.compile(rb"\[.*\]$")


class _Test(NamedTuple):
    name: bytes
    title: int
    lines: range


def choose(output: Output, selection: Selection) -> None:
    lines = output.plain_lines
    tests = list(islice(_tests(output.plain_text, lines), _MAX_TESTS))
    if len(tests) < 2:
        return
    families = [_PARAMETERS.sub("[…]".encode(), test.name) for test in tests]
    seen: Counter[bytes] = Counter()
    titles: dict[int, int] = {}
    explained = 0
    for test, family in zip(tests, families, strict=True):
        keys = _key_lines(test, lines) if explained < _MAX_EXPLAINED else {}
        cause = _shared_cause(keys, lines)
        seen.update([cause] * bool(cause) + [family] * (family != test.name))
        is_variant = max(seen[family], seen[cause]) > _VARIANTS
        for at, worth in keys.items():
            selection.want(at, worth * _NEXT_TEST**explained * (_VARIANT if is_variant else 1))
            titles[at] = test.title
        if keys and not explained:
            selection.want_run(test.lines[:_FIRST_LINES], _STATEMENT, 0.99)
        if keys and not is_variant:
            selection.owed |= {test.title, *keys}
            selection.narrow |= keys.keys() if explained >= _VARIANTS and len(tests) > _FEW else set()
            explained += 1
    selection.groups = {at: alike for at, alike in selection.groups.items() if at not in selection.owed}
    banners, headings = output.headings.banners, selection.needs
    selection.needs = lambda at: _above(at, titles[at], lines, banners(titles[at])) if at in titles else headings(at)
    are_tests = 2 * len(set(titles.values())) >= min(len(tests), _MAX_EXPLAINED)
    if are_tests and len(tests) > _FEW and not _NAMED >= explained == len(tests):
        names = Counter(family[:200].decode(errors="ignore") for family in families)
        listed = [name if times == 1 else f"{name} ×{times}" for name, times in names.items()]
        selection.list_first("failed", listed, _NAMES_SHARE)


def _shared_cause(keys: dict[int, float], lines: list[bytes]) -> bytes:
    """An error that may fail many tests at once. An assertion is a test's own, however it reads."""
    cause = b"".join(lines[at].strip() for at, worth in keys.items() if worth == _CAUSE)
    return b"" if b"ssert" in cause or _VALUE in keys.values() else cause


def _above(at: int, title: int, lines: list[bytes], banners: list[int]) -> list[int]:
    """A value that stands on a line of its own brings its label."""
    return [*banners, title, *([at - 1] if _opens_a_value(lines[at - 1]) else [])]


def _opens_a_value(line: bytes) -> bool:
    return line.rstrip().endswith((b":", b"|-")) and bool(_COMPARES.match(line))


def _tests(text: bytes, lines: list[bytes]) -> Iterator[_Test]:
    titles = [(at, found[found.lastindex or 0].strip()) for at, found in islice(numbered(_TITLE, text), _MAX_TESTS + 1)]
    verdict_comes_last = len(titles) > 1 and (text.startswith(b"=== RUN ") or b"\n=== RUN " in text)
    for (at, name), (following, _) in zip(titles, [*titles[1:], (len(lines), b"")], strict=False):
        if verdict_comes_last:
            above = range(at - 1, max(-1, at - _MAX_SECTION_LINES), -1)
            size = len(list(takewhile(lambda n: lines[n].startswith(b"    ") and b"--- " not in lines[n], above)))
            yield _Test(name, at, range(at - size, at))
        else:
            below = range(at + 1, min(following, at + _MAX_SECTION_LINES))
            size = len(list(takewhile(lambda n: not _ENDS.match(lines[n]), below)))
            yield _Test(name, at, below[:size])


def _key_lines(test: _Test, lines: list[bytes]) -> dict[int, float]:
    texts = {at: lines[at][:400] for at in test.lines if lines[at].strip(RULE)}
    places = [at for at, line in texts.items() if LOCATION.search(line) and not LIBRARY.search(line)]
    causes = [at for at, line in texts.items() if is_cause(line)]
    values = [at + _opens_a_value(line) for at, line in texts.items() if _COMPARES.match(line)]
    values = [at for at in values if at in texts and at not in causes[:1]][:_MAX_VALUES]
    if not (causes or values or places):
        return {}  # an item of some other list
    # The first line of the first cause, and of the last if one led to another.
    starts = [at for at in causes if at - 1 not in causes]
    causes = [at + lines[at].endswith(b":") for at in starts[:1] + starts[-1:]] or list(texts)[:1]
    statements = [at for at, line in texts.items() if _FAILED_STATEMENT.match(line)]
    innermost = [at for at in places[-1:] if not texts[at].lstrip().startswith(b"at ")]  # such stacks start with it
    return {
        **dict.fromkeys(statements[:1] + statements[-1:], _STATEMENT),
        **dict.fromkeys(places[:1] + innermost, _PLACE),
        **dict.fromkeys(values, _VALUE),
        **{at: _CAUSE for at in causes if at in texts and not (values and texts[at].endswith(test.name))},
    }
