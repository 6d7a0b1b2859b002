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
_MAX_ALL_REQUESTS_BYTES = 24_000
_MAX_REQUESTS = 200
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
        said = [next(same) for _, same in groupby(said, key=lambda each: each.identity)]
        known = {each.identity for each in self.requests}
        missed = [] if self.dropped else _before_the_first(said, self.requests, from_start)
        noted = [*(each for each in missed if each.identity not in known), *self.requests]
        for message in said[_already_noted(said, noted, from_start) :]:
            if not message.is_reply:
                noted.append(message)
            elif not _is_latest_reply(message, noted):
                noted = [*(each for each in noted if each != message), message]
        self.keep(noted)
        self.trim()

    def keep(self, requests: list[UserMessage]) -> None:
        """These become the user's messages."""
        self.first = requests[0] if requests else None
        self.between = tuple(requests[1:-1])
        self.latest = requests[-1] if len(requests) > 1 else None

    def trim(self, max_bytes: int = _MAX_ALL_REQUESTS_BYTES, max_count: int | None = _MAX_REQUESTS) -> None:
        """Drops the user's messages that have the least right to the room."""
        requests = self.requests
        self.keep(kept := _within(requests, max_bytes, max_count or len(requests)))
        self.dropped += len(requests) - len(kept)

    def note_words(self, text: str) -> None:
        self.last_words = clip(text.strip(), _MAX_WORDS_BYTES) or self.last_words

    def note_change(self, result: ToolResult) -> None:
        """The files that a call has edited, if any."""
        edited = (result.path,) if result.path and result.tool and calls.is_edit_tool(result.tool) else ()
        for path in () if result.has_failed else result.patched or edited:
            self._note_file(clip(path, MAX_LABEL_BYTES))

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

    def is_ahead_of(self, brief: "Journal") -> bool:
        """One of this journal's own briefs has nothing to add, and may be out of date."""
        known = {each.identity for each in self.requests}
        return bool(self.steps or self.todos or self.done) and all(each.identity in known for each in brief.requests)

    def inherit(self, earlier: "Journal") -> None:
        """Takes over all that a brief held but its messages."""
        self.transcript = earlier.transcript or self.transcript
        self.dropped = max(self.dropped, earlier.dropped)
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


def _before_the_first(said: list[UserMessage], noted: list[UserMessage], from_start: bool) -> list[UserMessage]:
    """ctxd may hear of a later message, or of a reply, before it sees the history."""
    first, told = next((each.identity for each in noted if not each.is_reply), None), [each.identity for each in said]
    if first is None:
        return [each for each in said[:1] if not each.is_reply]
    return said[: told.index(first)] if from_start and first in told else []


def _is_latest_reply(reply: UserMessage, noted: list[UserMessage]) -> bool:
    """To its question. The user may change their mind, and change it back."""
    same = (each for each in reversed(noted) if (each.question, each.refused) == (reply.question, reply.refused))
    return next((each.identity for each in same), None) == reply.identity


def _already_noted(said: list[UserMessage], noted: list[UserMessage], from_start: bool) -> int:
    """Where the new part begins. Two messages mark the place better than one, which may be any "ok".

    Replies mark nothing, since a stream tells of them apart from the messages.
    """
    places = [at for at, each in enumerate(said, 1) if not each.is_reply]
    told, known = ([each.identity for each in messages if not each.is_reply] for messages in (said, noted))
    for mark in (known[-2:], known[-1:]):
        for end in range(len(told), len(mark) - 1, -1):
            if mark and told[end - len(mark) : end] == mark:
                return places[end - 1]
    # The history was rewound or compacted. Its last message is news, unless that is the opening one.
    earlier, before_last = set(known), told[: max(from_start, len(told) - 1)]
    return max((places[at] for at, identity in enumerate(before_last) if identity in earlier), default=0)


def _within(requests: list[UserMessage], room: int, count: int) -> list[UserMessage]:
    sizes = [request.size for request in requests]
    if len(requests) <= count and sum(sizes) <= room:
        return requests
    kept = []
    for rank, at in enumerate(by_right_to_room(requests)[:count]):
        if sizes[at] <= room or rank < 2:  # a brief cuts the first and the latest, and does not leave them out
            kept.append(at)
            room -= sizes[at]
    return [requests[at] for at in sorted(kept)]
