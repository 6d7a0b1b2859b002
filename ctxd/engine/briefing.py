"""Gathers what a brief needs from the store, and stores the brief."""

import os
from contextlib import suppress
from copy import copy

from ctxd.cuts import marks
from ctxd.cuts.marks import Link
from ctxd.engine.holding import Holder
from ctxd.engine.shorten import Shortener
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import Brief
from ctxd.logs import log
from ctxd.session import brief
from ctxd.session.session import Session
from ctxd.store import Store
from ctxd.tiers.focus import Focus


class Briefing:
    def __init__(self, store: Store, shortener: Shortener, holder: Holder) -> None:
        self._store = store
        self._shortener = shortener
        self._holder = holder
        self._lane = Lane("storing a request or a brief", width=2, deadline_s=10)

    async def write(self, session: Session, heir: str | None = None) -> Brief:
        """The session, or the `heir` that takes over from it, holds all that it links to.

        With a failing store there is still a brief, without links.
        """
        window, name = session.window, heir or session.name
        journal, limit = copy(session.record.journal), brief.limit_for(window.tokens if window else None)
        requests = journal.requests
        refs = [step.ref for step in (*journal.failures, *journal.outputs)] + [each.ref for each in requests]
        transcript = os.path.basename(journal.transcript or "")
        links = {*map(Link, filter(None, refs)), *([Link(transcript, is_transcript=True)] if transcript else [])}
        present = set((await self._holder.hold(name, links)).holding.held)
        if transcript not in present and not self._store.settings.remote:
            journal.transcript = None
        quotes = {}
        for step in journal.failures:
            if step.ref in present:
                with suppress(CtxdError):
                    focus = Focus(command=step.label, exit_code=step.exit_code, failed=True)
                    quotes[step.ref] = await self._shortener.excerpt(step.ref, brief.quote_room(limit), focus)

        def written(linked: set[str]) -> str:
            return brief.write(journal, brief.Stored({ref: self._store.path(ref) for ref in linked}, quotes), limit)

        # A request that the journal holds whole is stored only if this brief has to link to it.
        unstored = {each.whole_ref: each.text for each in requests if not each.ref}
        draft = written(present | set(unstored))
        for ref, request in unstored.items():
            if ref in draft and await self._put(request.encode(), name, "prompt"):
                present.add(ref)
        text = written(present)
        return Brief(text, await self._put(text.encode(), name, "brief"))

    async def take_in(self, session: Session, prompts: tuple[str, ...]) -> None:
        """Has the session hold the links of any brief among them, and stores those that its own brief will link to."""
        wholes = session.see_prompt(*prompts)
        await self._holder.see(session.name, {link for text in prompts for link in marks.in_words(text, "user")})
        for whole in wholes:
            await self._put(whole, session.name, "prompt")

    async def _put(self, data: bytes, session: str, kind: str) -> str | None:
        try:
            return await self._lane.in_thread(lambda: self._store.put(data, session=session, tool=kind))
        except CtxdError as error:
            log.warning("fallback", session=session, what=f"a {kind} was not stored", reason=str(error))
            return None
