"""What is kept of an agent's work so that a brief can be written. Every part has a limit."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from ctxd.events import ToolResult
from ctxd.session import todos as planning
from ctxd.session.steps import (
    MAX_LABEL_BYTES,
    Severity,
    Step,
    is_only_a_commit,
    label_of,
    lasting_step,
    severity_of,
)
from ctxd.session.todos import Todo
from ctxd.session.user_messages import UserMessage, by_right_to_room
from ctxd.text import clip
from ctxd.tiers import calls

MAX_QUOTE_BYTES = 1300
_MAX_WORDS_BYTES = 1500
_MAX_REQUESTS, _MAX_ALL_REQUESTS_BYTES = 200, 24_000
_MAX_FILES, _MAX_DONE, _MAX_FAILURES, _MAX_STEPS, _MAX_OUTPUTS = 40, 20, 3, 8, 10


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
    transcript: str | None = None  # the path of the turns that have left the window
    keeps_all: bool = False  # no limit on the user's messages: for a journal that lives only while a cut is made

    @property
    def requests(self) -> list[UserMessage]:
        between = (UserMessage(each) if isinstance(each, str) else each for each in self.between)
        return [request for request in (self.first, *between, self.latest) if request]

    def note_request(self, *requests: UserMessage) -> None:
        """Give many at once, since each call weighs all that are kept."""
        if not self.keeps_all and requests[:1] == (self.latest or self.first,):  # an agent may tell of one twice
            requests = requests[1:]
        if requests:
            self._keep([*self.requests, *requests])

    def note_history(self, said: Sequence[UserMessage]) -> None:
        """All the user's messages of a conversation, which each request to the model repeats."""
        said = [request for request, _ in groupby(said)]
        if self.first in said and not self.dropped:  # told of a later message before it saw any history
            known = self.requests
            self._keep([*(each for each in said[: said.index(self.first)] if each not in known), *known])
        self.note_request(*said[_already_noted(said, self.requests) :])

    def note_words(self, text: str) -> None:
        self.last_words = clip(text.strip(), _MAX_WORDS_BYTES) or self.last_words

    def note_change(self, result: ToolResult) -> None:
        """The file that a call has edited, if any."""
        if result.path and result.tool and not result.has_failed and calls.is_edit_tool(result.tool):
            self._note_file(clip(result.path, MAX_LABEL_BYTES))

    def note_result(self, result: ToolResult, ref: str | None, quote: str) -> None:
        """`ref` is the output's, if it is stored. `quote` stands for a failure's output that is not."""
        step = Step(label_of(result), result.exit_code, result.has_failed, ref)
        # A later run of the same command, good or bad, outdates its failure, and any later step outdates a slip.
        if self.failures:
            self.failures = tuple(
                old for old in self.failures if old.label != step.label and old.severity != Severity.SLIP
            )
        if step.failed:
            self._note_failure(replace(step, quote=clip(quote, MAX_QUOTE_BYTES), severity=severity_of(result)))
        else:
            self.todos = planning.after(self.todos, result)
        if lasting := lasting_step(result):
            self._note_done(lasting)
        if result.command or result.path:
            self.steps = (*self.steps, step)[-_MAX_STEPS:]
        if ref:
            self.outputs = (*(old for old in self.outputs if old.ref != ref), step)[-_MAX_OUTPUTS:]

    def inherit(self, earlier: "Journal") -> None:
        """Takes over what a brief held. One of this journal's own briefs has nothing to add, and may be out of date."""
        self.transcript = earlier.transcript or self.transcript
        known = {request.whole_ref for request in self.requests}
        new = [request for request in earlier.requests if request.whole_ref not in known]
        if not new and (self.steps or self.todos or self.done):
            return
        self.dropped = max(self.dropped, earlier.dropped)
        self._keep([*self.requests, *new])
        self.has_more_files |= earlier.has_more_files
        self.has_more_done |= earlier.has_more_done
        self.todos = earlier.todos or self.todos
        self.note_words(earlier.last_words)
        for path in earlier.files:
            self._note_file(path)
        for step in earlier.done:
            self._note_done(step)
        for step in earlier.failures:
            if all(step.label != own.label for own in self.failures):
                self._note_failure(step)

    def _keep(self, requests: list[UserMessage]) -> None:
        if not self.keeps_all and (kept := _within_limits(requests)) is not requests:
            self.dropped += len(requests) - len(kept)
            requests = kept
        self.first = requests[0] if requests else None
        self.between = tuple(requests[1:-1])
        self.latest = requests[-1] if len(requests) > 1 else None

    def _note_file(self, path: str) -> None:
        files = (*(known for known in self.files if known != path), path)
        self.files = files[-_MAX_FILES:]
        self.has_more_files |= len(files) > _MAX_FILES

    def _note_failure(self, step: Step) -> None:
        failures = [*self.failures, step]
        if len(failures) > _MAX_FAILURES:
            failures.remove(min(failures, key=lambda failure: failure.severity))
        self.failures = tuple(failures)

    def _note_done(self, step: Step) -> None:
        done = [old for old in self.done if old != step]
        if len(done) == _MAX_DONE:
            done.remove(next(filter(is_only_a_commit, done), done[0]))
            self.has_more_done = True
        self.done = (*done, step)


def _already_noted(said: list[UserMessage], noted: list[UserMessage]) -> int:
    """Where the new part of a history begins. Two messages mark the place better than one, which may be any "ok"."""
    for mark in (noted[-2:], noted[-1:]):
        for end in range(len(said), len(mark) - 1, -1):
            if mark and said[end - len(mark) : end] == mark:
                return end
    known = set(noted)  # the history was rewound
    return max((end for end, request in enumerate(said[:-1], 1) if request in known), default=0)


def _within_limits(requests: list[UserMessage]) -> list[UserMessage]:
    room = _MAX_ALL_REQUESTS_BYTES
    if len(requests) <= _MAX_REQUESTS and sum(request.size for request in requests) <= room:
        return requests
    kept = []
    for at in by_right_to_room(requests)[:_MAX_REQUESTS]:
        if requests[at].size <= room:
            kept.append(at)
            room -= requests[at].size
    return [requests[at] for at in sorted(kept)]
