"""What an agent says in place of a call's ending: it was not allowed, it was stopped, or it still runs.

Most APIs have no flag for any of these. The rules go by common words, so that they serve unknown agents too.
"""

import re

from msgspec import Struct

from ctxd.events import ToolResult
from ctxd.session.remembered import remembered
from ctxd.text import without_escapes

REFUSED, NOT_RUN = "refused by the user", "not run"
TIMED_OUT, INTERRUPTED, STARTED = "timed out", "interrupted", "started in the background"
ENDED, PARTLY = "ended in the background", "failed, perhaps after a part had run"
WITHOUT_EFFECT = (REFUSED, NOT_RUN)

_END_CHARS = 600
_OWN_LINE = re.compile(r"^(?:\[ctxd: .*|\| .*|\[….+\]$|\[…\] )", re.MULTILINE)
_STUB = re.compile(r"\[ctxd: [^\n]{1,200} set aside")
_EXIT_CODE = re.compile(
    r"""(?:^\[?(?:(?:Process|Command|The command) (?:exited|finished|completed|failed) with(?: exit)? code"""
    r"""|Exit code):?|"(?:exit_?code|returncode)":|<(?:exit_code|returncode)>) ?(-?\d{1,5})\b""",
    re.IGNORECASE | re.MULTILINE,
)

# What may stand before an agent's own sentence: a tag, a key of JSON, a label.
_LEAD = (
    r"""(?:\[[^\n]{1,300}\] Result:|Wall time: .*\n|<\w+>|"\w+": ?"|[\w ]{0,30}(?:error|failed|reason)[\w ]{0,24}:"""
)
_LEAD += r"""|operation cancell?ed\]|[\s{\["]){0,8}"""
_CALL = r"(?:(?:the|this|your|exec|shell|bash|tool|async) ){0,3}"
_CALL += r"(?:command|call|use|tool|execution|operation|action|request|process|patch|script)(?: execution)?"
_WAS = r"(?: (?:was|is|has been|has|automatically)){0,2}"
_NO = r"(?:rejected|denied|declined|refused|blocked|not (?:approved|allowed|permitted))"
_ENDED_EARLY = r"(?:aborted|interrupted|cancell?ed|killed|terminated)"
_TIMED_OUT = (
    rf"{_CALL}{_WAS} (?:timed out|(?:terminated|cancell?ed|killed) [^\n]{{0,40}}time ?(?:out|limit))"
    rf"|timed out(?: after |:|\W*$)"
)
_INTERRUPTED = rf"{_CALL}{_WAS} {_ENDED_EARLY}|(?:the )?user {_ENDED_EARLY}|{_ENDED_EARLY} by (?:the )?user"
_OPENINGS = {
    REFUSED: rf"(?:the )?(?:user|human|operator){_WAS} (?:{_NO}|chose not|(?:does|did)(?:n't| not) (?:want|a[lp]))"
    rf"|(?:(?:{_CALL}|permission){_WAS} )?{_NO} by (?:the )?(?:user|human|operator)|[^\n]{{0,80}}\(\W*rejected by user"
    r'|denied","(?:feedback":|message":"the user )',
    NOT_RUN: rf"{_CALL}(?: for [^\n]{{1,80}}?)?{_WAS} "
    rf"(?:{_NO}|skipped|not (?:run|executed)|(?:requires|needs) approval)"
    rf"|permission (?:to|for) [^\n]{{1,400}} denied|{_NO}(?: by |: |\W*$)|the user has specified a rule|approval "
    r"|\w+ requested permissions? |(?:hook )?PreToolUse\b|skipp(?:ed|ing tool) due to |sibling tool call"
    r"|cancell?ed: parallel|[^\n]{0,80}cancell?ed by user before it could start|not started: "
    r"|(?:access|permission) denied by ",
    TIMED_OUT: rf"{_TIMED_OUT}|timeout(?:error|expired)?\b(?::|\W*$)|command '[^\n]{{1,400}}' timed out",
    INTERRUPTED: rf"{_INTERRUPTED}|{_ENDED_EARLY}\W*$",
}
_OPENING = re.compile(_LEAD + f"(?:{'|'.join(f'({each})' for each in _OPENINGS.values())})", re.IGNORECASE)
# After what the command had printed by then.
_CLOSING = re.compile(rf"^(?:<\w+>|[\[(]|error: )?(?:({_TIMED_OUT})|{_INTERRUPTED})", re.IGNORECASE | re.MULTILINE)
_RUNS_ON = re.compile(
    rf"^{_LEAD}(?:{_CALL}{_WAS} (?:still running|running (?:in (?:the )?background|with \w+ ID)|has no new output"
    r"|[^\n]{0,80}(?:moved to (?:the )?background|backgrounded)|started in (?:the )?background)"
    r"|(?:async|background) \w+ (?:launched|started)|(?:started|running) in (?:the )?background|monitor started"
    r"""|<task id="[^"]+" state="running")""",
    re.IGNORECASE | re.MULTILINE,
)
_WORDS_OF_RUNNING = ("background", "running", "no new output", "monitor", "async")
_WORDS_OF_STOPPING = ("time", "abort", "interrupt", "cancel", "kill", "terminat")
_JOB_ID = re.compile(r"""(?:(?:\b|_|agent)(?:p?id)\b|\(task)[\s:="]{1,4}([\w/-]{1,64})""", re.IGNORECASE)
_PIDS = re.compile(r"^Background PIDs: (\d{1,10}(?:, \d{1,10}){0,7})", re.MULTILINE)


class Stop(Struct, frozen=True):
    how: str
    job: str = ""  # the id of what was started


def is_stub(text: str) -> bool:
    return bool(_STUB.match(text))


def is_stub_of(text: str, ref: str | None) -> bool:
    return bool(ref and is_stub(text) and ref in text[:_END_CHARS])


def is_empty_stub(text: str) -> bool:
    return is_stub(text) and not without_marks(text)


def without_marks(text: str) -> str:
    """What is left of an output in its stub or its summary, without what ctxd or a delegate wrote there."""
    if not text.startswith("[ctxd: "):
        return text
    return _OWN_LINE.sub("", text).strip()


@remembered
def stated_exit_code(text: str) -> int | None:
    for end in (text[:_END_CHARS], without_escapes(text[-_END_CHARS:])):
        if "code" in end.lower() and (found := _EXIT_CODE.search(end)):
            return int(found[1])
    return None


def framed_exit_code(text: str) -> int | None:
    """The exit code in a line that an agent put before or after the output. Data may hold anyone's exit codes."""
    frame = "\n".join([*text[:_END_CHARS].split("\n")[:3], *text[-_END_CHARS:].rstrip().split("\n")[-2:]])
    found = _EXIT_CODE.search(frame) if "ode" in frame else None
    return int(found[1]) if found and found[0][0] != '"' else None


def background_pids(text: str) -> str:
    found = _PIDS.search(tail) if "PIDs" in (tail := text[-_END_CHARS:]) else None
    return found[1] if found else ""


def stop_of(result: ToolResult) -> Stop | None:
    """Why the call did not run to its end. None if it did."""
    text = without_marks(result.text)
    if (
        result.tool
        and "spawn" in result.tool
        and not result.has_failed
        and (job := _JOB_ID.search(text, 0, _END_CHARS))
    ):
        return Stop(STARTED, job[1])
    return _stop(text, bool(result.command), result.exit_code)


def is_brief(text: str) -> bool:
    """Short enough to be nothing but an agent's notice."""
    return len(text) <= _END_CHARS and text.count("\n") < 2


@remembered
def _stop(text: str, is_command: bool, exit_code: int | None) -> Stop | None:
    head, tail = text[:_END_CHARS], text[-_END_CHARS:] if is_command else ""
    header, _, output = head.partition("\nOutput:")
    if not exit_code and _mentions(header, _WORDS_OF_RUNNING) and (found := _RUNS_ON.search(header)):
        job = _JOB_ID.search(head, found.start())
        return Stop(STARTED, job[1] if job else "")
    if exit_code == 0:
        return None
    stated = _EXIT_CODE.match(head)
    if found := _OPENING.match(head[stated.end() :] if stated else head):
        how = list(_OPENINGS)[(found.lastindex or 1) - 1]
        if how in (TIMED_OUT, INTERRUPTED) or not (stated or exit_code):  # what has an exit code was run
            return Stop(how)
    # Where a header gives the exit code, the notice opens the output proper.
    lines = "\n".join([*tail.rstrip().split("\n")[-3:], output.lstrip().partition("\n")[0]])
    if _mentions(lines, _WORDS_OF_STOPPING) and (found := _CLOSING.search(lines)):
        return Stop(TIMED_OUT if found[1] else INTERRUPTED)
    return None


def _mentions(text: str, words: tuple[str, ...]) -> bool:
    """Many times quicker than the pattern that it spares."""
    return any(map(text.lower().__contains__, words))
