"""The few lines of a text that are worth keeping when the rest is set aside."""

import re

from ctxd.cuts.definitions import definitions, within
from ctxd.events import ToolResult
from ctxd.refs import to_bytes
from ctxd.session import actions, guides, stops
from ctxd.session.brief_thread import GAP
from ctxd.session.verdicts import is_bad, is_read_whole, verdict_of
from ctxd.text import clip, plain
from ctxd.tiers import shell, summaries
from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries.vocabulary import ANY_FAILURE

_LEAST_BYTES, _SHARE, _MOST_BYTES = 100, 0.15, 4000
_LINE_BYTES = 160
_CAUSE_BYTES = 400
_END_CHARS = 2000  # how far from its ends a text's first and last lines are looked for
_VERDICT_CHARS = 32_000  # how far back a check's verdict is looked for
_SUMS_UP = re.compile(r"pass|fail|error|problem|PASS|FAIL|SUCCESS|Pass|Fail|Success|OK|ok\s")
_FAILED_TEST, _WORD = re.compile(r"\W*FAIL"), re.compile(r"[^\W\d]{2}")
_GAP = f"{GAP} "
_ONE_RANGE = re.compile(r"(?:cat|bat|nl|head)(?> -\w++(?: \d++)?)*+|sed -n (\d{1,9}),(?:\d++|\$)p")
_SEVERAL_FILES = re.compile(r"[*?]|\{[^{}]*,|\$\(|`")
_HUNKS = re.compile(r"\n@@ .*+(?>\n[-+ @\\].*+)*+")
_MAX_HITS = 2000
_HIT = re.compile(r"^([^\s:]*[./][^\s:]*):(\d+):", re.MULTILINE)


def room_for(size: int) -> int:
    """The most that the gist of a text of this size may take."""
    return int(min(_LEAST_BYTES + size * _SHARE, _MOST_BYTES))


def of_source(text: str, source: str, max_bytes: int | None = None, *, first_line: int | None = 1) -> str:
    return plain(definitions(text, source, room_for(len(text)) if max_bytes is None else max_bytes, first_line))


def first_line_of(read: ToolResult) -> int | None:
    """The line of its file at which a read starts. None where it may join several files or ranges."""
    if not read.command:
        return guides.first_line(read)
    printing = [each for each in shell.commands(read.command) if each.words[0] != "cd"]
    if len(printing) != 1 or _SEVERAL_FILES.search(printing[0].words[-1]):
        return None
    found = _ONE_RANGE.fullmatch(" ".join(shell.plain(printing[0].words)[:-1]))
    return int(found[1] or 1) if found else None


def of_failure(text: str, focus: Focus, max_bytes: int = _CAUSE_BYTES) -> str:
    return summaries.excerpt(text, max_bytes, focus)


def of_diff(text: str) -> str:
    """Its files, each with how many lines came and went. Empty if the text holds no diff of git's."""
    lines = []
    for part in f"\n{text}".split("\ndiff --git ", _MAX_HITS)[1:]:
        names, hunks = part.partition("\n")[0], "".join(_HUNKS.findall(part)[:1])
        added, removed = hunks.count("\n+"), hunks.count("\n-")
        lines.append(clip(plain(names.rpartition(" b/")[2]), _LINE_BYTES) + f": +{added} -{removed}")
    return within(lines, room_for(len(text)))


def of_hits(text: str) -> str:
    """The files of a search, each with its line numbers. Empty if the text is no list of hits."""
    hits = [match.groups() for match, _ in zip(_HIT.finditer(text), range(_MAX_HITS), strict=False)]
    if 2 * len(hits) < min(text.count("\n"), _MAX_HITS):
        return ""
    numbers: dict[str, list[str]] = {}
    for path, number in hits:
        numbers.setdefault(path, []).append(number)
    lines = [plain(f"{path}: {' '.join(found[:8])}{' …' * (len(found) > 8)}") for path, found in numbers.items()]
    return within(lines, 2 * room_for(len(text)))


def opening(text: str, max_bytes: int) -> str:
    """The text's start, cut at a line's end where there is one."""
    start = plain(text[:max_bytes]).encode()[:max_bytes].decode(errors="ignore")
    whole_lines = start.rpartition("\n")[0]
    return f"{whole_lines if len(whole_lines) > len(start) // 2 else start} […]"


def ends_badly(text: str) -> bool:
    return bool(ANY_FAILURE.search(to_bytes(ending(text))))


def ending(text: str, verdict: str = "") -> str:
    """A command's last line, which mostly says how it went. Empty if that is the `verdict`."""
    last = plain(_without_marks(text)[-_END_CHARS:]).strip().rpartition("\n")[2].strip()
    is_told = verdict and verdict.removeprefix(_GAP) in " ".join(last.split())
    return _GAP + clip(last, _LINE_BYTES) if last and not is_told else ""


def verdict(result: ToolResult) -> str:
    """How tests, a build or a linter ended, on one line. Empty for any other output."""
    command, text = result.command, result.text
    if not (command and actions.is_check(command)):  # a script or a tool of any name may run tests
        is_run = actions.has_working_command(command) if command else not result.path
        return _GAP + found if is_run and (found := verdict_of(text)) else ""
    text = _without_marks(text)
    found = verdict_of(text) or _earlier_verdict(text) or _nearest_to_a_verdict(text)
    code = None if is_bad(found) else result.exit_code or stops.stated_exit_code(text)
    return _GAP + (f"exit {code}: " if code else "") + found if found else ""


def verdict_in_stub(result: ToolResult) -> str:
    """A stub has it straight after its mark. An older one may have it anywhere in its gist."""
    second = result.text.partition("\n")[2].partition("\n")[0]
    is_verdict = second.startswith(_GAP) and len(second) <= 2 * _LINE_BYTES
    return second if is_verdict else verdict(result)


def _without_marks(text: str) -> str:
    at = max(0, text.find("[ctxd: ", 0, _LINE_BYTES))  # an agent may put a line or two before a summary
    return text[:at] + stops.without_marks(text[at:])


def _earlier_verdict(text: str) -> str:
    """A verdict that is far from the end, as before a table of coverage or a later command's output."""
    if is_read_whole(text):
        return ""
    lines = text[-_VERDICT_CHARS:].split("\n")[len(text) > _VERDICT_CHARS :]
    return verdict_of("\n".join(filter(_SUMS_UP.search, lines)))


def _nearest_to_a_verdict(text: str) -> str:
    """The most telling last line of a runner that ctxd does not know, or of an output that was cut short."""
    lines = text[-_END_CHARS:].split("\n")[::-1]
    failed = (line for line in lines if "FAIL" in line and _FAILED_TEST.match(plain(line)))
    line = next(failed, "") or next((line for line in lines if _WORD.search(plain(line))), "")
    return clip(" ".join(plain(line).split()), _LINE_BYTES)
