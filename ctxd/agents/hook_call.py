"""What all agents' hooks share: submitting events to the engine, and wording the reply."""

from collections.abc import Callable
from typing import Any, Literal

from anyio import to_thread
from msgspec.structs import replace

from ctxd.agents import TITLES, WRAPPABLE
from ctxd.agents.host import Host
from ctxd.errors import CtxdError
from ctxd.events import (
    AgentLimit,
    Compacted,
    Event,
    Failure,
    Keep,
    ModelSeen,
    NotesIn,
    Outcome,
    Prompt,
    Question,
    Said,
    ToolCall,
    ToolResult,
)
from ctxd.formats.calls import tool_call
from ctxd.formats.content import with_outputs_replaced
from ctxd.formats.fields import Json, name, positive, string
from ctxd.history import History
from ctxd.refs import to_bytes
from ctxd.session import handoff
from ctxd.session.wishes import wish_in


class HookCall:
    """Submits events under one session, and keeps what the model and the user should be told."""

    def __init__(
        self,
        host: Host,
        program: str,
        session: object,
        *,
        agent: object = None,
        model: object = None,
        cwd: object = None,
    ) -> None:
        if not (session_id := name(session)):
            raise CtxdError("the hook's payload names no session")
        self._host, self.config, self.program, self.session = host, host.config, program, session_id
        self.agent, self.model, self.cwd = name(agent), name(model), name(cwd)
        self.cut_bytes: int | None = None  # where the agent cuts a result after its hook has run
        self.notice: str | None = None  # for the model: the brief, or the latest signal's message
        self.line: str | None = None  # for the user
        self.way_out: str | None = None  # that line, where it tells what to do at a usage limit
        self.has_cuts = False  # cuts will make room, so nobody is told to hurry or to hand off
        self.must_fit = False  # no cut can be made just now
        self.takes_long_notice = False  # one of 20 KB would reach the model whole

    @classmethod
    def of_command_hook(cls, host: Host, program: str, payload: Json) -> "HookCall":
        """From the fields that the hooks of Claude Code, Codex and Gemini CLI share."""
        agent, model, cwd = payload.get("agent_id"), payload.get("model"), payload.get("cwd")
        return cls(host, program, payload.get("session_id"), agent=agent, model=model, cwd=cwd)

    @property
    def may_cut(self) -> bool:
        return self.config.history.enabled

    async def submit(self, event: Event) -> Outcome:
        event = replace(event, session=self.session, agent=self.agent, program=self.program)
        outcome = await self._host.submit(replace(event, model=self.model or event.model, cwd=self.cwd))
        if isinstance(event, Failure):
            self.line = self.way_out = self.way_out_of(f"{event.code} {event.message}")
        if (signal := outcome.signal) and signal.signal == "cut":
            self.line = signal.message
        elif signal and not self.has_cuts:
            self.notice, self.line = handoff.for_the_model(signal), handoff.for_the_user(signal)
        if outcome.advice and outcome.advice not in (self.notice or ""):  # a result may have several texts
            self.notice = "\n\n".join(filter(None, (self.notice, outcome.advice)))
        return outcome

    async def window(self, tokens: object, limit: AgentLimit | None = None) -> None:
        if (window := positive(tokens)) or limit:
            await self.submit(ModelSeen(window=window, limit=limit))

    async def cut_at(self) -> int | None:
        return await self._host.cut_at(self.session, self.agent)

    async def notes_are_due(self, *, can_ask: bool) -> bool:
        """`can_ask` says that the plugin can ask this conversation's model. If so, it is to send the history."""
        return await self._host.notes_are_due(self.session, self.agent, by_own_model=can_ask)

    async def question(self, history: History, *, can_ask: bool) -> Question | None:
        """It takes as long as a cut, so the agent must not wait for it."""
        want: Literal["question", "delegate"] = "question" if can_ask else "delegate"
        return (await self.submit(replace(history, want=want, results_seen=True))).question

    async def prompt(self, text: object, window: tuple[bytes, ...] = ()) -> None:
        """A new session that opens with "continue" gets the brief of an earlier one as the notice."""
        if not (asked := string(text)).strip():
            return
        wish = wish_in(asked, TITLES) if self.cwd and not self.agent else None
        notes: NotesIn = "whole" if self.takes_long_notice else "fitted"
        if wish and (carried := await self._host.carry_on(self.session, string(self.cwd), notes, wish, self.program)):
            self.notice, self.line = carried.text or self.notice, carried.line
        await self.submit(Prompt(text=asked, window=window))

    async def said(self, text: object) -> None:
        if string(text).strip():
            await self.submit(Said(text=string(text)))

    async def compacted(self, id: str | None = None, history: Callable[[], History] | None = None) -> None:
        """The brief becomes the notice, once for each `id`. It links to the `history`, which is read in a thread."""
        if (await self.submit(Compacted(id=id))).repeat:
            return
        removed = await to_thread.run_sync(history) if history else None
        brief = await self._host.brief(self.session, self.agent, removed, "none")
        self.notice = brief.text if brief else None

    async def tier(self, result: ToolResult, text: str, whole: str | None = None) -> str | None:
        """The replacement for `text`. `whole` is the full output, where the agent has cut it to `text`."""
        shown_bytes = None if whole is None else len(to_bytes(text))
        if self.cut_bytes and len(text) > self.cut_bytes:
            shown_bytes = self.cut_bytes
        outcome = await self.submit(
            replace(result, text=whole or text, shown_bytes=shown_bytes, must_fit=self.must_fit)
        )
        return outcome.replacement

    async def tier_content(self, result: ToolResult, content: object) -> Any:
        """A string or a list of blocks with its texts replaced; None when none is."""
        return await with_outputs_replaced(content, lambda text: self.tier(result, text))

    async def note(self, result: ToolResult, text: str, keep: Keep = "not replaceable") -> None:
        """Tell of a result that stays as it is."""
        await self.submit(replace(result, text=text, keep=keep))

    def way_out_of(self, failure: str) -> str | None:
        """A line that tells the user how to go on in another agent, if this one has reached a usage limit."""
        return handoff.at_a_usage_limit(failure, [each for each in WRAPPABLE if each != self.program])

    def hook_reply(self, event: str, **fields: object) -> Json | None:
        """A reply in the command-hook format that Claude Code, Codex and Gemini CLI share."""
        output = reply_of(**fields)
        return reply_of(hookSpecificOutput=output and {"hookEventName": event, **output}, systemMessage=self.line)


def call_in(payload: Json) -> ToolCall:
    """The call that a command hook of Claude Code or Codex tells of."""
    return tool_call(payload.get("tool_use_id"), payload.get("tool_name"), payload.get("tool_input"))


def result_of(call: ToolCall, *, exit_code: int | None = None, failed: bool = False) -> ToolResult:
    """A result that lacks only its text."""
    return ToolResult(
        text="", id=call.id or None, tool=call.tool, command=call.command, path=call.path,
        input=call.input, patched=call.patched, exit_code=exit_code, failed=failed,
    )  # fmt: skip


def reply_of(**fields: object) -> Json | None:
    """The fields that are set; None, which asks nothing of the agent, when none is."""
    return {key: value for key, value in fields.items() if value is not None} or None
