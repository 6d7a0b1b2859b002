"""Fits a history to the window: repeats what the model has seen, shortens what is new, and cuts when that is due."""

import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial

import anyio
from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import Goal
from ctxd.config import DelegateSettings
from ctxd.cuts import transcript
from ctxd.cuts.conversation import MADE_UP_ID, Conversation, Exchange, Malformed, Spot
from ctxd.cuts.cut import NO_CUT, Cut, Shown, kept, newest_that_fits, show
from ctxd.cuts.material import Material
from ctxd.cuts.plan import Plan, plan
from ctxd.cuts.speech import last_words, requests_in
from ctxd.cuts.stubs import Links
from ctxd.cuts.view import Settled, View, Views
from ctxd.engine.delegate import SELECTION_BYTES, DelegateFailed
from ctxd.engine.shorten import DELEGATE
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError, StoreError
from ctxd.events import Notice, Outcome, Said, ToolResult
from ctxd.history import History
from ctxd.logs import cause, log
from ctxd.refs import ref_of, to_bytes, to_text
from ctxd.session.session import Session
from ctxd.store import Store
from ctxd.text import clip
from ctxd.tiers import policy

MAX_CUTS = 64  # that are kept for a session; a rewind past them is cut anew
MAX_NOTES_WAIT_S = 3.0
_NOTES_BYTES = 600
_ON_LOOP_BYTES = 2**16  # for fewer, handing the work to a thread would take longer than doing it
_REMEMBERED_ANSWERS = 32
_RESULTS_PER_TURN = 64  # before other connections get a turn
_KIND = "cut"

Arrive = Callable[[ToolResult], Awaitable[Outcome]]


class _Reading(Struct, frozen=True):
    """A history, and what the store says of the part that the agent's view does not cover."""

    conversation: Conversation
    cut: Cut
    start: int  # of that part
    exchanges: dict[Spot, Exchange]
    answers: dict[Spot, str]
    settled: Settled
    generation: str
    problem: str | None  # with the pairing of calls and results


class Fitter:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lane = Lane("fitting a history", width=4, deadline_s=30)
        self._views = Views()

    async def fit(self, session: Session, history: History, arrive: Arrive, delegate: DelegateSettings) -> Outcome:
        """`arrive` answers a result that the model has yet to see."""
        try:
            return await self._fit(session, history, arrive, delegate)
        except Exception as error:  # to send the whole history now would undo what the model has seen, and overflow
            log.error("fallback", session=session.name, meanwhile="the edits in memory are repeated", **cause(error))
            session.see_fallback()
            view = View() if history.want == "shorten" else self._views.get((session.name, session.agent))
            return Outcome(messages=_messages(_from_memory(history, view)))

    async def _fit(self, session: Session, history: History, arrive: Arrive, delegate: DelegateSettings) -> Outcome:
        key = session.name, session.agent
        view = View() if history.want == "shorten" else self._views.get(key)
        try:
            reading = await self._lane.in_thread(self._read, session.name, history, view)
        except Malformed as error:
            return _passed(session, "history_malformed", str(error), None)
        conversation, answers = reading.conversation, dict(reading.answers)
        is_turn = history.want != "repeat" and not reading.problem  # of the conversation, for the session to note
        settled = reading.settled | (await self._take_in(session, reading, answers, arrive) if is_turn else {})
        shown = view.shown[: reading.start]
        if sum(map(len, history.messages[reading.start :])) < _ON_LOOP_BYTES:
            shown += _show(conversation, reading.start, reading.cut, answers)
        else:
            shown += await self._lane.in_thread(_show, conversation, reading.start, reading.cut, answers)
        if reading.problem:
            return _passed(session, "history_malformed", reading.problem, _messages(shown))
        if history.want in ("repeat", "shorten"):
            return Outcome(messages=_messages(shown), signal=session.threshold() if is_turn else None)
        recent = dict(list((view.settled | settled).items())[-_REMEMBERED_ANSWERS:])
        view = View(conversation.hashes, conversation.outlines, shown, reading.cut, recent, reading.generation)
        self._views.put(key, view)
        is_just_cut = reading.cut.length >= conversation.firm_length
        if not (goal := session.see_history(history, _size(history, shown), is_just_cut=is_just_cut)):
            return Outcome(messages=_messages(shown), signal=session.threshold())
        try:
            return await self._cut(session, conversation, view, goal, delegate)
        except CtxdError as error:
            log.warning("cut_failed", session=session.name, agent=session.agent, reason=str(error))
            session.see_fallback()
            notice = Notice("cut_failed", f"no room was made: {error}")
            return Outcome(messages=_messages(shown), signal=session.threshold(), notice=notice)

    async def keep_transcript(self, session: Session, history: History) -> None:
        """Stores all of a history that the agent is about to drop by itself, for the brief to link to."""

        def keep(earlier: str | None) -> str:
            conversation = Conversation(history, {})
            indexes = range(len(history.messages))
            texts = transcript.write(
                conversation, indexes, conversation.exchanges(indexes)[0], self._links(history), earlier
            )
            return self._store.path(self._put(session.name, texts)[0])

        try:
            session.see_transcript(await self._lane.in_thread(keep, session.record.journal.transcript))
        except CtxdError as error:
            log.warning("fallback", session=session.name, what="a transcript was not stored", reason=str(error))

    def _read(self, session: str, history: History, view: View) -> _Reading:
        conversation, generation = Conversation(history, view.known()), self._store.generation()
        if generation not in (view.generation, ""):  # the store was purged, so the view's links lead nowhere
            view = View()
        cut = NO_CUT if history.want == "shorten" else self._cut_for(session, conversation, view.cut)
        start = view.holds_until(conversation, cut)
        exchanges, problem = conversation.exchanges(kept(conversation, cut, start))
        if history.results_seen or history.want == "shorten":  # agents mend their own, and a server holds the calls
            problem = None
        answers, settled = self._earlier_answers(session, history, exchanges, view.settled)
        return _Reading(conversation, cut, start, exchanges, answers, settled, generation, problem)

    def _cut_for(self, session: str, conversation: Conversation, known: Cut) -> Cut:
        """The store is asked each time, as another process may have cut this history."""
        try:
            key = newest_that_fits(self._store.entry_keys(session, _KIND), conversation)
            stored = self._store.entry(session, _KIND, key) if key and key != known.key else None
        except StoreError as error:
            log.warning("cuts_not_read", session=session, reason=str(error), meanwhile="those in memory are repeated")
            stored = None
        if stored:
            return Cut.decoded(stored)
        return known if known.fits(conversation) else NO_CUT

    def _earlier_answers(
        self, session: str, history: History, exchanges: Mapping[Spot, Exchange], known: Settled
    ) -> tuple[dict[Spot, str], Settled]:
        if history.results_seen:
            return {}, {}
        keys = {spot: key for spot, exchange in exchanges.items() if (key := _answer_key(exchange.result))}
        settled = {key: known[key] for key in keys.values() if key in known}
        if unknown := [key for key in keys.values() if key not in known]:
            try:
                settled |= {key: first.text for key, first in self._store.settled_many(session, unknown).items()}
            except StoreError as error:
                log.warning("answers_not_read", session=session, reason=str(error))
        return {spot: text for spot, key in keys.items() if (text := settled.get(key))}, settled

    async def _take_in(self, session: Session, reading: _Reading, answers: dict[Spot, str], arrive: Arrive) -> Settled:
        """Tells the session what is new, and adds to `answers`. An older result has been seen whole, and stays so."""
        conversation, history = reading.conversation, reading.conversation.history
        indexes = kept(conversation, reading.cut, reading.start)
        # Until the session knows of any work, the older results are new to it too.
        is_joining = not (session.record.journal.first and session.record.journal.steps)
        if long_requests := session.see_prompt(*requests_in(conversation, indexes)):
            try:
                await self._lane.in_thread(self._put, session.name, long_requests, "prompt")
            except CtxdError as error:
                log.warning("fallback", session=session.name, what="a prompt was not stored", reason=str(error))
        if said := last_words(conversation, indexes):
            session.see(Said(text=said))
        settled: Settled = {}
        for count, (spot, exchange) in enumerate(() if history.results_seen else reading.exchanges.items(), 1):
            if count % _RESULTS_PER_TURN == 0:
                await anyio.lowlevel.checkpoint()
            result = replace(exchange.result, agent=history.agent, cwd=history.cwd, link_tool=history.link_tool)
            if history.want != "shorten" and conversation.age(conversation.index_of(spot[0])):
                if is_joining:
                    session.see_past_result(result)
                continue
            if history.want == "shorten" and result.id and result.id.startswith(MADE_UP_ID):
                result = replace(result, id=None)  # it counts turns, and the server holds the earlier ones
            if (text := (await arrive(result)).replacement) and (key := _answer_key(result)):
                settled[key] = text
            answers |= {spot: text} if text else {}
        return settled

    async def _cut(
        self, session: Session, conversation: Conversation, view: View, goal: Goal, delegate: DelegateSettings
    ) -> Outcome:
        began = time.perf_counter()
        material = await self._lane.in_thread(self._material, session.name, conversation, view)
        planned = await self._lane.in_thread(plan, material, goal)
        size = _size(conversation.history, planned.shown)
        if not goal.is_met_by(size):
            if goal.size <= goal.limit and goal.reason != "overflow":
                return Outcome(messages=_messages(view.shown), signal=session.threshold())
            sizes = (
                f"about {goal.tokens_of(min(size, goal.size)):,} tokens would be left, for a window of {goal.window:,}"
            )
            return _passed(session, "history_too_large", f"no cut can make it fit: {sizes}", _messages(view.shown))
        if planned.transcript and (notes := await _notes(session, planned, delegate)):
            planned = await self._lane.in_thread(plan, material, goal, notes)
        cut, shown = await self._lane.in_thread(self._keep, session.name, material, planned)
        self._views.put((session.name, session.agent), replace(view, shown=shown, cut=cut))
        if planned.transcript:
            session.see_transcript(self._store.path(planned.transcript))
        signal = session.see_cut(goal, _size(conversation.history, shown), planned.anchor)
        log.debug(
            "cut",
            session=session.name,
            stored=len(planned.originals),
            duration_ms=round(1000 * (time.perf_counter() - began)),
        )
        return Outcome(messages=_messages(shown), signal=signal)

    def _material(self, session: str, conversation: Conversation, view: View) -> Material:
        indexes = kept(conversation, view.cut)
        exchanges, _ = conversation.exchanges(indexes)
        answers, _ = self._earlier_answers(session, conversation.history, exchanges, view.settled)
        return Material(conversation, view.cut, indexes, exchanges, answers, self._links(conversation.history))

    def _keep(self, session: str, material: Material, planned: Plan) -> tuple[Cut, list[Shown]]:
        """First what the cut links to, and then the cut. If another request or process was first, its cut holds."""
        self._put(session, planned.originals)
        anyio.from_thread.check_cancelled()  # past the deadline the history has gone on uncut
        ours = planned.cut.encoded()
        if (first := self._store.keep_entry(session, _KIND, planned.cut.key, ours, keep=MAX_CUTS)) == ours:
            return planned.cut, planned.shown
        cut = Cut.decoded(first)
        return cut, _show(material.conversation, 0, cut, material.answers)

    def _put(self, session: str, originals: Iterable[bytes], tool: str = "history") -> list[str]:
        return self._store.put_many([(data, tool) for data in originals], session=session)

    def _links(self, history: History) -> Links:
        return Links(self._store.files.originals, history.link_tool)


async def _notes(session: Session, planned: Plan, settings: DelegateSettings) -> str:
    """A delegate's notes on the turns that leave, if it has some at once."""
    if not (settings.url or settings.command):
        return ""
    journal = session.record.journal
    request = journal.latest or journal.first
    ask = partial(DELEGATE.ask, settings, task=request.text if request else None, command=None, max_bytes=_NOTES_BYTES)
    try:
        with anyio.move_on_after(MAX_NOTES_WAIT_S):
            return clip(await ask(selection=clip(to_text(planned.originals[0]), SELECTION_BYTES)), _NOTES_BYTES)
        reason = f"a cut waits {MAX_NOTES_WAIT_S:g} s at most"
    except DelegateFailed as error:
        reason = str(error)
    log.warning("delegate_failed", session=session.name, reason=reason)
    return ""


def _answer_key(result: ToolResult) -> tuple[str, str] | None:
    if result.keep or not result.id or policy.is_too_small(result.text):
        return None
    return result.id, ref_of(to_bytes(result.text))


def _from_memory(history: History, view: View) -> list[Shown]:
    """The edits that an agent's last request had, found without the store."""
    conversation = Conversation(history, view.known())
    cut = view.cut if view.cut.fits(conversation) else NO_CUT
    start = view.holds_until(conversation, cut)
    exchanges, _ = conversation.exchanges(kept(conversation, cut, start))
    keys = {spot: _answer_key(exchange.result) for spot, exchange in exchanges.items()}
    answers = {spot: text for spot, key in keys.items() if key and (text := view.settled.get(key))}
    return view.shown[:start] + _show(conversation, start, cut, answers)


def _show(conversation: Conversation, start: int, cut: Cut, answers: Mapping[Spot, str]) -> list[Shown]:
    return [show(conversation, index, cut, answers) for index in range(start, len(conversation.places))]


def _size(history: History, shown: list[Shown]) -> int:
    return history.other_bytes + sum([each.size for each in shown])


def _messages(shown: list[Shown]) -> tuple[int | bytes, ...] | None:
    messages = tuple([each.message for each in shown if each.message is not None])
    return None if messages == tuple(range(len(shown))) else messages


def _passed(session: Session, code: str, why: str, messages: tuple[int | bytes, ...] | None) -> Outcome:
    log.warning(code, session=session.name, agent=session.agent, reason=why)
    return Outcome(messages=messages, notice=Notice(code, f"the history passes uncut: {why}"))
