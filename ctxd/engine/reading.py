"""Reads a history together with what the store says of it: the cut that applies, and each result's first answer."""

from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from ctxd.agents.judge import JUDGE
from ctxd.cuts import imitation, remedies
from ctxd.cuts.cut import NO_CUT, Answers, Cut, Shown, kept, show_from
from ctxd.cuts.indexed import IndexedHistory, PairedResult, Spot
from ctxd.cuts.inputs import CutInputs, within_reach
from ctxd.cuts.notes import Found
from ctxd.cuts.stubs import Links
from ctxd.cuts.ties import ties_in
from ctxd.cuts.view import Settled, View
from ctxd.engine import clipping
from ctxd.engine.cutting import Cutter
from ctxd.engine.healing import Attempt
from ctxd.engine.holding import Holder
from ctxd.engine.stored_notes import StoredNotes
from ctxd.errors import StoreError
from ctxd.events import ToolResult
from ctxd.history import History
from ctxd.logs import log
from ctxd.refs import ref_of, to_bytes
from ctxd.session.session import Session
from ctxd.store import Store
from ctxd.tiers import policy


class Reading(Struct, frozen=True):
    """A history, and what the store says of the part that the agent's view does not cover."""

    indexed: IndexedHistory
    cut: Cut
    start: int  # of that part
    exchanges: dict[Spot, PairedResult]
    answers: dict[Spot, str]
    settled: Settled
    view: View  # as far as it still holds
    stamp: int | None  # of the originals


class Reader:
    """Its methods block."""

    def __init__(self, store: Store, cutter: Cutter, holder: Holder) -> None:
        self._store, self._cutter, self._holder = store, cutter, holder

    def read(self, session: str, history: History, view: View, last: Attempt | None) -> Reading:
        """`last` is the agent's request before this one, which the provider may have refused. Raises Malformed."""
        generation = self._store.generation() or view.generation
        if generation != view.generation:  # the store was purged or made to forget, so the view may be wrong
            view = View(generation=generation)
        indexed, clips = clipping.read(self._store, session, history, view)
        cut = NO_CUT if history.want == "shorten" else self._cutter.stored_for(session, indexed, view.cut)
        if indexed.steps and cut is NO_CUT and view.cut.caution != cut.caution:
            cut = self._cutter.store(session, remedies.handed_on(view.cut.caution, indexed, view.outlines))
        if not remedies.is_new(cut, indexed):
            view = replace(view, goal=None)
        if last and last.complaint and history.want != "shorten" and last.is_repeated_by(indexed, cut):
            cut = self._cutter.after_refusal(session, indexed, cut, last.complaint, shortens=last.shortens)
        start = view.holds_until(indexed, cut)
        exchanges = indexed.exchanges(kept(indexed, cut, start))
        if (start or cut.brief) and any(each.call is None for each in exchanges.values()):
            every = indexed.all_exchanges  # the call may be further back, or have left
            if any(cut.removes(indexed, every[spot].asked_at) for spot in exchanges):
                cut = remedies.with_calls_back(cut, indexed, ties_in(indexed, every).bundles)
                cut, start = self._cutter.store(session, cut), 0
            exchanges = _in_messages(every, kept(indexed, cut, start))
        answers, settled = self._earlier_answers(session, history, exchanges, view.settled)
        view = replace(view, clips=clips)
        return Reading(indexed, cut, start, exchanges, answers, settled, view, self._holder.stamp())

    def inputs(
        self, session: Session, transcript: str, indexed: IndexedHistory, view: View, answers: Answers | None
    ) -> CutInputs:
        """`answers` are those of every message, where they have been read already."""
        history, earlier, exchanges, config = indexed.history, view.cut, indexed.all_exchanges, session.room.config
        ties = ties_in(indexed, exchanges)
        indexes = within_reach(indexed, earlier, ties)
        if answers is None:
            answers = self._earlier_answers(session.name, history, _in_messages(exchanges, indexes), view.settled)[0]
        if (whole_from := earlier.caution.whole_from) is not None:
            answers = {spot: text for spot, text in answers.items() if spot[0] < whole_from}
        keeps_thoughts = earlier.caution.keeps_thoughts
        if keeps_thoughts is None:
            keeps_thoughts = history.shape.rules.keeps_thoughts(history.model or session.room.model or "")

        def is_kept(result: ToolResult) -> bool:
            return policy.is_kept(replace(result, cwd=history.cwd), config)

        notes = StoredNotes(self._store).find(session.record, indexed, earlier) if config.history.notes else Found()
        links = Links(self._store.files.originals, indexed.link_tool)
        return CutInputs(
            indexed, earlier, indexes, exchanges, ties, answers, links, transcript, is_kept, keeps_thoughts, notes
        )

    def _earlier_answers(
        self, session: str, history: History, exchanges: Mapping[Spot, PairedResult], known: Settled
    ) -> tuple[dict[Spot, str], Settled]:
        if history.results_seen:
            return {}, {}
        keys = {spot: key for spot, exchange in exchanges.items() if (key := answer_key(exchange.result))}
        settled = {key: known[key] for key in keys.values() if key in known}
        if unknown := [key for key in keys.values() if key not in known]:
            try:
                settled |= {key: first.text for key, first in self._store.settled_many(session, unknown).items()}
            except StoreError as error:
                log.warning("answers_not_read", session=session, reason=str(error))
        return {spot: text for spot, key in keys.items() if (text := settled.get(key))}, settled


def answer_key(result: ToolResult) -> tuple[str, str] | None:
    if result.keep or not result.id or (policy.is_too_small(result.text) and not imitation.may_be_warned(result)):
        return None
    return result.id, ref_of(to_bytes(result.text))


def from_memory(history: History, view: View) -> list[Shown]:
    """The edits that an agent's last request had, found without the store."""
    indexed = view.read(history, JUDGE)
    cut = view.cut if view.cut.fits(indexed) else NO_CUT
    start = view.holds_until(indexed, cut)
    exchanges = indexed.exchanges(kept(indexed, cut, start))
    keys = {spot: answer_key(exchange.result) for spot, exchange in exchanges.items()}
    answers = {spot: text for spot, key in keys.items() if key and (text := view.settled.get(key))}
    return view.shown[:start] + show_from(indexed, start, cut, answers)


def _in_messages(exchanges: Mapping[Spot, PairedResult], indexes: Iterable[int]) -> dict[Spot, PairedResult]:
    wanted = set(indexes)
    return {spot: each for spot, each in exchanges.items() if each.index in wanted}
