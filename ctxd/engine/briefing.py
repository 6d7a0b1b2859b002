"""Gathers what a brief needs from the store, and stores the brief."""

from contextlib import suppress

from msgspec.structs import replace

from ctxd.agents.judge import JUDGE
from ctxd.cuts import marks
from ctxd.cuts.marks import Link
from ctxd.engine.holding import Holder
from ctxd.engine.shorten import Shortener
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import Brief, NotesIn, Prompt, ToolResult
from ctxd.history import Passage
from ctxd.logs import log
from ctxd.refs import ref_of, to_bytes, to_text
from ctxd.session import brief
from ctxd.session.brief_work import Stored
from ctxd.session.heard import Heard
from ctxd.session.session import Session
from ctxd.session.steps import Step
from ctxd.session.user_messages import UserMessage
from ctxd.store import Store, transcripts
from ctxd.store.files import explained
from ctxd.tiers.focus import Focus
from ctxd.transcript import drafts
from ctxd.transcript.thread import MAX_READ_BYTES, Thread


class Briefing:
    def __init__(self, store: Store, shortener: Shortener, holder: Holder, transcriber: Transcriber) -> None:
        self._transcriber = transcriber
        self._store = store
        self._shortener = shortener
        self._holder = holder
        self._lane = Lane("storing a request or a brief", width=2, deadline_s=10)

    async def write(self, session: Session, notes: NotesIn, heir: str | None = None) -> Brief:
        """The session, or the `heir` that takes over from it, holds all that it links to.

        With a failing store there is still a brief, without links.
        """
        name, journal, limit = heir or session.name, session.journal, brief.limit_for(session.room.window_tokens)
        requests, journal.notes = journal.requests, None if notes == "none" else journal.notes
        refs = [step.ref for step in (*journal.failures, *journal.outputs)] + [each.ref for each in requests]
        present = set((await self._holder.hold(name, set(map(Link, filter(None, refs))))).holding.held)
        journal.transcript, words = None, None
        with suppress(CtxdError):
            if await self._transcriber.secure(session):
                journal.transcript = self._transcriber.path(session)
                words = (await self._lane.in_thread(self._thread_in, session.transcript_ref()[0], requests)).within
        journal.failures = tuple([await self._with_quote(step, present, limit) for step in journal.failures])

        def written(linked: set[str]) -> str:
            stored = Stored({ref: self._store.path(ref) for ref in linked})
            return brief.write(journal, stored, limit, words, whole_notes=notes == "whole")

        # A text that the journal holds whole is stored only if this brief has to link to it.
        unstored = {each.whole_ref: (each.text, "prompt") for each in requests if not each.ref}
        if journal.notes:
            unstored[ref_of(to_bytes(journal.notes.text))] = journal.notes.text, "brief"
        draft = written(present | set(unstored))
        for ref, (whole, kind) in unstored.items():
            if ref in draft and await self._put(whole.encode(), name, kind):
                present.add(ref)
        text = written(present)
        if journal.transcript and not heir:
            self._transcriber.mark(session, drafts.mark("a brief was written", brief=text))
        return Brief(text, await self._put(text.encode(), name, "brief"))

    async def take_in_prompt(self, session: Session, prompt: Prompt) -> None:
        """The session also holds the links of any brief in it."""
        heard, texts = Heard(), (*prompt.earlier, prompt.text)
        for passages in [(Passage(prompt.author, prompt.text),)] if prompt.author else JUDGE.in_a_row(texts):
            heard.add_text(passages, JUDGE)
        await self.take_in(session, heard, from_start=bool(prompt.earlier))
        links = {link for text in texts for link in marks.in_words(text, "user")}
        await self._holder.see(session.name, links)

    async def take_in_replies(self, session: Session, result: ToolResult) -> None:
        heard = Heard()
        heard.add_result(result, JUDGE)
        if heard.messages:
            await self.take_in(session, heard)

    async def take_in(self, session: Session, heard: Heard, *, from_start: bool = False) -> None:
        """Stores the messages that the session's brief will link to."""
        for whole in session.hear(heard, from_start=from_start):
            await self._put(whole, session.name, "prompt")

    def _thread_in(self, ref: str, requests: list[UserMessage]) -> Thread:
        with explained(f"read {self._store.path(ref)}"):
            return Thread(to_text(transcripts.end_of(self._store.files, ref, MAX_READ_BYTES)), requests)

    async def _with_quote(self, failure: Step, present: set[str], max_bytes: int) -> Step:
        if failure.ref in present:
            with suppress(CtxdError):
                focus = Focus(command=failure.label, exit_code=failure.exit_code, failed=True)
                quote = await self._shortener.excerpt(failure.ref, brief.quote_room(max_bytes), focus)
                return replace(failure, quote=quote)
        return failure

    async def _put(self, data: bytes, session: str, kind: str) -> str | None:
        try:
            return await self._lane.in_thread(lambda: self._store.put(data, session=session, tool=kind))
        except CtxdError as error:
            log.warning("fallback", session=session, what=f"a {kind} was not stored", reason=str(error))
            return None
