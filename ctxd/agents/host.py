"""What an agent's hook translation may ask of the daemon, which makes every decision."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from ctxd.config import Config
from ctxd.events import Brief, Event, NotesIn, Outcome, ToolResult
from ctxd.history import History

if TYPE_CHECKING:  # `ctxd wrap` imports this at its start
    from ctxd.session.handoff import Carried
    from ctxd.session.wishes import Wish


class Host(Protocol):
    @property
    def config(self) -> Config: ...

    async def submit(self, event: Event) -> Outcome:
        """Track the event, and tier it if it is a result. A signal is given once: deliver it or it is gone."""

    async def brief(self, session: str, agent: str | None, history: History | None, notes: NotesIn) -> Brief | None:
        """The brief as of now, with a link to the transcript of any `history`; None for an unknown session."""

    async def carry_on(
        self, session: str, folder: str, notes: NotesIn, wish: Wish, program: str | None
    ) -> Carried | None:
        """Has a session that is just beginning take over from another of its project's."""

    async def cut_at(self, session: str, agent: str | None = None) -> int | None:
        """The size in tokens at which a cut is due; None where none will be made."""

    async def notes_are_due(self, session: str, agent: str | None, *, by_own_model: bool) -> bool:
        """Whether a cut is near, and the agent's own model or else the delegate may be asked for notes."""


class Disabled:
    """The host of a hook that runs under CONTEXT_MODE_DISABLED. The session is tracked, and no text changes."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.config = replace(host.config, history=replace(host.config.history, enabled=False))
        self.brief, self.carry_on = host.brief, host.carry_on

    async def cut_at(self, session: str, agent: str | None = None) -> int | None:
        return None

    async def notes_are_due(self, session: str, agent: str | None, *, by_own_model: bool) -> bool:
        return False

    async def submit(self, event: Event) -> Outcome:
        if isinstance(event, History):
            return Outcome()
        return await self._host.submit(replace(event, keep="disabled") if isinstance(event, ToolResult) else event)
