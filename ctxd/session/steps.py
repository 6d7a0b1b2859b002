"""What a finished call means for the work: whether it must not be repeated, and how much its failure matters."""

import json
import re
from enum import IntEnum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from ctxd.events import ToolResult
from ctxd.session.masking import mask_command, mask_keys
from ctxd.text import clip, without_escapes
from ctxd.tiers import calls, shell
from ctxd.tiers.purposes import purpose_of
from ctxd.tiers.summaries.vocabulary import FAILURE_WORDS

MAX_LABEL_BYTES = 200
_MAX_MASKED_BYTES = 1200
_MAX_RECEIPT_BYTES = 120
_MAX_SLIP_CHARS = 1000
_MAX_LEADING_WORDS = 4
_ENDING_CHARS = 600  # at each end of an output, in which it may say how its command ended

# A command *lasts* if it must not be run twice. This is matched against its first words, without its options.
_LASTING = re.compile(
    r"git (?:commit|push|merge|rebase|cherry-pick|revert|am|tag \S+)(?: |$)"
    r"|(?:gh|glab) \S+ (?:create|merge|comment|close|delete|upload|review|run)(?: |$)"
    r"|(?:kubectl|terraform|tofu|pulumi|helm) (?:\S+ )?(?:apply|destroy|delete|install|upgrade|up|rollout restart)\b"
    r"|alembic (?:up|down)grade|aws s3 (?:cp|sync|rm|mv)|(?:send)?mail "
    r"|(?:\S+ ){0,3}(?:\S*[/:])?(?:deploy|publish|release|migrate|push|upload)"
    r"(?:[-_:][\w-]+)?(?:\.(?:sh|py|js))?(?: |$)"
)
_INSPECTORS = ("wc", "diff", "stat", "which", "man")
# The word of a lasting command is here only the name of a file or a resource.
_ONLY_MENTIONS = re.compile(
    r"(?:echo|printf|cd|mkdir|chmod|cp|mv|rm|touch|test|pytest|ruff|mypy|shellcheck) "
    r"|git (?!commit|push|merge|rebase|cherry-pick|revert|am|tag)|\S+ (?:\S+ )?(?:get|describe|list|view|logs|test)\b"
)
_REHEARSAL = re.compile(r"--(?:dry-?run|help|list|abort)\b|-[hl]$")
_WRITING_REQUEST = re.compile(
    r"(?:-X|--request|--method)[ =]?(?:POST|PUT|PATCH|DELETE)\b|^curl .* (?:-d|--data|--json)"
)
_LASTING_VERBS = frozenset(
    {"send", "post", "create", "merge", "push", "commit", "deploy", "publish", "delete", "cancel", "book", "pay"}
    | {"refund", "transfer", "submit"}
)
_HARMLESS_WORDS = frozenset({"get", "list", "search", "read", "find", "task", "todo"})
_RECEIPT = re.compile(r"^(?:\[.+ [0-9a-f]{7,}\] .*|https?://\S+|.*[0-9a-f]{7}\.\.[0-9a-f]{7}.* -> .*)$", re.MULTILINE)

_SLIP = re.compile(
    r"not found|no such (?:file|command|option)|is not a \S+ command|not recognized|did you mean|missing script"
    r"|(?:unknown|unrecognized|invalid|illegal|unexpected) (?:option|argument|command|choice|flag|subcommand)"
    r"|^usage:|syntax error near|unexpected EOF|can't open file|no rule to make target",
    re.IGNORECASE | re.MULTILINE,
)
_REAL_FAILURE = re.compile(r"Traceback|\bFAIL|AssertionError|panicked|:\d+:\d+")
_CHECK = re.compile(r"test|spec|check|lint|build|compile|\b(?:make|tsc|mypy|ruff|tox|cargo|mvn|gradlew?|clippy|vet)\b")

_STATED_EXIT_CODE = re.compile(
    r"""(?:^(?:(?:Process|Command) exited with|Exit) code:?|"(?:exit_?code|returncode)":) ?(-?\d{1,5})\b""",
    re.IGNORECASE | re.MULTILINE,
)
_FAILURE_WORD = f"(?:{'|'.join(FAILURE_WORDS)})"
_OPENS_WITH_FAILURE = re.compile(rf"^\W*{_FAILURE_WORD}\b", re.IGNORECASE)
_COUNTS_FAILURES = re.compile(rf"\b[1-9]\d* {_FAILURE_WORD}\b|\b{_FAILURE_WORD} [1-9]\d*$", re.IGNORECASE)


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


def with_stated_ending(result: ToolResult) -> ToolResult:
    """Most APIs have no flag for a failed command. Then its output may give the exit code, or end in a failure."""
    command, text = result.command, result.text
    if not command or result.exit_code is not None:
        return result
    is_check = severity_by_command(command) == Severity.CHECK
    if not (result.failed or is_check or _does_work(command)):
        return result
    ending = without_escapes(text[-_ENDING_CHARS:])
    if stated := _STATED_EXIT_CODE.search(text, 0, _ENDING_CHARS) or _STATED_EXIT_CODE.search(ending):
        return replace(result, exit_code=int(stated[1]))
    lines = [line for line in ending.splitlines() if line.strip() and not line.startswith("hint:")]
    last = lines[-1].strip() if lines and not _only_looks(command) else ""
    has_said_so = _OPENS_WITH_FAILURE.match(last) or (is_check and _COUNTS_FAILURES.search(last))
    return replace(result, failed=True) if has_said_so else result


def label_of(result: ToolResult) -> str:
    if not (result.command or result.path):
        return clip(result.tool or "a tool", MAX_LABEL_BYTES)
    return _label(result.command or " ".join(filter(None, (result.tool, result.path))))


def _label(call: str) -> str:
    """On one line, as a brief gives it back. It is masked before a clip can part a secret from its name."""
    return clip(" ".join(mask_command(clip(call, _MAX_MASKED_BYTES)).split()), MAX_LABEL_BYTES)


def severity_of(result: ToolResult) -> Severity:
    text = result.text
    if not result.command:
        return Severity.SLIP if result.path else Severity.OTHER
    mistyped = len(text) <= _MAX_SLIP_CHARS and _SLIP.search(text) and not _REAL_FAILURE.search(text)
    if mistyped or not text.strip() or text.startswith(("usage:", "Usage:", "USAGE:")):
        return Severity.SLIP
    return severity_by_command(result.command)


def severity_by_command(command: str) -> Severity:
    return Severity.CHECK if _CHECK.search(command) and not _only_looks(command) else Severity.OTHER


def lasting_step(result: ToolResult) -> Step | None:
    """The call, if it did what must not be done twice: a commit, a push, a deployment, a message sent."""
    failed = result.has_failed
    if result.command:
        commands = _commands(result.command)
        # Where a list of commands failed, those before the last may have run. The brief shows the exit code.
        if not any(map(_lasts, commands[:-1] if failed else commands)):
            return None
        label = label_of(result)
    elif result.tool and not failed and not result.path and _is_lasting_tool(result.tool):
        arguments = json.dumps(result.input, ensure_ascii=False, default=str) if result.input else ""
        label = _label(f"{result.tool} {arguments}".strip())
    else:
        return None
    receipt = _RECEIPT.search(result.text[:_MAX_SLIP_CHARS])
    quote = clip(mask_keys(" ".join(receipt[0].split())), _MAX_RECEIPT_BYTES) if receipt else ""
    return Step(label, result.exit_code or None, failed, quote=quote)


def is_only_a_commit(step: Step) -> bool:
    """`git log` can tell of these again, so they give way to pushes and deployments."""
    return "commit" in step.label and "push" not in step.label


@lru_cache(maxsize=64)
def _commands(script: str) -> list[list[str]]:
    return [shell.plain(command.words) for command in shell.commands(script)]


def _does_work(script: str) -> bool:
    """Then its output is about itself. What any other command prints may quote another's failure."""
    commands = _commands(script)
    changes_git = any(words[0] == "git" and not _looks(words) for words in commands)
    purpose = purpose_of(None, script)
    return purpose == "job" or (changes_git and purpose == "unknown") or any(map(_lasts, commands))


def _only_looks(script: str) -> bool:
    commands = _commands(script)
    return bool(commands) and _looks(commands[0]) and not re.search("[&;]", script)


def _looks(words: list[str]) -> bool:
    return calls.prints_files(words) or calls.searches(words) or calls.lists_files(words) or words[0] in _INSPECTORS


def _lasts(words: list[str]) -> bool:
    if words[0] == "curl" or words[:2] == ["gh", "api"]:
        acts = bool(_WRITING_REQUEST.search(" ".join(words)))
    else:
        operands = [word for word in words[1:] if not word.startswith("-") and " " not in word]
        leading = " ".join([words[0], *operands[:_MAX_LEADING_WORDS]])
        acts = bool(_LASTING.match(leading)) and not (_looks(words) or _ONLY_MENTIONS.match(leading))
    return acts and not any(map(_REHEARSAL.match, words))


def _is_lasting_tool(tool: str) -> bool:
    words = calls.words_of(tool)
    return not _LASTING_VERBS.isdisjoint(words) and _HARMLESS_WORDS.isdisjoint(words) and not calls.is_edit_tool(tool)
