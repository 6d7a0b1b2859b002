"""Finds each frame's dialect by its shape."""

from ctxd.dialects.agents.claude_code import ClaudeCode
from ctxd.dialects.agents.codex import Codex
from ctxd.dialects.agents.gemini_cli import GeminiCli
from ctxd.dialects.agents.opencode import Opencode
from ctxd.dialects.agents.pi import Pi
from ctxd.dialects.apis.anthropic import Anthropic
from ctxd.dialects.apis.bedrock import Bedrock
from ctxd.dialects.apis.chat import Chat
from ctxd.dialects.apis.gemini import Gemini
from ctxd.dialects.apis.interactions import Interactions
from ctxd.dialects.apis.ollama import Ollama
from ctxd.dialects.apis.requests import Requests
from ctxd.dialects.apis.responses import Responses
from ctxd.dialects.base import Dialect, LastFailure
from ctxd.dialects.endings import ErrorBody
from ctxd.dialects.fields import Json, WrongShape, string
from ctxd.dialects.mcp import Mcp
from ctxd.dialects.native import Native
from ctxd.events import Event, ToolCall, Usage

# The first to know a frame has it. Agents come before the native events and APIs whose `type` they reuse.
_DIALECTS: tuple[type[Dialect], ...] = (
    *(Mcp, ClaudeCode, Opencode, GeminiCli, Codex, Pi, Native),
    *(Anthropic, Chat, Responses, Gemini, Interactions, Ollama, Bedrock, Requests, ErrorBody),
)
_BY_KIND = {kind: [d for d in _DIALECTS if kind in d.kinds] for dialect in _DIALECTS for kind in dialect.kinds}
_BY_KEY = {key: dialect for dialect in _DIALECTS for key in dialect.keys}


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


class Reader:
    """Reads one connection's frames, in order. `native` says whether the last was a native event."""

    def __init__(self) -> None:
        self.native = False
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
                for event in events:
                    if isinstance(event, Usage) and event.ending == "done":
                        self._last_failure.forget()
                return [event for event in events if not _is_empty(event)]
        return []


def _is_empty(event: Event) -> bool:
    if isinstance(event, Usage):
        return not event.input_tokens and event.ending != "done"
    return isinstance(event, ToolCall) and not event.id
