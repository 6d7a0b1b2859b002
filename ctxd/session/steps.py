"""A finished call as a brief names it, and how much its failure matters."""

import json
import re
import shlex
from enum import IntEnum

from msgspec import Struct

from ctxd.events import ToolResult
from ctxd.session import actions, stops
from ctxd.session.masking import mask_command
from ctxd.session.outcomes import receipts_in
from ctxd.session.remembered import remembered
from ctxd.text import clip
from ctxd.tiers import calls

MAX_LABEL_BYTES = 200
_MAX_MASKED_BYTES = 1200
_MAX_SLIP_CHARS = 1000
_CUT_SHORT = " […]"  # ends what a cut has left of a long command
_SAME_START_CHARS = 100

_SLIP = re.compile(
    r"not found|no such (?:file|command|option)|is not a \S+ command|not recognized|did you mean|missing script"
    r"|(?:unknown|unrecognized|invalid|illegal|unexpected) (?:option|argument|command|choice|flag|subcommand)"
    r"|^usage:|syntax error near|unexpected EOF|can't open file|no rule to make target",
    re.IGNORECASE | re.MULTILINE,
)
_REAL_FAILURE = re.compile(r"Traceback|\bFAIL|AssertionError|panicked|:\d+:\d+")


class Severity(IntEnum):
    """A failure is never pushed out of the brief by a less severe one."""

    SLIP = 0  # a mistyped command, a search with no hits, an edit that did not match
    OTHER = 1
    CHECK = 2  # of tests or a build


class Step(Struct, frozen=True, omit_defaults=True):
    label: str
    exit_code: int | None = None
    failed: bool = False
    ref: str | None = None
    quote: str = ""  # from a failure that is not in the store, or the line that shows what was done
    severity: Severity = Severity.OTHER
    stop: str = ""  # why it did not run to its end
    later: "Step | None" = None  # a run that may or may not have cleared this failure


def label_of(result: ToolResult) -> str:
    if not (result.command or result.path):
        return clip(result.tool or "a tool", MAX_LABEL_BYTES)
    return as_label(result.command or " ".join(filter(None, (result.tool, result.path))))


def action_label(result: ToolResult) -> str:
    """Shows the lasting part of a long script, and the arguments of a tool."""
    if not result.command:
        arguments = json.dumps(result.input, ensure_ascii=False, default=str) if result.input else ""
        return as_label(f"{result.tool} {arguments}")
    label, lasting = label_of(result), actions.lasting_commands(result.command)
    return label if all(words[0] in label for words in lasting) else as_label("; ".join(map(shlex.join, lasting)))


def done_in_part(result: ToolResult) -> tuple[list[Step], bool]:
    """What a script that did not succeed is proved to have done, and whether it may have done more."""
    script, receipts = result.command or "", receipts_in(result)
    proved, is_unsure = [], False
    for words in actions.lasting_commands(script):
        if receipt := receipts.get(" ".join(words[:2])):
            proved.append(Step(as_label(shlex.join(words)), quote=receipt))
        else:
            last = actions.working_commands(script)[-1]
            is_unsure |= words[-len(last) :] != last  # a command after it may be what failed
    return proved, is_unsure


@remembered
def as_label(call: str) -> str:
    """The call on one line, as a brief gives it back. It is masked before a clip can part a secret from its name."""
    start, mark, _ = call.partition(f"{_CUT_SHORT}\n[ctxd: ")
    call = start + _CUT_SHORT if mark else call
    return clip(" ".join(mask_command(clip(call, _MAX_MASKED_BYTES)).split()), MAX_LABEL_BYTES)


def is_same_call(label: str, other: str) -> bool:
    """A cut may have left only the start of either."""
    return label == other or _is_start_of(label, other) or _is_start_of(other, label)


def _is_start_of(label: str, whole: str) -> bool:
    return label.endswith(_CUT_SHORT) and whole.startswith(label.removesuffix(_CUT_SHORT)[:_SAME_START_CHARS])


def severity_of(result: ToolResult) -> Severity:
    text = result.text
    if not result.command:
        return Severity.SLIP if result.path or calls.is_edit(result.tool, None) else Severity.OTHER
    if not actions.has_working_command(result.command):
        return Severity.SLIP
    is_short = len(text) <= _MAX_SLIP_CHARS and not stops.is_stub(text)
    mistyped = is_short and _SLIP.search(text) and not _REAL_FAILURE.search(text)
    if mistyped or not text.strip() or text.startswith(("usage:", "Usage:", "USAGE:")):
        return Severity.SLIP
    return severity_by_command(result.command)


def severity_by_command(command: str) -> Severity:
    return Severity.CHECK if actions.is_check(command) else Severity.OTHER


def is_only_a_commit(step: Step) -> bool:
    """`git log` can tell of these again, so they give way to pushes and deployments."""
    return "commit" in step.label and "push" not in step.label
