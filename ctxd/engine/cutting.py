"""Makes a cut and stores it, and finds the stored one that applies to a history."""

import time

import anyio
import msgspec

from ctxd.budget.goal import CutGoal
from ctxd.cuts import after_break, originals, remedies, routine_only
from ctxd.cuts.account import Account, account_of
from ctxd.cuts.cut import NO_CUT, Cut, Shown, newest_that_fits, show_from
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.loads import load_of, plan_within_caps
from ctxd.cuts.plan import Plan
from ctxd.cuts.remedies import Complaint
from ctxd.engine.stored_notes import StoredNotes
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError, StoreError
from ctxd.events import NO_TOOL, Signal
from ctxd.logs import log
from ctxd.refs import ref_of
from ctxd.session.session import Session
from ctxd.store import Store
from ctxd.transcript import drafts

MAX_CUTS = 512  # that are kept for a session, with its sub-agents and branches; a rewind past them is cut anew
MAX_ACCOUNTS = 64  # the same, of what each did
_KIND, _ACCOUNT = "cut", "cut account"


class TooLarge(CtxdError):
    """No cut can make the history fit."""


def accounted(store: Store, session: str, key: str) -> tuple[Cut, Account] | None:
    """A stored cut and what it did, if both are still there. It blocks, and raises StoreError."""
    cut, account = (store.entry(session, kind, key) for kind in (_KIND, _ACCOUNT))
    try:
        return (Cut.decoded(cut), msgspec.json.decode(account, type=Account)) if cut and account else None
    except msgspec.DecodeError:  # `ctxd forget --text` may have taken one of its own words
        return None


def _plan(inputs: CutInputs, goal: CutGoal) -> Plan | None:
    if goal.reason == "break":
        return after_break.plan(inputs, goal)
    return routine_only.plan(inputs) if inputs.indexed.must_keep_turns else plan_within_caps(inputs, goal)


class Cutter:
    def __init__(self, store: Store, lane: Lane, transcriber: Transcriber) -> None:
        self._store = store
        self._lane = lane
        self._transcriber = transcriber

    async def cut(
        self, session: Session, inputs: CutInputs, goal: CutGoal, new_from: int
    ) -> tuple[Cut, list[Shown], Signal] | None:
        """None if it is not worth its price. Raises CtxdError.

        A cut that is made gives the transcript the messages that it lacks, which begin at the index `new_from`.
        """
        began = time.perf_counter()
        planned = await self._lane.in_thread(_plan, inputs, goal)
        size = load_of(inputs.indexed, planned.cut, planned.shown).weighed(goal.weights).size if planned else goal.size
        if not (planned and goal.is_met_by(size)):
            if goal.size <= goal.limit and goal.reason != "overflow":
                return None
            tokens = goal.tokens_of(min(size, goal.size))
            why = ", since the model could not follow a link" * (inputs.links.tool == NO_TOOL)
            raise TooLarge(f"about {tokens:,} tokens would be left, for a window of {goal.window:,}{why}")
        if planned.cut.brief:
            first_kept = inputs.indexed.index_of(inputs.earlier.gone[1])
            await self._transcriber.secure(session, inputs.indexed, min(first_kept, new_from))
        else:
            self._transcriber.see_history(session, inputs.indexed, new_from)
        cut, shown = await self._lane.in_thread(self._keep, session.name, inputs, planned)
        if inputs.notes.notes:
            session.notebook.see_latest(inputs.notes.key, inputs.notes.notes)
        load = load_of(inputs.indexed, cut, shown)
        signal = session.meter.see_cut(goal, load, ref_of(planned.anchor), has_notes=planned.has_notes, key=cut.key)
        brief = "" if goal.reason == "break" else cut.brief
        self._transcriber.mark(session, drafts.of_cut(signal.before or 0, signal.after or 0, brief))
        duration_ms = round(1000 * (time.perf_counter() - began))
        log.debug("cut", session=session.name, stored=len(planned.originals), duration_ms=duration_ms)
        return cut, shown, signal

    def stored_for(self, session: str, indexed: IndexedHistory, known: Cut) -> Cut:
        """The store is asked each time, as another process may have cut this history. It blocks."""
        try:
            key = newest_that_fits(self._store.entry_keys(session, _KIND), indexed)
            stored = self._store.entry(session, _KIND, key) if key and key != known.key else None
            stored = stored if key else self._inherited(session, indexed)
        except StoreError as error:
            log.warning("cuts_not_read", session=session, reason=str(error), meanwhile="those in memory are repeated")
            stored = None
        if stored:
            return Cut.decoded(stored)
        return known if known.fits(indexed) else NO_CUT

    def after_refusal(
        self, session: str, indexed: IndexedHistory, refused: Cut, complaint: Complaint, *, shortens: bool
    ) -> Cut:
        """The cut that takes this one's place. It blocks, and raises StoreError."""
        if trial := remedies.trial_of(refused, indexed):
            original = self._stored(session, trial.instead_of)
            return self.store(session, remedies.withdrawn(refused, original, indexed))
        key = newest_that_fits(self._store.entry_keys(session, _KIND), indexed, indexed.answered_length)
        accepted = self._stored(session, key)
        return self.store(session, remedies.on_trial(refused, accepted, indexed, complaint, shortens=shortens))

    def store(self, session: str, cut: Cut) -> Cut:
        """If another request or process was first, its cut holds. It blocks, and raises StoreError."""
        ours = cut.encoded()
        first = self._store.keep_entry(session, _KIND, cut.key, ours, keep=MAX_CUTS)
        return cut if first == ours else Cut.decoded(first)

    def _stored(self, session: str, key: str | None) -> Cut:
        stored = self._store.entry(session, _KIND, key) if key else None
        return Cut.decoded(stored) if stored else NO_CUT

    def _inherited(self, session: str, indexed: IndexedHistory) -> bytes | None:
        """A branch takes over the cut that was made for the turns that it shares with an ancestor."""
        for ancestor in self._store.ancestors(session):
            key = newest_that_fits(self._store.entry_keys(ancestor, _KIND), indexed)
            if key and (stored := self._store.entry(ancestor, _KIND, key)):
                return self._store.keep_entry(session, _KIND, key, stored, keep=MAX_CUTS)
        return None

    def _keep(self, session: str, inputs: CutInputs, planned: Plan) -> tuple[Cut, list[Shown]]:
        """First what the cut links to, and then the cut."""
        linked = (*planned.originals, planned.anchor)
        self._store.put_many([(data, originals.HISTORY) for data in linked], session=session)
        StoredNotes(self._store).keep_witnesses(session, inputs, planned.cut)
        account = msgspec.json.encode(account_of(inputs, planned.cut))
        self._store.keep_entry(session, _ACCOUNT, planned.cut.key, account, keep=MAX_ACCOUNTS)
        anyio.from_thread.check_cancelled()  # past the deadline the history has gone on uncut
        cut = self.store(session, planned.cut)
        return cut, planned.shown if cut is planned.cut else show_from(inputs.indexed, 0, cut, inputs.answers)
