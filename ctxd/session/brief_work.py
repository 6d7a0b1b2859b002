"""The parts of a brief that say where the work stands: how each is written, and how it is read back."""

import re
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from ctxd.refs import to_bytes
from ctxd.session import brief_form as form
from ctxd.session import stops
from ctxd.session.brief_form import Block, size
from ctxd.session.brief_thread import GAP
from ctxd.session.jobs import MAX_JOBS, Job
from ctxd.session.journal import MAX_QUOTE_BYTES, Journal
from ctxd.session.masking import mask_command
from ctxd.session.steps import MAX_LABEL_BYTES, Step, is_only_a_commit, severity_by_command
from ctxd.session.todos import MAX_TODOS, Todo
from ctxd.text import clip
from ctxd.tiers.summaries.alarms import has_passed

_LATER = "  Run later: "
_NO_END, _AGENT = "started; no end seen", "agent "
_NO_ERROR = "no error seen"
_UNKNOWN = "; its effect is unknown"
_CODE = r"(?P<{0}_ticks>`+) ?(?P<{0}>.+?) ?(?P={0}_ticks)"
_STEP = re.compile(
    rf"(?:- |{_LATER}){_CODE.format('label')}(?: \((?P<ending>[^()`]+)\))?(?:: (?:{_CODE.format('quote')}|.+))?"
)
_MAY_EXPLAIN = re.compile(r"^[E>] |FAIL|Fail|\bfail")  # though it has the word for a pass
_GAP = re.compile(r"\[…[^\]]*\]")
_EXIT_CODE = re.compile(r"exit (-?\d{1,10})")
_TODO = re.compile(rf"- \[ \] (?:#([\w-]+) )?(.+?)({re.escape(form.STARTED)})?")

Render = Callable[[int], str]  # a part's text, in so many bytes
Parts = dict[str, tuple[float, Render]]  # by heading, with its share of the room, in order of right to it


class Stored(Struct, frozen=True):
    """What the store has to add. A ref with no link is gone."""

    links: Mapping[str, str]
    link_tool: str | None = None  # with which the model follows links, where it has no shell


def state(journal: Journal, stored: Stored) -> Parts:
    """The parts that say where the work stands."""
    todos = [_todo(todo) for todo in journal.todos]
    done = [
        f"- {_with_quote(step if step.quote or step.failed else replace(step, stop=_NO_ERROR))}"
        for step in journal.done
    ]
    jobs = [_job(job) for job in journal.jobs]
    files = [f"- {form.code(path)}" for path in journal.files]
    commits_first = sorted(range(len(done)), key=lambda at: not is_only_a_commit(journal.done[at]))
    return {
        form.TODOS: (0.25, lambda room: _listed(todos, room, reversed(range(len(todos))))),
        form.RUNNING: (0.1, lambda room: _newest(jobs, room)),
        form.DONE: (0.2, lambda room: _listed(done, room, commits_first, journal.has_more_done)),
        form.FAILURES: (0.3, lambda room: _setbacks(journal, stored, room)),
        form.FILES: (0.15, lambda room: _newest(files, room, journal.has_more_files)),
        form.WORDS: (0.15, lambda room: form.quoted(journal.last_words, room)),
    }


def trail(journal: Journal, stored: Stored) -> Parts:
    """What the recent turns would show, where there are none."""
    failed_refs = {step.ref for step in journal.failures}
    links = [
        f"- {_outcome(step)}: {stored.links[step.ref]}"
        for step in journal.outputs
        if step.ref and step.ref in stored.links and step.ref not in failed_refs
    ]
    return {
        form.OUTPUTS: (0.15, lambda room: _newest(links, room)),
        form.STEPS: (0.1, lambda room: _newest([f"- {_outcome(step)}" for step in journal.steps], room)),
    }


def _todo(todo: Todo) -> str:
    line = form.one_line(f"#{todo.id} {todo.text}" if todo.id else todo.text)
    return f"- [ ] {line}{form.STARTED if todo.started else ''}"


def _job(job: Job) -> str:
    kind = "" if job.is_command else _AGENT
    return f"- {form.code(job.label)} ({kind}{_NO_END})" + (f": {form.code(job.id)}" if job.id else "")


def _setbacks(journal: Journal, stored: Stored, room: int) -> str:
    """Failures, and then what was refused or has an unknown effect, in at most half the room unless it is spare."""
    lines = [f"- {form.code(step.label)} ({_why_unfinished(step)})" for step in journal.unfinished]
    failures = _failures(journal.failures, stored, room - size(_newest(lines, room // 2)) - bool(lines))
    return "\n".join(filter(None, (failures, _newest(lines, room - size(failures) - 1))))


def _why_unfinished(step: Step) -> str:
    return step.stop if step.stop in stops.WITHOUT_EFFECT else step.stop + _UNKNOWN


def _failures(failures: tuple[Step, ...], stored: Stored, room: int) -> str:
    entries: dict[int, str] = {}
    for at in sorted(range(len(failures)), key=lambda at: (failures[at].severity, at), reverse=True):
        step = failures[at]
        link = stored.links.get(step.ref or "")
        title = f"- {_outcome(step)}" + (f": {link}" if link else "")
        later = f"\n{_LATER}{_with_quote(step.later)}" if step.later else ""
        if size(title + later) > room:
            break
        quote = form.quoted(_without_passes(step.quote), room - size(title + later) - 1)
        entries[at] = f"{title}\n{quote}".rstrip("\n") + later
        room -= size(entries[at]) + 1
    return "\n".join(entries[at] for at in sorted(entries))


def _without_passes(quote: str) -> str:
    """Each run of tests that passed becomes a gap. The last line stays, since it may show where a run stopped."""
    *lines, last = quote.rstrip("\n").split("\n")
    kept: list[str] = []
    for is_routine, group in groupby(lines, _is_a_pass_or_a_gap):
        run = list(group)
        kept += [GAP] if is_routine and len(run) > 1 else run
    return "\n".join([*kept, last])


def _is_a_pass_or_a_gap(line: str) -> bool:
    return bool(_GAP.fullmatch(line)) or (has_passed(to_bytes(line)) and not _MAY_EXPLAIN.search(line))


def _newest(lines: list[str], room: int, has_more: bool = False) -> str:
    return _listed(lines, room, range(len(lines)), has_more)


def _listed(lines: list[str], room: int, first_to_go: Iterable[int], has_more: bool = False) -> str:
    kept = dict(enumerate(lines))
    for at in first_to_go:
        text = "\n".join([*kept.values(), *([form.MORE] if has_more or len(kept) < len(lines) else [])])
        if size(text) <= room:
            return text
        del kept[at]
    return ""


def _with_quote(step: Step) -> str:
    return _outcome(step) + (f": {form.code(step.quote)}" if step.quote else "")


def _outcome(step: Step) -> str:
    ending = step.stop or (f"exit {step.exit_code}" if step.exit_code is not None else "failed" if step.failed else "")
    return form.code(mask_command(step.label)) + (f" ({ending})" if ending else "")  # older stores hold it unmasked


def read_into(journal: Journal, sections: Mapping[str, list[Block]]) -> None:
    todos = filter(None, (_TODO.fullmatch(block.line) for block in sections[form.TODOS]))
    journal.todos = tuple(Todo(todo[2], bool(todo[3]), todo[1] or "") for todo in todos)[:MAX_TODOS]
    journal.done = tuple(replace(step, stop="") for step in _steps(sections[form.DONE]))
    setbacks = _steps(sections[form.FAILURES])
    unfinished = [step for step in setbacks if step.stop in stops.WITHOUT_EFFECT or step.stop.endswith(_UNKNOWN)]
    journal.unfinished = tuple(Step(step.label, stop=step.stop.removesuffix(_UNKNOWN)) for step in unfinished)
    journal.failures = tuple(
        replace(step, failed=True, severity=severity_by_command(step.label))
        for step in setbacks
        if step not in unfinished
    )
    jobs = _steps(sections[form.RUNNING])[-MAX_JOBS:]
    journal.jobs = tuple(Job(step.label, step.quote, not step.stop.startswith(_AGENT)) for step in jobs)
    journal.files = tuple(step.label for step in _steps(sections[form.FILES]))
    journal.has_more_files = Block(form.MORE) in sections[form.FILES]
    journal.has_more_done = Block(form.MORE) in sections[form.DONE]
    journal.last_words = "".join(block.quote for block in sections[form.WORDS])


def _steps(blocks: list[Block]) -> tuple[Step, ...]:
    steps: list[Step] = []
    for block, below in form.with_next(blocks):
        if not (found := _STEP.fullmatch(block.line)):
            continue
        ending, ref = found["ending"] or "", form.LINKED_REF.search(block.line)
        exit_code = int(code[1]) if (code := _EXIT_CODE.fullmatch(ending)) else None
        step = Step(
            clip(found["label"], MAX_LABEL_BYTES),
            exit_code,
            bool(exit_code) or ending == "failed",
            ref[1] if ref else None,
            clip(found["quote"] or below.quote, MAX_QUOTE_BYTES),
            stop="" if code or ending == "failed" else clip(ending, MAX_LABEL_BYTES),
        )
        if not block.line.startswith(_LATER):
            steps.append(step)
        elif steps:
            steps[-1] = replace(steps[-1], later=step)
    return tuple(steps)
