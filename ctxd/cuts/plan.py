"""Decides a cut: how many old steps give way to the brief, and what is kept of all the rest.

Each boundary between steps has a *floor*: the request's size if the steps before it leave, and all else that can be
is set aside. The room above the floor goes to the offers of most worth. The boundary that keeps most worth wins.
"""

from collections.abc import Container, Iterator
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts import arrivals, remedies, thread, thread_worth
from ctxd.cuts.choices import Choice, choices_in, without_known_wordings
from ctxd.cuts.cut import Cut, Shown, show_from, size_of
from ctxd.cuts.floors import EVERYWHERE, Floors
from ctxd.cuts.handoff import Handoff, Handoffs
from ctxd.cuts.indexed import IndexedHistory, Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.offers import Kept, Offers
from ctxd.events import NO_TOOL
from ctxd.history import Change, Media, Result
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief_reader

_MAX_BOUNDARIES = 24  # that are weighed against each other
_MAX_DRAFTS = 4
_STUBS_SUFFICE = 0.3  # no more steps leave while all that cannot be stubbed takes less than this share of the room
# Shares of the window. If what must stay leaves no room under the target, the rest gets `_BREATH` all the same, since
# the model would otherwise lose its thread.
_BREATH, _MOST_WITH_BREATH = 0.1, 0.8
_CLOSE_ENOUGH, _SLACK = 1.005, 1.02  # of the target: for a draft, and for a cut that spares the earliest thoughts


class Plan(Struct, frozen=True):
    cut: Cut
    shown: list[Shown] = []
    originals: list[bytes] = []  # this and the next are to be stored before anything is sent
    anchor: bytes = b""  # the brief, or else a list of what was set aside
    has_notes: bool = False


class _Draft(Struct, frozen=True):
    handoff: Handoff
    stubs: list[tuple[Choice, Change]]
    spared: set[int]
    kept: Kept
    boundary: int | None
    size: int


def plan(inputs: CutInputs, goal: CutGoal) -> Plan:
    """The best that can be done, which may be short of the goal."""
    return _planner_for(inputs, goal).plan()


def unnoted_loss(inputs: CutInputs, goal: CutGoal) -> int:
    """The characters of the thread that this cut would drop, and that no notes reach."""
    return _planner_for(inputs, goal).unnoted_loss()


def _planner_for(inputs: CutInputs, goal: CutGoal) -> "_Planner":
    if inputs.links.tool == NO_TOOL:  # its model could not read the rest of the task or of the latest step
        return _Planner(inputs, goal)
    indexed, form = inputs.indexed, inputs.earlier.caution.form
    most = arrivals.FULL * (goal.full if goal.reason == "overflow" else goal.limit)
    if form == "stubs only" and not remedies.is_new(inputs.earlier, indexed):
        most = min(most, _MOST_WITH_BREATH * goal.full)  # or every turn would soon bring a cut
    # Each way lets more leave, for what no stub can shorten enough, such as hundreds of calls at once.
    restart = replace(inputs, restart_at=_restart_at(indexed, goal))
    ways = [inputs]
    if indexed.steps:
        ways = [restart] if form == "brief alone" else [inputs, restart]
    planners = (_Planner(way, goal) for way in (*ways, replace(restart, opening_leaves=True)))
    first = next(planners)
    return next((each for each in chain([first], planners) if each.least_size() <= most), first)


def _restart_at(indexed: IndexedHistory, goal: CutGoal) -> int:
    """A last message that the next request may drop stays, unless it is large."""
    firm = indexed.index_of(indexed.firm_length)
    is_large = sum(outline.size for outline in indexed.outlines[firm:]) > _BREATH * goal.full
    return len(indexed.places) if is_large else firm


def listing(set_aside: list[bytes], inputs: CutInputs) -> bytes:
    """The anchor of a cut that has no brief."""
    paths = (f"{inputs.links.path(ref_of(data))}\n" for data in set_aside)
    return to_bytes("".join(["# Set aside by ctxd, oldest first\n", *paths]))


class _Planner:
    def __init__(self, inputs: CutInputs, goal: CutGoal) -> None:
        self._inputs, self._goal = inputs, goal
        quotes = self._quotes = thread_worth.appraised(thread.gather(inputs), inputs.indexed.age)
        handoffs = self._handoffs = Handoffs(inputs, goal, quotes)
        choices, arrived = arrivals.apart(list(choices_in(inputs, handoffs.briefs)), inputs)
        if (form := inputs.earlier.caution.form) != "usual" and not inputs.restart_at:
            outputs = [each for each in choices if isinstance(each.piece.part, Result | Media)]
            choices = outputs if form == "stubs only" else []
        room = self._room = max(goal.target - inputs.indexed.history.other_bytes, int(_BREATH * goal.full))
        choices = list(without_known_wordings(choices, quotes, inputs.ties.odd_results, room))
        self._floors = Floors(inputs, handoffs, choices, goal.full)
        self._offers = Offers(choices, quotes, handoffs.replaced, room)
        fitted = arrivals.made_to_fit(arrived, self._needed(), inputs, goal)
        if fitted.files:
            self._offers = Offers(choices + fitted.files, quotes, handoffs.replaced, room)
        self._floors.lower(fitted.saved)
        self._choices = sorted(choices + fitted.files, key=lambda choice: choice.piece.spot)
        self._arrived, self._excerpts = arrived, fitted.excerpts

    def plan(self) -> Plan:
        return self._assembled(*self._final_draft())

    def unnoted_loss(self) -> int:
        if not self._handoffs.boundaries:  # there would be no brief for notes
            return 0
        loss = 0
        for quote, kept in zip(self._quotes, self._kept_in(self._final_draft()[0]), strict=True):
            if quote.group == "notes":
                loss = 0
            elif kept is not None:
                loss += sum(len(quote.text_of(at)) for at in range(len(quote.paragraphs)) if at not in kept)
        return loss

    def _final_draft(self) -> tuple[_Draft, int]:
        """The draft to send, and the size that it aimed at."""
        draft = self._best_draft(target := self._target())
        quotes = self._quotes
        has_notes = self._inputs.notes.needs_brief or any(quote.group == "notes" for quote in quotes)
        if has_notes and self._handoffs.boundaries:  # the first draft was without them, and shows what they must leave
            owed = {at: kept for at, kept in enumerate(self._kept_in(draft)) if kept and quotes[at].outranks_notes}
            self._offers = Offers(
                self._choices, thread_worth.beside_notes(quotes), self._handoffs.replaced, self._room, owed
            )
            self._handoffs.insist()
            draft = self._best_draft(target := self._target_with_notes(target))
        return draft, target

    def _best_draft(self, target: int) -> _Draft:
        boundary = self._best_boundary(target)
        room = target - self._floors.with_brief(boundary)
        for _ in range(_MAX_DRAFTS):  # an offer's cost is only close to what it takes
            draft = self._draft(boundary, room)
            if draft.size <= target * _CLOSE_ENOUGH or room <= 0:
                break
            room -= draft.size - target
        return draft

    def least_size(self) -> int:
        return min(map(self._floors.with_brief, self._ends()))

    def _ends(self) -> list[int | None]:
        """The boundaries at which fewest steps leave, and most."""
        last = self._handoffs.boundaries[-1:]
        return [*last] if self._handoffs.is_needed else [None, *last]

    def _needed(self) -> int:
        """The least size that keeps all that is essential."""
        floor, leaving = self._floors.with_brief, self._handoffs.leaving
        return min(floor(at) + self._offers.essential_size(leaving(at)) for at in self._ends())

    def _target_with_notes(self, usual: int) -> int:
        """New notes let a cut go deeper. Where the usual size has no room for them, it may end higher."""
        goal, breath = self._goal, _BREATH * self._goal.full
        needed = self._needed() + self._offers.notes_size(self._handoffs.leaving(self._handoffs.boundaries[-1]))
        is_roomy = goal.reason != "overflow" and not goal.surplus
        most = (
            max(usual, min(needed + breath / 2, _MOST_WITH_BREATH * min(goal.full, goal.size))) if is_roomy else usual
        )
        least = goal.target * goal.share_with_notes if self._inputs.notes.is_fresh else usual
        return int(min(most, max(least, needed + breath)))

    def _target(self) -> int:
        goal, needed = self._goal, self._needed()
        if needed > goal.target and goal.reason == "threshold":
            needed = max(needed, int(min(needed + _BREATH * goal.full, _MOST_WITH_BREATH * goal.full)))
        return max(goal.target, min(needed, int(arrivals.FULL * min(goal.full, goal.size))))

    def _best_boundary(self, target: int) -> int | None:
        """The boundary that keeps most worth. None leaves the steps, and any brief, as they are."""
        handoffs, floors = self._handoffs, self._floors
        if not handoffs.boundaries:
            return None
        last = handoffs.boundaries[-1]
        stubs_suffice = floors.with_brief(None) - floors.at(last) <= _STUBS_SUFFICE * (target - floors.at(last))
        if stubs_suffice and not handoffs.is_needed:
            return None
        fitting = [each for each in handoffs.boundaries if floors.with_brief(each) <= target]

        def likely_worth(boundary: int) -> float:
            room = target - floors.with_brief(boundary)
            return self._offers.likely_worth(room, handoffs.leaving(boundary)) - floors.worth_lost(boundary)

        weighed = fitting[:: -(len(fitting) // _MAX_BOUNDARIES + 1)]
        return max(weighed, key=likely_worth) if fitting else min(self._ends(), key=floors.with_brief)

    def _draft(self, boundary: int | None, room: int) -> _Draft:
        handoffs, spared = self._handoffs, self._floors.spared(boundary)
        kept = self._offers.filled(room, handoffs.leaving(boundary), writes_brief=boundary is not None)
        handoff = handoffs.so_far(spared) if boundary is None else handoffs.written(boundary, kept.paragraphs, spared)
        stubbed = [each for each in self._choices if each.piece.spot in kept.gists or each.index in spared]
        # One stub gives the whole path, unless the brief does.
        with_path = None if handoff.brief else next(iter(stubbed), None)
        stubs = [(each, each.piece.stub(kept.gists.get(each.piece.spot, ""), each is with_path)) for each in stubbed]
        staying = (
            each for each in self._choices if each.index not in handoffs.leaving(boundary) or each.index in spared
        )
        size = sum(each.most_saved for each in staying)
        size -= sum(each.size - each.size_as(stub) for each, stub in stubs)
        return _Draft(handoff, stubs, spared, kept, boundary, self._floors.at(boundary) + handoff.growth + size)

    def _assembled(self, draft: _Draft, target: int) -> Plan:
        inputs, handoff, natural = self._inputs, draft.handoff, self._cut_of(draft)
        for cut in (natural, replace(natural, first_change=EVERYWHERE)):  # thoughts may be all that is left to drop
            shown = show_from(inputs.indexed, 0, cut, inputs.answers)
            if size_of(inputs.indexed, shown) <= max(target, draft.size) * _SLACK:
                break
        changed = [choice for choice, _ in draft.stubs]
        changed += [choice for choice in self._arrived if choice.piece.spot in self._excerpts]
        set_aside = [data for choice in changed for data in choice.piece.originals]
        anchor = to_bytes(handoff.brief) or listing(set_aside, inputs)
        has_notes = any(entry.kind == "notes" for entry in brief_reader.thread_in(handoff.brief))
        return Plan(cut, shown, [*handoff.originals, *set_aside], anchor, has_notes)

    def _cut_of(self, draft: _Draft) -> Cut:
        indexed, earlier, handoff, goal = self._inputs.indexed, self._inputs.earlier, draft.handoff, self._goal
        changes: dict[Spot, Change] = {**self._excerpts, **handoff.edits}
        changes |= {choice.piece.spot: stub for choice, stub in draft.stubs}
        touched = [*(place for place, _ in changes), *([] if handoff.brief_at is None else [handoff.brief_at])]
        length = max(indexed.firm_length, earlier.length, handoff.gone[1], max(touched, default=-1) + 1)
        spots = [(handoff.gone[0], -1)] if handoff.brief else []
        spots += [earlier.first_change] if earlier.voids_until else []
        spots += [(place, slot) for place, (slot, _) in earlier.recalled.items()]  # those notices go
        cut = Cut(
            length,
            indexed.digest(length),
            earlier.depth + 1,
            min(spots, default=(length, 0)),
            gone=handoff.gone,
            brief=handoff.brief,
            brief_at=handoff.brief_at,
            journal=handoff.journal,
            spared=tuple(sorted({indexed.places[at] for at in draft.spared if indexed.outlines[at].identity})),
            silent_until=handoff.silent_until,
            keeps_thoughts=self._inputs.keeps_thoughts,
            was_pressing=goal.reason == "overflow" or goal.size > arrivals.FULL * goal.limit,
            caution=earlier.caution,
        )
        return remedies.in_place_of(earlier, cut.edited(changes), indexed)

    def _kept_in(self, draft: _Draft) -> Iterator[Container[int] | None]:
        """The paragraphs of each quote. None where it is up to an earlier brief, which stays as it is."""
        leaving = self._handoffs.leaving(draft.boundary)
        for number, quote in enumerate(self._quotes):
            source, chosen = quote.source, draft.kept.paragraphs.get(number, ())
            if source.index in leaving or source.has_only_the_brief(self._handoffs.replaced):
                yield None if draft.boundary is None else chosen
            else:
                yield chosen if source.spot in draft.kept.gists else range(len(quote.paragraphs))
