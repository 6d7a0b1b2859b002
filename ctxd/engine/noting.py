"""Has a model write notes ahead of a cut, stores them, and finds them again. No request waits for any of it."""

from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from ctxd.budget.gauge import BYTES_PER_TOKEN, Gauge, window_of
from ctxd.budget.goal import CutGoal
from ctxd.config import Config
from ctxd.cuts import notes, question
from ctxd.cuts.cut import NO_CUT
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.plan import unnoted_loss
from ctxd.engine.delegate import MAX_SESSIONS_AT_ONCE, DelegateFailed
from ctxd.engine.sessions import Sessions
from ctxd.engine.shorten import DELEGATE
from ctxd.engine.stored_notes import StoredNotes
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import Noted, Question
from ctxd.logs import fault, log
from ctxd.session.names import Key
from ctxd.session.notes import Ask, Fullness, Notes, are_substantial, size_for
from ctxd.session.session import Session
from ctxd.text import clip, plain

_LEAST_LOSS_CHARS = 500  # of the thread, that notes are worth a call for
_PROMPT_SHARE = 0.6  # of a delegate's window. The rest is for the notes, and for the error in an estimate

Inputs = Callable[[], CutInputs]  # it blocks


class Noter:
    def __init__(self, stored: StoredNotes, sessions: Sessions, transcriber: Transcriber) -> None:
        self._stored, self._sessions, self._transcriber = stored, sessions, transcriber
        self._lane = Lane("preparing or storing notes", width=2, deadline_s=30)
        self._tasks: TaskGroup | None = None
        self._in_hand = 0

    async def run(self) -> None:
        """Lets the delegate be asked, until cancelled."""
        try:
            async with anyio.create_task_group() as self._tasks:
                await anyio.sleep_forever()
        finally:
            self._tasks = None

    async def question(self, session: Session, inputs: Inputs, size: int) -> Question | None:
        """The question for the agent's own model, if notes are due. `size` is the request's."""
        if not (due := session.notebook.weigh(size, by_own_model=True)):
            return None
        ask = await self._ask(session, await self._lane.in_thread(inputs), *due)
        return Question(ask.key, question.to_the_agent(ask.max_bytes)) if ask else None

    def delegate(self, session: Session, inputs: Inputs, size: int) -> None:
        """Returns at once."""
        has_slot = self._in_hand < MAX_SESSIONS_AT_ONCE  # else a later request asks
        if self._tasks and has_slot and (due := session.notebook.weigh(size, by_own_model=False)):
            self._in_hand += 1
            self._tasks.start_soon(self._delegate, session.key, inputs, session.room.config, *due)

    async def keep(self, session: Session, noted: Noted) -> None:
        """Stores the notes, if this session has asked for them and still awaits them."""
        if not (ask := next((each for each in session.record.notes.awaited if each.key == noted.id), None)):
            return
        text = clip(plain(noted.text).strip(), ask.max_bytes)
        written, failure = Notes(text, ask.reach), noted.failure or _fault_in(text, session.journal.notes)
        if not failure:
            try:
                await self._lane.in_thread(self._stored.keep, session.name, ask.key, written)
            except CtxdError as error:
                failure = f"they were not stored: {error}"
        session.notebook.see_answer(ask, None if failure else written, noted)
        about = {"session": session.name, "agent": session.agent}
        if failure:
            log.warning("notes_failed", **about, reason=failure, meanwhile="cuts go ahead without them")
        else:
            self._transcriber.see_notes(session, text)
            log.info("notes_written", **about, input_tokens=noted.input_tokens, output_tokens=noted.output_tokens)

    async def follow_rewinds(self, session: Session, indexed: IndexedHistory) -> None:
        """Keeps the notes of the session's briefs to those that apply to its latest history."""
        pacing = session.record.notes
        if pacing.written_for and notes.may_apply(pacing.written_for, indexed):
            session.notebook.see_rewound(False)
        elif pacing.written_for and not pacing.are_rewound:
            session.notebook.see_rewound(True)
            with suppress(CtxdError):
                found = await self._lane.in_thread(self._stored.find, session.record, indexed, NO_CUT)
                if found.notes:
                    session.notebook.see_latest(found.key, found.notes)

    async def _ask(self, session: Session, inputs: CutInputs, fullness: Fullness, goal: CutGoal) -> Ask | None:
        """Records that notes are asked for. None if a trial of the coming cut shows that it can do without."""
        indexed = inputs.indexed
        if await self._lane.in_thread(unnoted_loss, inputs, goal) < _LEAST_LOSS_CHARS:
            return None
        try:
            turn = await self._transcriber.secure(session, indexed, indexed.latest_step)
        except CtxdError:  # nor could notes be stored
            return None
        ask = Ask(notes.key_of(indexed), notes.reach_of(indexed, turn), fullness.max_bytes, fullness.now)
        if not session.notebook.see_asked(ask, fullness, indexed.history.other_bytes):
            return None
        log.info("notes_asked", session=session.name, agent=session.agent, tokens=fullness.tokens)
        return ask

    async def _delegate(self, key: Key, read: Inputs, config: Config, fullness: Fullness, goal: CutGoal) -> None:
        try:
            inputs = await self._lane.in_thread(read)
            async with self._sessions.pinned(key) as session:
                ask = await self._ask(session, inputs, fullness, goal)
            if ask:
                noted = await self._from_delegate(ask, inputs, config)
                async with self._sessions.pinned(key) as session:  # anew, as it may have been forgotten meanwhile
                    await self.keep(session, noted)
        except Exception as error:
            log.error("fallback", session=key[0], meanwhile="cuts go ahead without notes", **fault(error))
        finally:
            self._in_hand -= 1

    async def _from_delegate(self, ask: Ask, inputs: CutInputs, config: Config) -> Noted:
        async def prompt_within(window: int) -> str:
            sizes = min(ask.max_bytes, size_for(window)), int(_PROMPT_SHARE * window * BYTES_PER_TOKEN)
            return await self._lane.in_thread(question.to_a_delegate, inputs, *sizes)

        known = window_of(Gauge(model=config.delegate.model), Gauge(), config)
        failure = None
        try:
            written = await DELEGATE.take_notes(config.delegate, prompt_within, known.tokens if known else None)
        except DelegateFailed as error:
            written, failure = error.spent, str(error)
        text, read, wrote = written
        return Noted(id=ask.key, text=text, failure=failure, input_tokens=read, output_tokens=wrote)


def _fault_in(text: str, last: Notes | None) -> str | None:
    if not text:
        return "the answer was empty"
    is_too_short = last and not are_substantial(text) and are_substantial(last.text) and 2 * len(text) < len(last.text)
    return "the answer was too short to replace the last notes" if is_too_short else None
