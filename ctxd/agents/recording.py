"""One saved conversation as a list of model calls, whichever agent wrote it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from ctxd.agents.judge import JUDGE
from ctxd.events import Compacted, Event, ModelSeen, Prompt, Said, ToolCall, ToolResult, Usage
from ctxd.history import Passage, typed_in
from ctxd.session.calls import joined

_BARE_COMMAND = re.compile(r"/[\w:-]+")
_MAX_TIME_MS = 2**48


class RecordedCall(Struct):
    """What was new to the model in one call, and what it answered. The last of a transcript may have no answer."""

    given: list[Prompt | ToolResult] = []
    answer: list[Said | ToolCall] = []
    tokens: int = 0  # of the whole prompt, if the agent recorded it
    after_compaction: bool = False  # the agent dropped all that came before
    at: float | None = None  # when the answer began, in seconds since the epoch
    usages: list[Usage] = []  # its own, and those of any calls beside it that left no answer
    summarising: Usage | None = None  # of the call that wrote the compaction's summary


class Transcript(Struct):
    """The main conversation of a session, or one sub-agent's."""

    source: str  # the agent that saved it
    session: str
    agent: str | None = None
    cwd: str | None = None
    model: str | None = None
    window: int | None = None
    calls: list[RecordedCall] = []
    is_fork: bool = False  # set only by an agent that gives the copied calls new times

    @property
    def request(self) -> str | None:
        """The first message that a person wrote, other than a bare slash command."""
        prompts = (each for call in self.calls for each in call.given if isinstance(each, Prompt))
        typed = (_typed(prompt).strip() for prompt in prompts)
        return next((text for text in typed if text and not _BARE_COMMAND.fullmatch(text)), None)


class Builder:
    """Sorts events into model calls. Agents write a tool call or a result more than once, and the first one counts."""

    def __init__(self, source: str, session: str, agent: str | None = None, cwd: str | None = None) -> None:
        self.transcript = Transcript(source, session, agent, cwd, calls=[RecordedCall()])
        self._tool_calls: dict[str, ToolCall] = {}
        self._answered: set[str] = set()
        self._latest_answered: RecordedCall | None = None
        self._billed: set[tuple[str | int, int, int | None]] = set()

    def add(self, events: Iterable[Event], time: object = None, call_id: str | None = None) -> None:
        """The events of one record, in which the texts of one result follow each other.

        `time` is the record's, in ISO 8601 or in milliseconds since the epoch. `call_id` names the model call,
        where several records repeat its usage.
        """
        for event in _with_results_joined(events):
            self.transcript.model = event.model or self.transcript.model
            if isinstance(event, ToolCall | Said):
                self._add_answer(event, time)
            elif isinstance(event, ToolResult):
                self._add_result(event)
            elif isinstance(event, Prompt):
                self._unanswered().given.append(Prompt(text=event.text, author=event.author))
            elif isinstance(event, Usage) and event.input_tokens:
                self._add_usage(event, call_id)
            elif isinstance(event, ModelSeen):
                self.transcript.window = event.window or self.transcript.window
            elif isinstance(event, Compacted):
                self.transcript.calls.append(RecordedCall(after_compaction=True))
                self._latest_answered = None

    def add_compaction(self, summarising: Usage) -> None:
        self.add([Compacted()])
        self.transcript.calls[-1].summarising = summarising

    def add_silent_call(self, usage: Usage) -> None:
        """Bills a call that is no part of the conversation, such as one that keeps the cache warm."""
        if usage.input_tokens:
            self.transcript.calls[-1].usages.append(usage)

    def finish(self) -> list[Transcript]:
        """The transcript in a list, which is empty if the model never answered."""
        return [self.transcript] if any(call.answer for call in self.transcript.calls) else []

    def _add_answer(self, event: ToolCall | Said, time: object) -> None:
        if isinstance(event, ToolCall):
            if event.id in self._tool_calls and (event.id not in self._answered or self._tool_calls[event.id] == event):
                return
            self._tool_calls[event.id] = event
            self._answered.discard(event.id)  # some servers number each answer's calls from zero
        self._latest_answered = self.transcript.calls[-1]
        self._latest_answered.at = self._latest_answered.at or _seconds(time)
        self._latest_answered.answer.append(replace(event, session=None, agent=None, model=None))

    def _add_usage(self, usage: Usage, call_id: str | None) -> None:
        """Agents write a call's usage before its answer, with it, or after its results."""
        call = self._latest_answered
        if not call or call.tokens not in (0, usage.input_tokens):
            call = self.transcript.calls[-1]
        call.tokens = usage.input_tokens
        # A proxy may give every call one id, or none.
        key = call_id or len(self.transcript.calls), usage.input_tokens, usage.cached_tokens
        if key not in self._billed:
            self._billed.add(key)
            call.usages.append(usage)

    def _add_result(self, result: ToolResult) -> None:
        call = self._tool_calls.get(result.id or "")
        if call is None or call.id in self._answered:
            return
        self._answered.add(call.id)
        bare = ToolResult(text=result.text, id=call.id, exit_code=result.exit_code, failed=result.failed)
        self._unanswered().given.append(replace(joined(bare, call), keep=result.keep))

    def _unanswered(self) -> RecordedCall:
        if self.transcript.calls[-1].answer:
            self.transcript.calls.append(RecordedCall())
        return self.transcript.calls[-1]


def _seconds(time: object) -> float | None:
    if isinstance(time, str):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(time)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return time / 1000 if isinstance(time, int | float) and 0 < time < _MAX_TIME_MS else None


def _typed(prompt: Prompt) -> str:
    return typed_in([Passage(prompt.author, prompt.text)] if prompt.author else JUDGE.passages(prompt.text))


def _with_results_joined(events: Iterable[Event]) -> list[Event]:
    joined: list[Event] = []
    for event in events:
        last = joined[-1] if joined else None
        if isinstance(event, ToolResult) and isinstance(last, ToolResult) and last.id == event.id:
            joined[-1] = replace(last, text=f"{last.text}\n{event.text}")
        else:
            joined.append(event)
    return joined
