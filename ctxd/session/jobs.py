"""Commands and sub-agents that were left running in the background, and the signs that one has ended."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ctxd.events import ToolResult
from ctxd.session import stops
from ctxd.session.steps import as_label, is_same_call, label_of
from ctxd.tiers import calls, shell

MAX_JOBS = 12
_MAX_NOTICE_CHARS, _STATUS_CHARS = 64_000, 600
_TASK_KEYS = ("description", "task_name", "message", "prompt", "task")
_STOPPING_WORDS = frozenset({"kill", "stop", "close", "cancel", "terminate", "abort"})
_ENDED = "completed|failed|killed|stopped|exited|finished|errored|error|terminated|cancell?ed|shutdown|not_found"
_STATUS = re.compile(rf"(?:\b(?:status|state)\W{{1,6}}|\A\W{{1,6}}(?:has |was )?)(?:running|({_ENDED}))\b", re.I)
_EXIT_CODE = re.compile(r"exit(?:ed with)?[ _]code\W{1,3}?(-?\d{1,5})", re.IGNORECASE)
_UNKNOWN_JOB = re.compile(r"\b(?:no (?:such )?(?:task|shell|process)|unknown (?:process|session)|is not running)", re.I)


class Job(Struct, frozen=True, omit_defaults=True):
    label: str
    id: str = ""  # several processes of one command are parted by commas
    is_command: bool = True  # else it is a sub-agent, or the work of another tool

    @property
    def ids(self) -> list[str]:
        return self.id.split(", ") if self.id else []


class End(Struct, frozen=True):
    """With no exit code and no failure, nothing is known but that the job is over."""

    exit_code: int | None = None
    failed: bool = False


def is_about(job: Job, result: ToolResult) -> bool:
    """Whether the call polls, waits for or stops this job, by a tool made for that."""
    named = (value for key, value in (result.input or {}).items() if key.lower().endswith(("id", "ids", "targets")))
    return any(str(each) in job.ids for value in named for each in (value if isinstance(value, list) else [value]))


def started_by(result: ToolResult, id: str) -> Job | None:
    """The job that a call has started. None for a poll, which only says again that its job runs."""
    if result.command:
        return Job(label_of(result), id)
    given = result.input or {}
    task = next((given[key] for key in _TASK_KEYS if isinstance(given.get(key), str)), "")
    job = Job(as_label(f"{result.tool} {task}"), id, is_command=False)
    return job if id and not is_about(job, result) else None


def with_job(jobs: tuple[Job, ...], job: Job) -> tuple[Job, ...]:
    known = next((old for old in jobs if old.id == job.id and is_same_call(old.label, job.label)), job)
    return (*(old for old in jobs if old != known and not (job.id and old.id == job.id)), known)[-MAX_JOBS:]


def end_in_result(job: Job, result: ToolResult) -> End | None:
    if result.command:
        return End() if "kill" in result.command and not result.has_failed and _kills(result.command, job) else None
    if not is_about(job, result):
        return None
    text = stops.without_marks(result.text)
    if _UNKNOWN_JOB.search(text, 0, 200) and (result.has_failed or len(text) < 200):
        return End()
    if not _STOPPING_WORDS.isdisjoint(calls.words_of(result.tool or "")):
        return None if result.has_failed else End()
    head = text[:_STATUS_CHARS].partition("\nOutput:")[0]
    if (exit_code := result.exit_code) is not None or (exit_code := stops.stated_exit_code(head)) is not None:
        return End(exit_code)
    is_named = any(each in text for each in job.ids)
    return end_in_notice(job, text) if is_named else _end(head)


def end_in_notice(job: Job, text: str) -> End | None:
    return next(filter(None, map(_end, _after_ids(job, text[:_MAX_NOTICE_CHARS]))), None)


def _after_ids(job: Job, text: str) -> Iterator[str]:
    """What follows each id, up to the end of the notice that holds it."""
    for id in job.ids:
        if found := re.search(rf"(?<![\w-]){re.escape(id)}(?![\w-])", text):
            yield text[found.end() : found.end() + _STATUS_CHARS].partition("notification>")[0]


def _end(text: str) -> End | None:
    if not (status := _STATUS.search(text)) or not status[1]:
        return None
    how, code = status[1].lower(), _EXIT_CODE.search(text)
    if how not in ("completed", "finished", "exited", "failed"):
        return End()
    return End(int(code[1]) if code else None, how == "failed")


def _kills(script: str, job: Job) -> bool:
    for name, *arguments in (shell.plain(each.words) for each in shell.commands(script)):
        operands = [word for word in arguments if not word.startswith("-")]
        if name == "kill" and "-0" not in arguments and any(word.lstrip("-") in job.ids for word in arguments):
            return True
        if name in ("pkill", "killall") and job.is_command and any(word and word in job.label for word in operands):
            return True
    return False
