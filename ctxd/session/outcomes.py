"""How a call ended, in a few words that claim no more than its result shows."""

import re
from collections.abc import Iterator
from itertools import filterfalse, islice

from msgspec.structs import replace

from ctxd.events import ToolResult
from ctxd.session import actions, changed_files, stops
from ctxd.session.masking import mask_command, mask_keys
from ctxd.session.remembered import remembered
from ctxd.session.stops import Stop
from ctxd.session.verdicts import is_bad, verdict_of
from ctxd.text import clip, plain
from ctxd.tiers import calls
from ctxd.tiers.summaries.vocabulary import FAILURE_WORDS

MAX_OUTCOME_BYTES = 120
_END_CHARS = 1000
_LAST_LINES = 6  # in which an action may say that it failed

# What agents put around an output, and advice that follows an error.
_FRAME = re.compile(
    r"\W*$|hint:|(?:Exit code|Wall time|Chunk ID|Original token count"
    r"|Process Group PGID|Background PIDs|Signal)\b"
    r"|Output:$|(?:Process|Command) exited with|\[(?:The command|Command|Current working|Python interp)"
    r"|</?\w+>$|Shell cwd was"
    r"|\((?:no output|empty|Bash completed with no output)\)|Command executed\.$|\[.*\] Result:$|remote:$",
    re.IGNORECASE,
)
_RECEIPTS = {
    "git commit": re.compile(r"^\[[^\n]{1,200} [0-9a-f]{7,}\] .*", re.MULTILINE),
    "git push": re.compile(r"^[ +*]*(?:[0-9a-f]{7,40}\.{2,3}[0-9a-f]{7,40}|\[new \w+\]) +\S+ -> (?!origin/).*", re.M),
    "gh": re.compile(r"^https?://\S+$", re.MULTILINE),
}
_FAILURE_WORD = f"(?:{'|'.join(FAILURE_WORDS)})"
_OPENS_WITH_FAILURE = re.compile(rf"\W*{_FAILURE_WORD}\b(?!\W+(?:0|none|null|false)\b)", re.IGNORECASE)
_COUNTS_FAILURES = re.compile(rf"\b[1-9]\d* {_FAILURE_WORD}\b|\b{_FAILURE_WORD} [1-9]\d*$", re.IGNORECASE)
_ACTION_FAILED = re.compile(
    r"(?:[\w.@/-]+: ){0,3}\W{0,4}(?:(?:error|fatal)\b(?!\W+(?:0|none|null|false)\b)|denied|unauthori[sz]ed|forbidden"
    r"|(?:remote )?rejected\]|conflict \(|cannot |could not |unable to |failed to |(?:permission|access) denied"
    r"|(?:command )?not found|no such file|connection (?:refused|timed out))"
    r"|\W*(?:\w+ ){1,3}(?:failed|aborted)(?:[.:!]|$| with| to )|npm (?:ERR!|error)|curl: \(\d|\S*(?:Error|Exception): "
    r"|(?:nothing|no changes) (?:added )?to commit|HTTP\S* [45]\d\d|.*\(HTTP [45]\d\d\)|.*\.{5}Failed$",
    re.IGNORECASE,
)
_FAILED_IN_JSON = re.compile(
    r'"(?:is_?error": ?true|(?:ok|success)": ?false|errors?": ?(?:"[^"]|\{\s*"|\[\s*[{"])'
    r'|status": ?"?(?:error|fail|[45]\d\d\b))',
    re.IGNORECASE,
)
_PID = re.compile(
    r"(?:^|\bpid\b\W{1,3}|^Output: |^\[\d+\] |^started )(\d{2,7})\b(?![.:/-])", re.IGNORECASE | re.MULTILINE
)
_HIDES_EXIT_CODE = re.compile(r"[|;\n]")


def outcome_of(result: ToolResult) -> str:
    """How the call ended, on one line. Empty when nothing is known."""
    if stop := stop_of(result):
        return f"{stop.how}, id {stop.job}" if stop.job else stop.how
    result = with_stated_ending(result)
    ending = f"exit {result.exit_code}" if result.exit_code else "failed" if result.failed else ""
    return clip(": ".join(filter(None, (ending, said_by(result)))), MAX_OUTCOME_BYTES)


def stop_of(result: ToolResult) -> Stop | None:
    if (result.has_failed or stops.is_brief(result.text) or not _may_quote(result)) and (stop := stops.stop_of(result)):
        return stop
    job = detached(result)
    return job if job and not actions.has_working_command(result.command or "") else None


def detached(result: ToolResult) -> Stop | None:
    """What a command that has ended left running."""
    if not (command := result.command):
        return None
    if (pids := stops.background_pids(result.text)) or (not result.has_failed and actions.leaves_a_job(command)):
        echoed = _PID.search(result.text[:_END_CHARS]) if "$!" in command else None
        return Stop(stops.STARTED, pids or (echoed[1] if echoed else ""))
    return None


def with_stated_ending(result: ToolResult) -> ToolResult:
    """Most APIs have no flag for a failed call, and a pipe hides an exit code. Then the output may tell."""
    command = result.command
    if result.exit_code:
        return result
    text = stops.without_marks(result.text)
    if not (result.failed or _reports_on_itself(result)):
        framed = stops.framed_exit_code(text) if command and result.exit_code is None else None
        return replace(result, exit_code=framed) if framed and not _may_quote(result) else result
    if command and result.exit_code is None and (stated := stops.stated_exit_code(text)) is not None:
        result = replace(result, exit_code=stated)
    if result.has_failed or (result.exit_code == 0 and not _may_fail_with_0(command or "")):
        return result
    return replace(result, exit_code=None, failed=True) if _failure_in(text, result) else result


def said_by(result: ToolResult) -> str:
    """The line of its output that best tells how it went."""
    command, text = result.command, stops.without_marks(result.text)
    is_lasting, is_check = actions.is_lasting(result), bool(command and actions.is_check(command))
    if not (result.has_failed or is_lasting or (command and actions.has_working_command(command))):
        return ""
    line = verdict_of(text) if is_check else ""
    if result.has_failed:
        line = _failure_in(text, result) or ("" if command else verdict_of(text))
        line = line or next(_last_lines(text) if command else reversed([*_last_lines(text[:200])]), "")
    elif is_lasting and (receipts := receipts_in(result)):
        line = "; ".join(receipts.values())
    elif not line and (lines := [*islice(_last_lines(text), 2)]):
        is_json = text.lstrip()[:1] in ("{", "[") and text[-_END_CHARS:].rstrip()[-1:] in ("}", "]")
        if is_json or not command:
            line = text[:_END_CHARS] if is_lasting else ""
        elif is_lasting or (len(lines) == 1 and len(text) <= _END_CHARS and not stops.is_stub(result.text)):
            line = lines[0]
    mask = mask_keys if is_check else mask_command  # which would take `PASS: name` for a password
    return _one_line(mask(line)) if line else ""


def receipts_in(result: ToolResult) -> dict[str, str]:
    """The lines that prove a commit, a push or a new pull request, by the command that printed each."""
    return _receipts(stops.without_marks(result.text), result.command or "")


def _receipts(text: str, command: str) -> dict[str, str]:
    ends = text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"
    run = {name for words in actions.lasting_commands(command) for name in (words[0], " ".join(words[:2]))}
    found = {name: receipt.search(ends) for name, receipt in _RECEIPTS.items() if name in run}
    return {name: _one_line(mask_keys(line[0])) for name, line in found.items() if line}


def _one_line(text: str) -> str:
    return clip(" ".join(plain(text).split()), MAX_OUTCOME_BYTES)


def _may_quote(result: ToolResult) -> bool:
    """Whether its output may be anyone's words, such as a file's."""
    if result.command:
        return not (actions.has_working_command(result.command) or changed_files.named_by(result))
    is_read = result.path and not calls.is_edit_tool(result.tool or "")
    return bool(is_read) or not calls.SEARCHES.isdisjoint(calls.words_of(result.tool or ""))


def _reports_on_itself(result: ToolResult) -> bool:
    if result.command:
        return actions.does_work(result.command)
    return actions.is_lasting(result) or calls.is_edit_tool(result.tool or "")


def _may_fail_with_0(command: str) -> bool:
    return "curl" in command or bool(_HIDES_EXIT_CODE.search(command))


def _last_lines(text: str) -> Iterator[str]:
    """The last comes first."""
    ending = text[-_END_CHARS:].replace("\r", "\n").split("\n")
    lines = (plain(line).strip().removeprefix("Output: ") for line in reversed(ending))
    return islice(filterfalse(_FRAME.match, lines), _LAST_LINES)


def _failure_in(text: str, result: ToolResult) -> str:
    """The line which says that the call failed, if one does."""
    command, is_lasting = result.command, actions.is_lasting(result)
    if is_lasting and text.lstrip()[:1] in ("{", "[") and _FAILED_IN_JSON.search(text[:200] + text[200:][-40:]):
        return text[:_END_CHARS]
    if not command:
        first = text[:200].lstrip().removeprefix("<tool_use_error>").partition("\n")[0]
        return first if _OPENS_WITH_FAILURE.match(first) or _ACTION_FAILED.match(first) else ""
    return _failure_of_command(text, command, result.has_failed)


@remembered
def _failure_of_command(text: str, command: str, has_failed: bool) -> str:
    is_check, is_lasting = actions.is_check(command), actions.has_lasting_command(command)
    if is_check and (verdict := verdict_of(text)) and (is_bad(verdict) or not is_lasting):
        return verdict if is_bad(verdict) else ""
    lines = _last_lines(text)
    if is_lasting and "git commit" in _receipts(text, command):  # then a `git status` after it said this
        lines = (line for line in lines if " to commit" not in line)
    for line in lines if is_lasting or has_failed else islice(lines, 1):
        if is_lasting and any(receipt.match(line) for receipt in _RECEIPTS.values()):
            break
        if (
            _OPENS_WITH_FAILURE.match(line)
            or _ACTION_FAILED.match(line)
            or (is_check and _COUNTS_FAILURES.search(line))
        ):
            return line
    return ""
