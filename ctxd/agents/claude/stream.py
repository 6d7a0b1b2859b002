"""Claude Code: `--output-format stream-json`, and the rows of its transcripts."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.apis import MESSAGES
from ctxd.apis.messages.anthropic import Anthropic, call_events
from ctxd.events import Author, Compacted, Event, Failure, ModelSeen, Prompt, ToolResult, Usage
from ctxd.formats.content import texts, words
from ctxd.formats.copies import field, with_copies, with_structured
from ctxd.formats.dialect import Dialect, LastFailure, attributed
from ctxd.formats.fields import Json, integer, mapping, name, positive
from ctxd.formats.slots import events_of
from ctxd.recent import Recent

_AUTHORS: dict[str, Author] = {"isCompactSummary": "model", "isSynthetic": "agent", "isMeta": "agent"}  # by flag
_EXIT_CODE = re.compile(r"Exit code (\d{1,5})\b\n?")


class _Agent:
    """The main conversation, or one sub-agent."""

    def __init__(self, last_failure: LastFailure) -> None:
        self.api = Anthropic(last_failure)
        self.started_as: str | None = None  # keeps a `[1m]` that the API's own name lacks
        self.model: str | None = None
        self.counted: tuple[str | None, list[Event]] | None = None  # the last message, and how its call ended
        self.window_full = False  # a stop reason has said so, and Claude Code will say it again


class ClaudeCode(Dialect):
    kinds = ("system", "assistant", "user", "stream_event", "result")

    def __init__(self, last_failure: LastFailure) -> None:
        super().__init__(last_failure)
        self._session: str | None = None
        self._agents = Recent[_Agent]()
        self._agent_ids = Recent[str]()  # by the call that started the sub-agent

    @staticmethod
    def ignores(kind: str, frame: Json) -> bool:
        """A streamed message comes again whole, but for its final usage."""
        inner = mapping(frame.get("event")).get("type")
        return kind == "stream_event" and inner not in ("message_start", "message_delta")

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        if kind == "result" and not ("subtype" in frame or "is_error" in frame):
            return None
        self._session = name(frame.get("session_id") or frame.get("sessionId")) or self._session
        agent_id = self._agent_id(frame)
        agent = self._agents.get((self._session, agent_id)) or _Agent(self.last_failure)
        self._agents.put((self._session, agent_id), agent)
        events: Sequence[Event]
        if kind == "stream_event":
            events = agent.api.read(frame["event"]["type"], frame["event"]) or []
            agent.window_full = any(isinstance(event, Failure) for event in events)
        elif kind == "assistant":
            events = self._assistant(frame, agent)
        elif kind == "user":
            events = _user(frame)
        elif kind == "system":
            events = self._system(frame, agent)
        else:
            events = self._result(frame, agent)
        return attributed(events, self._session, agent_id)

    def _agent_id(self, frame: Json) -> str | None:
        """Hooks know a sub-agent by its own id, but some frames give only the call that started it."""
        call, own = name(frame.get("parent_tool_use_id")), name(frame.get("agent_id") or frame.get("agentId"))
        if not call:
            return own or ("sidechain" if frame.get("isSidechain") is True else None)
        known = self._agent_ids.get(call) or own or call
        self._agent_ids.put(call, known)
        return known

    def _system(self, frame: Json, agent: _Agent) -> list[Event]:
        subtype = frame.get("subtype")
        if subtype == "task_started" and (task := name(frame.get("task_id"))):
            self._agent_ids.put(name(frame.get("tool_use_id")), task)
        if subtype == "init":
            self.last_failure.forget()
            agent.started_as = agent.model = name(frame.get("model"))
            return [ModelSeen(model=agent.model)]
        return [Compacted()] if subtype == "compact_boundary" else []

    def _assistant(self, frame: Json, agent: _Agent) -> Sequence[Event]:
        message = mapping(frame.get("message"))
        if any(frame.get(key) for key in ("error", "is_api_error_message", "isApiErrorMessage")):
            told, agent.window_full = agent.window_full, False
            events = self.last_failure.note(_failure(frame, words(message.get("content"))))
            return [] if told else events
        if message.get("model") == "<synthetic>":
            return []
        agent.model = name(message.get("model")) or agent.model
        events = events_of(MESSAGES, {"role": "assistant", "content": message.get("content")}, ("message",))
        # Each content block comes in a frame of its own, with the call's usage again.
        counted = (name(message.get("id")), call_events(message))
        if counted != agent.counted or not counted[0]:
            agent.counted = counted
            full = any(isinstance(event, Failure) for event in counted[1])
            events += [] if full and agent.window_full else counted[1]
            agent.window_full = full
        return attributed(events, model=agent.model)

    def _result(self, frame: Json, agent: _Agent) -> list[Event]:
        """Its usage is a sum over calls, but it is the one frame that states the window."""
        models = mapping(frame.get("modelUsage"))
        same = [model for model in models if model.removesuffix("[1m]") == agent.model]
        model = same[0] if len(same) == 1 else agent.started_as
        window = positive(mapping(models.get(model or "")).get("contextWindow"))
        events: list[Event] = [ModelSeen(model=model, window=window)] if window else []
        reason = words(frame.get("result")) or words(frame.get("errors"))
        if frame.get("is_error") is True and reason and not agent.window_full:
            events += self.last_failure.unless_repeated(_failure(frame, reason))
        agent.counted, agent.window_full = None, False
        self.last_failure.forget()
        return events


def _failure(frame: Json, message: str) -> Failure:
    code = name(frame.get("api_error") or frame.get("error"))
    return Failure(message=message, code=code, status=integer(frame.get("api_error_status")))


def _user(frame: Json) -> Sequence[Event]:
    content = mapping(frame.get("message")).get("content")
    events = events_of(MESSAGES, {"role": "user", "content": content}, ("message",))
    author = next((author for flag, author in _AUTHORS.items() if frame.get(flag)), None)
    found = [_with_exit_code(event) for event in events if isinstance(event, ToolResult)]
    prompts = [replace(event, author=author) for event in events if isinstance(event, Prompt)]
    return [*_with_own_copies(found, frame), *prompts] if found else prompts


def _with_own_copies(found: list[ToolResult], frame: Json) -> list[ToolResult]:
    """Claude Code repeats a result's text in a record of its own."""
    key = "toolUseResult" if "toolUseResult" in frame else "tool_use_result"
    detail = frame.get(key)
    places = [*texts(detail, (key,)), *texts(mapping(detail).get("content"), (key, "content"))]
    for keys in (("stdout",), ("stderr",), ("result",), ("file", "content"), ("task", "output")):
        places += field(detail, (key,), *keys)
    found = with_copies(found, places)
    if len({result.id for result in found}) > 1:
        return found
    blank = replace(found[0], text="", copies=())
    return with_structured(found, blank, mapping(detail).get("structuredContent"), (key, "structuredContent"))


def _with_exit_code(result: ToolResult) -> ToolResult:
    return replace(result, exit_code=stated_exit_code(result.text)[0]) if result.failed else result


def stated_exit_code(error: str) -> tuple[int | None, str]:
    """The exit code with which a failed command's text opens, and that opening."""
    stated = _EXIT_CODE.match(error)
    return (int(stated[1]), stated[0]) if stated else (None, "")


def usage_of(message: Json) -> Usage | None:
    """Of the call that gave this message; None for one that Claude Code made up."""
    usage = next(event for event in call_events(message) if isinstance(event, Usage))
    return replace(usage, model=name(message.get("model"))) if usage.input_tokens else None
