"""The findings of a linter or a compiler: counts by rule and by file, one of each rule in full, then the others."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ctxd.tiers.summaries.kinds import logs
from ctxd.tiers.summaries.matches import CLEAR_MATCH, Terms
from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.overview import items_line
from ctxd.tiers.summaries.selection import Selection

SEVERITY = re.compile(rb"[:)] (?:- )?(?:fatal )?(?:error|warning|note|[A-Z]{1,8}\d{1,5})\b")

_MIN_FINDINGS = 12
_MAX_LINES_EACH = 25
_COVERED = 0.6  # with fewer of its lines in findings, the output is a log that has some
_MAX_LINES = 200_000
_EXAMPLE_LINES = 8
_RULES_SHARE, _PLACES_SHARE = 0.2, 0.4
_QUOTED_SHARE = 0.5  # findings whose own lines need more of the room may not all be quoted
_EXAMPLE, _ERROR, _WARNING = 1.0, 0.62, 0.5
_ASKED, _ASKED_AGAIN, _MAX_ASKED_RULES = 1.1, 0.95, 3
_LINE_NUMBER = re.compile(rb"(?:[:(]\[?| line |^ +)(\d+)")
_PATH = rb"((?:[A-Z]:)?[\w./\\@+~\[\]-]{1,300}\.\w{1,8})"
_PLACE = re.compile(rb"\.[A-Za-z]\w{0,7}(?::\[?| ?\(| line )\d")
_INLINE = re.compile(
    rb"\s{0,4}(?:\[\w+\] )?" + _PATH + rb"(?::\d+(?::\d+)?:| ?\(\d+,\d+\):|:\d+:\d+ -|:\[\d+,\d+\]) +(\S.*)"
)
_POINTER = re.compile(rb"\s*(?:-->|\xe2\x94\x8c\xe2\x94\x80) " + _PATH + rb":\d+:\d+")
_UNDER_FILE = re.compile(rb"\s+\d+:\d+ +((?:error|warning)\b.*)")
_BLOCK = re.compile(rb"In (\S+) line \d+:")
_RULE = re.compile(
    rb"\b((?:[A-Z]{1,8}\d{3,5})|^[A-Z]\d{1,4})\b|\[(?:-W)?([\w/.=+-]{3,60})\]$|\(([\w/-]{3,60})\)$|  ([\w@/-]{3,80})$"
)
_VARYING = re.compile(rb"'[^']*'|\"[^\"]*\"|`[^`]*`|\xe2\x80\x98.*?\xe2\x80\x99|\d+")


class _Finding(NamedTuple):
    lines: tuple[int, ...]  # those that say what and where; the first is the message
    path: bytes
    message: bytes


def choose(output: Output) -> Selection | None:
    if len(output.lines) > _MAX_LINES or output.is_partial or output.purpose == "search":
        return None
    least = max(_MIN_FINDINGS, _COVERED * len(output.lines) // _MAX_LINES_EACH)
    if output.has_steps:
        return None  # a job of many steps is a log, whatever one of them found
    if len(_PLACE.findall(output.text)) < least and not output.share(_UNDER_FILE.match):
        return None
    findings = list(_findings(output.plain_lines))
    starts = [*(finding.lines[0] for finding in findings), len(output.lines)]
    covered = sum(min(_MAX_LINES_EACH, following - start) for start, following in pairwise(starts))
    if len(findings) < _MIN_FINDINGS or covered < _COVERED * len(output.lines):
        return None
    rules = [_rule_of(finding.message) for finding in findings]
    if 2 * sum(is_named for _, is_named in rules) < len(rules):
        return None  # a test's own messages, or the frames of a stack
    selection = logs.choose(output)
    selection.is_log, selection.is_ranked = False, True
    selection.worth = {
        at: min(worth, _ERROR + 0.2) if at not in selection.explains else 0.7 * worth
        for at, worth in selection.worth.items()
    }
    by_rule = Counter(rule for rule, _ in rules)
    listed = [f"{rule.decode(errors='ignore')} ×{times}" for rule, times in by_rule.most_common()]
    selection.list_first(f"{len(findings)} findings, by rule", listed, _RULES_SHARE)
    selection.count_files("by file", Counter(finding.path for finding in findings))
    names, terms = [rule for rule, _ in rules], Terms(output.focus, is_log=True)
    asked_files = terms.files_named({finding.path: None for finding in findings})
    _choose_findings(findings, names, selection)
    _choose_asked(findings, names, terms, asked_files, selection)
    _list_places(findings, names, asked_files, selection)
    return selection


def _choose_findings(findings: list[_Finding], rules: list[bytes], selection: Selection) -> None:
    starts = [min(finding.lines[:2]) for finding in findings]
    headings = selection.needs

    def needs(at: int) -> Sequence[int]:
        """A line of a quotation or a hint brings its finding."""
        place = bisect_right(starts, at) - 1
        is_inside = place >= 0 and (at in findings[place].lines[:2] or _is_detail(selection.lines[at]))
        return findings[place].lines if is_inside else headings(at)

    selection.needs = needs
    seen: Counter[bytes] = Counter()
    ends = [*starts[1:], len(selection.lines)]
    for finding, rule, end in zip(findings, rules, ends, strict=True):
        at = finding.lines[0]
        is_warning = b"warning" in finding.message[:20].lower()
        if not seen[rule]:
            worth = _EXAMPLE - 0.15 * is_warning
            selection.want(at, worth)
            for below in range(at + 1, min(at + _EXAMPLE_LINES, end)):
                selection.want(below, 0.7 * worth * 0.95 ** len(seen), at)
        selection.want(at, (_WARNING if is_warning else _ERROR) - 0.1 * min(1, seen[rule] / 200))
        seen[rule] += 1


def _is_detail(line: bytes) -> bool:
    return line[:1].isspace() or b" |" in line[:12] or line.startswith(b"help")


def _choose_asked(
    findings: list[_Finding], rules: list[bytes], terms: Terms, asked_files: list[bytes], selection: Selection
) -> None:
    """The findings of a file or a rule that the request names."""
    messages = {rule: finding.message for finding, rule in zip(findings, rules, strict=True)}
    matches = terms.best_lines([rule + b" " + message for rule, message in messages.items()])
    asked = {list(messages)[at] for worth, at in matches[:_MAX_ASKED_RULES] if worth >= CLEAR_MATCH}
    seen: Counter[bytes] = Counter()
    for finding, rule in zip(findings, rules, strict=True):
        if finding.path in asked_files or rule in asked:
            is_new = not seen[finding.message]
            seen.update([finding.message, rule])
            selection.want(finding.lines[0], (_ASKED if is_new else _ASKED_AGAIN) - 0.1 * min(1, seen[rule] / 50))


def _list_places(findings: list[_Finding], rules: list[bytes], asked_files: list[bytes], selection: Selection) -> None:
    """A finding that is not quoted still has its line listed: in the files asked for, and in all if there is room."""
    places: dict[bytes, dict[bytes, list[bytes]]] = {}
    for finding, rule in zip(findings, rules, strict=True):
        if number := _LINE_NUMBER.search(selection.lines[finding.lines[:2][-1]]):
            places.setdefault(finding.path, {}).setdefault(rule, []).append(number[1])

    def listing(path: bytes) -> tuple[str, list[str]]:
        items = (b" ".join([rule, b"on", *dict.fromkeys(lines)]) for rule, lines in places.get(path, {}).items())
        return f"lines of {path.decode(errors='ignore')}", [item.decode(errors="ignore") for item in items]

    def other_files(room: int) -> str:
        if sum(len(selection.lines[at]) for each in findings for at in set(each.lines[:2])) <= _QUOTED_SHARE * room:
            return ""
        text = "".join(items_line(*listing(path), 2 * room) for path in places if path not in asked_files)
        return text if len(text.encode()) <= _PLACES_SHARE * room else ""

    for path in asked_files:
        selection.list_first(*listing(path), _RULES_SHARE)
    selection.overview.append(other_files)


def _findings(lines: list[bytes]) -> Iterator[_Finding]:
    heading = 0
    for at, line in enumerate(lines):
        line = line[:1000].rstrip()
        if b":" not in line:
            heading = at if line[:1].strip() else heading
        elif found := _INLINE.match(line):
            if not found[2].startswith((b"note:", b"in ", b"required ")):
                yield _Finding((at,), found[1], found[2])
        elif (found := _POINTER.match(line)) and at and not lines[at - 1].startswith((b"note", b"help", b" ")):
            yield _Finding((at - 1, at), found[1], lines[at - 1][:1000].rstrip())
        elif found := _UNDER_FILE.match(line):
            yield _Finding((at, at, heading), lines[heading].strip(), found[1])
        elif found := _BLOCK.match(line):
            below = next(
                (n for n in range(at + 1, min(at + 5, len(lines))) if b"^" in lines[n] and b" SC" in lines[n]), at
            )
            yield _Finding((below, at), found[1], lines[below][:1000])
        elif line[:1].strip():
            heading = at


def _rule_of(message: bytes) -> tuple[bytes, bool]:
    """The rule's name, or else the message without its names; and whether it reads like a tool's finding."""
    if rule := _RULE.search(message):
        return rule[rule.lastindex or 0], True
    return _VARYING.sub("…".encode(), message)[:60], message.lower().startswith((b"error", b"warning", b"fatal"))
