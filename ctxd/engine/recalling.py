"""Adds to a user's new message the passages of the transcript that it concerns, where those have left the window."""

from collections.abc import Iterable

import anyio
from msgspec.structs import replace

from ctxd.agents.judge import JUDGE
from ctxd.cuts import remedies
from ctxd.cuts.cut import Answers, Cut, show
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.loads import load_of
from ctxd.cuts.speakers import unanswered_message
from ctxd.cuts.view import View
from ctxd.engine.cutting import Cutter
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.workers import Lane
from ctxd.events import Prompt
from ctxd.history import typed_in
from ctxd.logs import cause, log
from ctxd.matching import query, recall
from ctxd.refs import to_bytes
from ctxd.session.session import Session
from ctxd.store import Store, transcripts
from ctxd.store.files import read_file
from ctxd.transcript import form

MAX_READ_BYTES, MAX_LINKED_BYTES = 2 * 2**20, 2**17  # from the transcript's end, and from the start of a long text


class Recaller:
    """Whatever fails, the message goes as it is."""

    def __init__(self, store: Store, cutter: Cutter, transcriber: Transcriber) -> None:
        self._store, self._cutter, self._transcriber = store, cutter, transcriber
        self._lane = Lane("recalling earlier passages", width=2, deadline_s=2)

    async def for_history(
        self, session: Session, indexed: IndexedHistory, view: View, start: int, answers: Answers
    ) -> View | None:
        """The view with the notice, which is stored as a part of its cut. Messages before `start` have been sent."""
        cut, messages = view.cut, indexed.history.messages
        was_refused = cut.tried and remedies.is_new(cut, indexed)
        if was_refused or not (cut.brief or cut.edits or session.room.has_made_room):
            return None
        if not (found := unanswered_message(indexed, start)):
            return None
        index, spot, typed = found
        if spot[0] in cut.recalled or spot[1] in cut.edits.get(spot[0], ()) or cut.removes(indexed, index):
            return None
        sent = (each.message for at, each in enumerate(view.shown) if at not in indexed.unshown)
        window = [messages[each] if isinstance(each, int) else each for each in sent if each is not None]
        if not (notice := await self._notice(session, typed, window, messages)):
            return None

        def with_cut(new: Cut) -> View:
            shown = [*view.shown[:index], show(indexed, index, new, answers), *view.shown[index + 1 :]]
            return replace(view, cut=new, shown=shown)

        def keep(new: Cut) -> Cut:
            anyio.from_thread.check_cancelled()  # past the deadline the request has gone on without it
            return self._cutter.store(session.name, new)

        wanted = with_cut(cut.with_recalled(indexed, spot, notice))
        if not session.room.is_within_caps(indexed.history, load_of(indexed, wanted.cut, wanted.shown)):
            return None
        try:
            stored = with_cut(await self._lane.in_thread(keep, wanted.cut))
        except Exception as error:
            log.warning("recall_failed", session=session.name, **cause(error))
            return None
        session.meter.see_recalled(stored.shown[index].size - view.shown[index].size)
        return stored

    async def for_prompt(self, session: Session, prompt: Prompt) -> str | None:
        """The notice, for an agent that adds it to the message itself, and keeps it."""
        if not (prompt.window and session.room.has_made_room):
            return None
        return await self._notice(session, typed_in(JUDGE.passages(prompt.text)), prompt.window, prompt.window)

    async def _notice(
        self, session: Session, message: str, window: Iterable[bytes], history: Iterable[bytes]
    ) -> str | None:
        def search(ref: str, room: int) -> str | None:
            latest = query.readable(transcripts.end_of(self._store.files, ref, MAX_READ_BYTES))
            entries, read = list(form.read(latest)), self._linked
            return recall.notice(message, entries, read, recall.Messages(window), recall.Messages(history), room)

        try:
            if (room := session.room.room_to_recall) <= 0 or not recall.is_worth_a_search(message):
                return None
            await self._transcriber.catch_up(session)
            notice = await self._lane.in_thread(search, session.transcript_ref()[0], room)
        except Exception as error:
            log.warning("recall_failed", session=session.name, **cause(error))
            return None
        if notice:
            log.info("recalled", session=session.name, agent=session.agent, size=len(to_bytes(notice)))
        return notice

    def _linked(self, ref: str) -> str:
        return query.readable(read_file(self._store.path(ref), count=MAX_LINKED_BYTES) or b"")
