"""Fits a history to the window: repeats what the model has seen, shortens what is new, and cuts when that is due."""

from collections.abc import Callable
from functools import partial

import anyio
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts import after_break, originals, remedies
from ctxd.cuts.cut import Answers, in_order, kept, show_from, size_of
from ctxd.cuts.indexed import MADE_UP_ID, IndexedHistory, Malformed
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.loads import load_of
from ctxd.cuts.speakers import heard_in, last_words
from ctxd.cuts.view import Holding, View, Views
from ctxd.engine.briefing import Briefing
from ctxd.engine.cutting import Cutter, TooLarge
from ctxd.engine.healing import Attempt, Healer
from ctxd.engine.holding import Held, Holder
from ctxd.engine.noting import Noter
from ctxd.engine.reading import Reader, Reading, answer_key, from_memory
from ctxd.engine.recalling import Recaller
from ctxd.engine.results import Results
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import Notice, Outcome, Question, Said
from ctxd.history import History
from ctxd.logs import cause, log
from ctxd.session.session import Session
from ctxd.store import Store

_ON_LOOP_BYTES = 2**16  # for fewer, handing the work to a thread would take longer than doing it
_REMEMBERED_ANSWERS = 32
_ASIDES = ("repeat", "try break", "question", "delegate")  # requests that are not turns of the conversation
_RESULTS_PER_TURN = 64  # before other connections get a turn


class Fitter:
    def __init__(
        self, store: Store, holder: Holder, briefing: Briefing, results: Results, noter: Noter, transcriber: Transcriber
    ) -> None:
        self._transcriber = transcriber
        self._lane = Lane("fitting a history", width=4, deadline_s=30)
        self._views = Views()
        self._cutter = Cutter(store, self._lane, transcriber)
        self._reader = Reader(store, self._cutter, holder)
        self._holder = holder
        self._briefing = briefing
        self._results = results
        self._noter = noter
        self.recaller = Recaller(store, self._cutter, transcriber)
        self.healer = Healer()
        self.in_hand = 0  # how many histories are being fitted

    async def fit(self, session: Session, history: History) -> Outcome:
        self.in_hand += 1
        try:
            return await self._fit(session, history)
        except Exception as error:  # to send the whole history now would undo what the model has seen, and overflow
            log.error("fallback", session=session.name, meanwhile="the edits in memory are repeated", **cause(error))
            session.books.see_fallback()
            return Outcome(messages=in_order(from_memory(history, self._last_view(session, history))))
        finally:
            self.in_hand -= 1

    async def _fit(self, session: Session, history: History) -> Outcome:
        is_turn = history.want not in _ASIDES
        last = self.healer.take_last(session) if is_turn else None
        try:
            view = self._last_view(session, history)
            reading = await self._lane.in_thread(self._reader.read, session.name, history, view, last)
        except Malformed as error:
            return _passed(session, "history_malformed", str(error), None)
        if is_turn:
            reading = await self._take_in(session, reading)
        indexed, view = reading.indexed, await self._view_of(reading)
        if history.want in ("question", "delegate"):
            return Outcome(question=await self._have_notes_written(session, indexed, view))
        if history.want == "try break":
            return Outcome(would_cut=await self._would_cut_after_break(session, indexed, view))
        held = await self._hold(session, indexed, view, reading.stamp)
        if history.warms_cache:
            session.meter.breaks.renew(indexed.digest(1))
        if history.want in ("repeat", "shorten"):
            if is_turn or history.results_seen:  # a plugin tells of a resumed session so
                self._transcriber.see_history(session, indexed, reading.start if is_turn else 0)
            return Outcome(messages=in_order(view.shown), signal=session.meter.threshold() if is_turn else None)
        self._views.put(session.key, view := replace(view, holding=held.holding))
        outcome = await self._make_room(session, reading, view, starts_afresh=held.needs_new_cut)
        self.healer.see_request(session, Attempt.of(indexed, self._views.get(session.key).cut, reading.answers, last))
        await self._noter.follow_rewinds(session, indexed)
        if not history.results_seen and session.notebook.due(by_own_model=False):  # a plugin asks by itself
            await self._have_notes_written(session, indexed, self._views.get(session.key))
        return outcome

    def _last_view(self, session: Session, history: History) -> View:
        return View() if history.want == "shorten" else self._views.get(session.key)

    async def _view_of(self, reading: Reading) -> View:
        """What the model is sent unless there is a new cut."""
        indexed, view, start = reading.indexed, reading.view, reading.start
        show = partial(show_from, indexed, start, reading.cut, reading.answers)
        is_small = sum(map(len, indexed.history.messages[start:])) < _ON_LOOP_BYTES
        shown = view.shown[:start] + (show() if is_small else await self._lane.in_thread(show))
        recent = dict(list((view.settled | reading.settled).items())[-_REMEMBERED_ANSWERS:])
        return replace(
            view, hashes=indexed.hashes, outlines=indexed.outlines, shown=shown, cut=reading.cut, settled=recent
        )

    async def _make_room(self, session: Session, reading: Reading, view: View, *, starts_afresh: bool) -> Outcome:
        """Cuts if that is due, and then adds any recalled passages."""
        indexed, history, is_cut = reading.indexed, reading.indexed.history, False
        if starts_afresh:
            history, view = replace(history, want="cut"), replace(view, cut=view.cut.undone())
        remedy = remedies.still_to_plan(view.cut, indexed)
        if remedy == "brief alone" and not view.goal:
            history = replace(history, want="cut")
        is_just_cut = reading.cut.is_planned and reading.cut.length >= indexed.firm_length
        is_just_cut |= remedies.recalls_anew(reading.cut, indexed) and reading.cut.length == indexed.length
        gap = session.meter.breaks.see_request(indexed.history, indexed.digest(1), len(indexed.steps))
        load, is_cold = load_of(indexed, reading.cut, view.shown), session.meter.breaks.is_cold(gap)
        goal = session.meter.see_history(history, load, is_just_cut=is_just_cut, is_cold=is_cold)
        if remedy not in (None, "undo"):
            goal = view.goal or goal  # the refused cut has put the estimate out
        try:
            if goal and not remedies.is_put_off(view.cut, indexed, goal):
                outcome = await self._cut(session, reading, view, goal)
            else:
                outcome = Outcome(messages=in_order(view.shown), signal=session.meter.threshold())
            is_cut = bool(outcome.signal and outcome.signal.signal == "cut")
        finally:
            if not is_cut:  # a cut gives the history to the transcript itself
                self._transcriber.see_history(session, indexed, reading.start)
        sent = self._views.get(session.key) if is_cut else view
        if gap:
            session.meter.breaks.see_sent(history.branch, after_break.prefix_of(indexed, view.shown, sent.shown))
        if history.want == "fit" and not outcome.notice:
            start = 0 if is_cut else reading.start
            if recalling := await self.recaller.for_history(session, indexed, sent, start, reading.answers):
                self._views.put(session.key, recalling)
                return replace(outcome, messages=in_order(recalling.shown))
        return outcome

    def _inputs(
        self, session: Session, indexed: IndexedHistory, view: View, answers: Answers | None = None
    ) -> Callable[[], CutInputs]:
        """To be called in a thread."""
        return partial(self._reader.inputs, session, self._transcriber.path(session), indexed, view, answers)

    async def _have_notes_written(self, session: Session, indexed: IndexedHistory, view: View) -> Question | None:
        inputs = self._inputs(session, indexed, view)
        if indexed.history.want == "question":
            question = await self._noter.question(session, inputs, size_of(indexed, view.shown))
            if question:
                session.meter.breaks.renew(indexed.digest(1))
            return question
        self._noter.delegate(session, inputs, size_of(indexed, view.shown))
        return None

    async def _would_cut_after_break(self, session: Session, indexed: IndexedHistory, view: View) -> bool:
        gap = session.meter.breaks.see_request(indexed.history, indexed.digest(1), len(indexed.steps))
        session.meter.breaks.see_sent(indexed.history.branch, after_break.prefix_of(indexed, view.shown, view.shown))
        if not (
            session.meter.breaks.is_cold(gap) and (goal := session.room.trial_after_break(size_of(indexed, view.shown)))
        ):
            return False
        inputs = self._inputs(session, indexed, view)
        return await self._lane.in_thread(lambda: after_break.plan(inputs(), goal)) is not None

    async def _hold(self, session: Session, indexed: IndexedHistory, view: View, stamp: int | None) -> Held:
        given = {link for outline in indexed.outlines for link in outline.links}
        added = {link for each in view.shown for link in each.links}
        if self._holder.is_current(view.holding, given | added, stamp):
            return Held(view.holding)
        for ref in await self._holder.missing_transcripts(added - given):
            await self._transcriber.restore(session, ref, indexed)
            view = replace(view, holding=Holding())
        return await self._holder.hold(session.name, given, added, view.holding, originals.of_parts(indexed, view.cut))

    async def _take_in(self, session: Session, reading: Reading) -> Reading:
        """Tells the session what is new, and adds its answers. An older result has been seen whole, and stays so."""
        indexed, history = reading.indexed, reading.indexed.history
        indexes = kept(indexed, reading.cut, reading.start)
        # Until the session knows of any work, the older results are new to it too.
        is_joining = not (session.record.journal.first and session.record.journal.steps)
        heard = heard_in(indexed, indexes, reading.exchanges)
        await self._briefing.take_in(session, heard, from_start=not reading.start and history.want != "shorten")
        if said := last_words(indexed, indexes):
            session.see(Said(text=said))
        answers, settled = dict(reading.answers), dict(reading.settled)
        for count, (spot, exchange) in enumerate(() if history.results_seen else reading.exchanges.items(), 1):
            if count % _RESULTS_PER_TURN == 0:
                await anyio.lowlevel.checkpoint()
            is_old = indexed.age(exchange.index) > 0
            if history.want != "shorten" and is_old:
                if is_joining:
                    session.see_past_result(exchange.result)
                continue
            result = replace(exchange.result, agent=history.agent, cwd=history.cwd, link_tool=indexed.link_tool)
            if history.want == "shorten" and result.id and result.id.startswith(MADE_UP_ID):
                result = replace(result, id=None)  # it counts turns, and the server holds the earlier ones
            if reading.cut.caution.whole_from is not None or (exchange.call is None and history.want != "shorten"):
                # A shorter result has been refused, or this one's call is unknown and may have been a read.
                result = replace(result, keep=result.keep or "not replaceable")
            if text := await self._results.in_history(session, result, may_warn=not is_old):
                answers[spot] = text
                if key := answer_key(result):
                    settled[key] = text
        return replace(reading, answers=answers, settled=settled)

    async def _cut(self, session: Session, reading: Reading, view: View, goal: CutGoal) -> Outcome:
        uncut = partial(Outcome, messages=in_order(view.shown))
        answers = None if reading.start or reading.cut.brief else reading.answers  # if they are of every message
        try:
            inputs = await self._lane.in_thread(self._inputs(session, reading.indexed, view, answers))
            made = await self._cutter.cut(session, inputs, goal, reading.start)
        except TooLarge as error:
            return _passed(session, "history_too_large", f"no cut can make it fit: {error}", in_order(view.shown))
        except CtxdError as error:
            log.warning("cut_failed", session=session.name, agent=session.agent, reason=str(error))
            session.books.see_fallback()
            return uncut(signal=session.meter.threshold(), notice=Notice("cut_failed", f"no room was made: {error}"))
        if not made:
            return uncut(signal=session.meter.threshold())
        cut, shown, signal = made
        holding = replace(view.holding, within={})
        self._views.put(session.key, replace(view, shown=shown, cut=cut, goal=goal, holding=holding))
        return Outcome(messages=in_order(shown), signal=signal)


def _passed(session: Session, code: str, why: str, messages: tuple[int | bytes, ...] | None) -> Outcome:
    log.warning(code, session=session.name, agent=session.agent, reason=why)
    return Outcome(messages=messages, notice=Notice(code, f"the history passes uncut: {why}"))
