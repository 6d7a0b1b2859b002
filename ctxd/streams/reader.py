"""Finds each frame's dialect by its shape."""

from ctxd.agents import AGENTS
from ctxd.apis import APIS
from ctxd.events import Event, ToolCall, Usage
from ctxd.formats.dialect import Dialect, LastFailure, Pieces
from ctxd.formats.endings import ErrorBody
from ctxd.formats.fields import Json, WrongShape, string
from ctxd.streams.mcp import Mcp
from ctxd.streams.native import Native
from ctxd.streams.requests import Requests

# The first to know a frame has it. Agents come before the native events and APIs whose `type` they reuse.
_DIALECTS: tuple[type[Dialect], ...] = (
    Mcp,
    *(agent.stream for agent in AGENTS if agent.stream),
    Native,
    *(api.replies for api in APIS),
    Requests,
    ErrorBody,
)
_PROGRAMS = {agent.stream: agent.name for agent in AGENTS}
_BY_KIND = {kind: [d for d in _DIALECTS if kind in d.kinds] for dialect in _DIALECTS for kind in dialect.kinds}
_BY_KEY = {key: dialect for dialect in _DIALECTS for key in dialect.keys}
PIECES = [dialect.pieces for dialect in _DIALECTS if dialect.pieces]


def _candidates(frame: Json) -> tuple[str, list[type[Dialect]]]:
    """The frame's kind, and the dialects that it may be in."""
    kind, label = string(frame.get("type")), string(frame.get("object"))
    if label == "error" or (not kind and label in _BY_KIND):  # old versions of vLLM give an error's class as its type
        kind = label
    if kind:
        return kind, _BY_KIND.get(kind, [])
    return kind, list({dialect: None for key, dialect in _BY_KEY.items() if key in frame})


def is_inert(frame: Json) -> bool:
    """True if no Reader would find an event in the frame or remember anything of it."""
    kind, dialects = _candidates(frame)
    return all(dialect.ignores(kind, frame) for dialect in dialects)


def pieces_of(frame: Json) -> Pieces | None:
    """None unless the frame is a piece of a message, and nothing else to any dialect."""
    _, dialects = _candidates(frame)
    pieces = dialects[0].pieces if len(dialects) == 1 else None
    return pieces if pieces and pieces.is_one(frame) else None


class Reader:
    """Reads one connection's frames, in order. `native` says whether the last was a native event.

    `program` is the agent that printed it, if its dialect is an agent's.
    """

    def __init__(self) -> None:
        self.native = False
        self.program: str | None = None
        self._last_failure = LastFailure()
        self._dialects: dict[type[Dialect], Dialect] = {}

    def read(self, frame: Json) -> list[Event]:
        """The frame's events. Raises WrongShape for a known frame that cannot be read."""
        self.native = False
        kind, candidates = _candidates(frame)
        for candidate in candidates:
            if candidate.ignores(kind, frame):
                continue
            if candidate not in self._dialects:
                self._dialects[candidate] = candidate(self._last_failure)
            dialect = self._dialects[candidate]
            try:
                events = dialect.read(kind, frame)
            except RecursionError:
                raise WrongShape("the frame is nested too deeply") from None
            if events is not None:
                self.native = candidate is Native
                self.program = _PROGRAMS.get(candidate)
                for event in events:
                    if isinstance(event, Usage) and event.ending == "done":
                        self._last_failure.forget()
                return [event for event in events if not _is_empty(event)]
        return []


def _is_empty(event: Event) -> bool:
    if isinstance(event, Usage):
        return not event.input_tokens and event.ending != "done"
    return isinstance(event, ToolCall) and not event.id
