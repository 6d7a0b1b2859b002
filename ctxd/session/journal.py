"""What is kept of an agent's work so that a brief can be written. Every part has a limit."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxd.events import ToolResult
from ctxd.session import actions, changed_files, jobs, outcomes, stops
from ctxd.session import todos as planning
from ctxd.session.jobs import End, Job
from ctxd.session.notes import Notes
from ctxd.session.reruns import after_later_run, coverage
from ctxd.session.steps import (
    MAX_LABEL_BYTES,
    Severity,
    Step,
    action_label,
    done_in_part,
    is_only_a_commit,
    is_same_call,
    label_of,
    severity_of,
)
from ctxd.session.todos import Todo
from ctxd.session.user_messages import UserMessage, with_news, within
from ctxd.text import clip

MAX_QUOTE_BYTES = 1300
_MAX_WORDS_BYTES = 1500
_MAX_ALL_REQUESTS_BYTES = 24_000
_MAX_REQUESTS = 200
_MAX_FILES, _MAX_DONE, _MAX_FAILURES, _MAX_STEPS, _MAX_OUTPUTS, _MAX_UNFINISHED = 40, 20, 3, 8, 10, 5


class Journal(Struct, omit_defaults=True):
    first: UserMessage | None = None
    between: tuple[UserMessage | str, ...] = ()  # older stores hold plain strings
    latest: UserMessage | None = None
    dropped: int = 0  # how many more of the user's messages there were
    last_words: str = ""
    files: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    failures: tuple[Step, ...] = ()
    outputs: tuple[Step, ...] = ()
    todos: tuple[Todo, ...] = ()
    done: tuple[Step, ...] = ()  # what must not be done twice
    has_more_files: bool = False  # than `files` has room for
    has_more_done: bool = False
    transcript: str | None = None  # its path, as a brief gives it
    unfinished: tuple[Step, ...] = ()  # what was refused, and actions whose effect is unknown
    jobs: tuple[Job, ...] = ()
    inherited: tuple[str, ...] = ()  # the labels of what a brief left open, which a stub may not overrule
    notes: Notes | None = None  # the latest

    @property
    def requests(self) -> list[UserMessage]:
        between = (UserMessage(each) if isinstance(each, str) else each for each in self.between)
        return [request for request in (self.first, *between, self.latest) if request]

    @property
    def task(self) -> UserMessage | None:
        """The latest message that is no reply to a tool."""
        if self.latest and self.latest.is_reply:
            return next((each for each in reversed(self.requests) if not each.is_reply), None)
        return self.latest or self.first

    def note_messages(self, said: Sequence[UserMessage], *, from_start: bool = False) -> None:
        """The latest of the user's messages, or with `from_start` all of them. Agents tell of each many times."""
        if not said:
            return
        noted = with_news(self.requests, said, from_start=from_start, are_complete=not self.dropped)
        self.keep(kept := within(noted, _MAX_ALL_REQUESTS_BYTES, _MAX_REQUESTS))
        self.dropped += len(noted) - len(kept)

    def keep(self, requests: list[UserMessage]) -> None:
        """Replaces the user's messages with these."""
        self.first = requests[0] if requests else None
        self.between = tuple(requests[1:-1])
        self.latest = requests[-1] if len(requests) > 1 else None

    def note_words(self, text: str) -> None:
        if (words := clip(text.strip(), _MAX_WORDS_BYTES)) and words != self.last_words:
            self.last_words = words
            self.forget_slips()

    def forget_slips(self) -> None:
        """The model has gone on. It may have put a slip right in words alone, as aider's does with an edit."""
        if self.failures:
            self.failures = tuple(old for old in self.failures if old.severity != Severity.SLIP)

    def note_change(self, result: ToolResult) -> None:
        """The files that a call has changed, if any."""
        paths = () if result.has_failed else changed_files.named_by(result)
        for path in paths if paths and not outcomes.stop_of(result) else ():
            self._note_file(clip(path, MAX_LABEL_BYTES))

    def note_result(self, result: ToolResult, ref: str | None, quote: str) -> None:
        """`ref` is the output's, if it is stored. `quote` stands for a failure's output that is not.

        A cut tells again of the results that are left, in order, and some may be stubs by then.
        """
        stop = outcomes.stop_of(result)
        step = Step(label_of(result), result.exit_code, result.has_failed, ref, stop=stop.how if stop else "")
        self.forget_slips()
        if step.stop not in stops.WITHOUT_EFFECT:
            self._note_jobs(result, ref, stop or outcomes.detached(result), quote)
        self._note_ending(result, step, quote)
        if not (step.failed or stop):
            self.todos = planning.after(self.todos, result)
        if result.command or result.path:
            self.steps = (*self.steps, step)[-_MAX_STEPS:]
        if ref:
            self.outputs = (*(old for old in self.outputs if old.ref != ref), step)[-_MAX_OUTPUTS:]

    def note_notice(self, text: str) -> None:
        """A text in the user's role that an agent or a tool wrote, after the results before it. It may end a job."""
        for job in self.jobs:
            if end := jobs.end_in_notice(job, text):
                # With no text at all, a failure would pass for a slip.
                self._note_end(job, end, stops.ENDED if end.failed or end.exit_code else "", None, "")

    def is_ahead_of(self, brief: "Journal") -> bool:
        """Whether the brief is one of this journal's own, which has nothing to add and may be out of date."""
        known = {each.identity for each in self.requests}
        return bool(self.steps or self.todos or self.done or self.jobs) and all(
            each.identity in known for each in brief.requests
        )

    def inherit(self, earlier: "Journal") -> None:
        """Takes over all that a brief held but its messages."""
        self.transcript = earlier.transcript or self.transcript
        self.dropped = max(self.dropped, earlier.dropped)
        self.has_more_files |= earlier.has_more_files
        self.has_more_done |= earlier.has_more_done
        self.todos = earlier.todos or self.todos
        self.notes = self.notes or earlier.notes
        self.note_words(earlier.last_words)
        for path in earlier.files:
            self._note_file(path)
        for step in earlier.done:
            if step.failed:  # earlier releases listed these as done
                self._note_unfinished(Step(step.label, stop=stops.PARTLY))
            else:
                self._note_done(step)
        for step in earlier.failures:
            if all(step.label != own.label for own in self.failures):
                self._note_failure(step)
        for step in earlier.unfinished:
            self._note_unfinished(step)
        for job in earlier.jobs:
            self.jobs = jobs.with_job(self.jobs, job)
        self.inherited = (*(step.label for step in self.failures + self.unfinished), *(job.label for job in self.jobs))

    def _note_jobs(self, result: ToolResult, ref: str | None, stop: stops.Stop | None, quote: str) -> None:
        for job in self.jobs:
            if end := jobs.end_in_result(job, result):
                self._note_end(job, end, result.text, ref, quote or ("" if ref else result.text))
            elif stops.is_empty_stub(result.text) and jobs.is_about(job, result) and job.label not in self.inherited:
                self._note_end(job, End(), "", None, "")
        if stop and stop.how == stops.STARTED and (started := jobs.started_by(result, stop.job)):
            self.jobs = jobs.with_job(self.jobs, started)

    def _note_end(self, job: Job, end: End, text: str, ref: str | None, quote: str) -> None:
        """The job's command now counts like any other that has ended."""
        self.jobs = tuple(old for old in self.jobs if old != job)
        if job.is_command:
            result = ToolResult(text=text, command=job.label, exit_code=end.exit_code, failed=end.failed)
            result = outcomes.with_stated_ending(result)
            stop = stops.ENDED if end == End() else ""
            self._note_ending(result, Step(job.label, result.exit_code, result.has_failed, ref, stop=stop), quote)

    def _note_ending(self, result: ToolResult, step: Step, quote: str) -> None:
        is_lasting = actions.is_lasting(result)
        has_failed = step.stop == stops.TIMED_OUT and not is_lasting if step.stop else step.failed
        if is_lasting:
            self._note_action(result, replace(step, label=action_label(result), ref=None))
        elif step.stop in stops.WITHOUT_EFFECT:
            if result.command or result.path:
                self._note_unfinished(Step(step.label, stop=step.stop))
        elif self.unfinished:
            self._forget_unfinished(step.label)
        if self.failures and (has_failed or not step.stop):
            kept = (after_later_run(old, result, step, old.label in self.inherited) for old in self.failures)
            self.failures = tuple(filter(None, kept))
        if has_failed and not any(stops.is_stub_of(result.text, old.ref) for old in self.failures):
            self._note_failure(replace(step, quote=clip(quote, MAX_QUOTE_BYTES), severity=severity_of(result)))

    def _note_action(self, result: ToolResult, step: Step) -> None:
        """An action is done only if it ran to its end without failing, or as far as its output proves."""
        is_stub, label = stops.is_stub(result.text), step.label
        if not (step.failed or step.stop):
            may_hide_failure = is_stub and any(is_same_call(old, label) for old in self.inherited)
            if not may_hide_failure or outcomes.receipts_in(result):
                self._note_done(Step(label, quote=outcomes.said_by(result)), is_stub)
                self.unfinished = tuple(old for old in self.unfinished if coverage(label, old.label) != "all")
            return
        self._forget_unfinished(label)
        proved, is_unsure = done_in_part(result)
        for part in proved:
            self._note_done(part)
        if step.stop != stops.STARTED and (step.stop or is_unsure):
            self._note_unfinished(Step(label, stop=step.stop or stops.PARTLY))

    def _forget_unfinished(self, label: str) -> None:
        self.unfinished = tuple(old for old in self.unfinished if not is_same_call(old.label, label))

    def _note_unfinished(self, step: Step) -> None:
        steps = [*(old for old in self.unfinished if old.label != step.label), step]
        if len(steps) > _MAX_UNFINISHED:  # what may have had an effect stays longest
            steps.remove(min(steps, key=lambda each: (each.stop != stops.NOT_RUN, each.stop != stops.REFUSED)))
        self.unfinished = tuple(steps)

    def _note_file(self, path: str) -> None:
        files = (*(known for known in self.files if known != path), path)
        self.files = files[-_MAX_FILES:]
        self.has_more_files |= len(files) > _MAX_FILES

    def _note_failure(self, step: Step) -> None:
        failures = [*self.failures, step]
        if len(failures) > _MAX_FAILURES:
            failures.remove(min(failures, key=lambda failure: failure.severity))
        self.failures = tuple(failures)

    def _note_done(self, step: Step, is_from_stub: bool = False) -> None:
        """Two runs of one command are two entries only if their outputs tell them apart."""
        same = [old for old in self.done if is_same_call(old.label, step.label)]
        if is_from_stub and same:
            return
        same = [old for old in same if old.quote == step.quote or not old.quote]
        step = replace(step, label=same[0].label) if same else step
        done = [old for old in self.done if old not in same]
        if len(done) == _MAX_DONE:
            done.remove(next(filter(is_only_a_commit, done), done[0]))
            self.has_more_done = True
        self.done = (*done, step)
