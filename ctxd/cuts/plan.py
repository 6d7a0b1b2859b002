"""Decides a cut: how many old steps give way to the brief, and what is set aside in those that stay."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.gauge import BYTES_PER_TOKEN
from ctxd.budget.goal import CutGoal
from ctxd.cuts import oversized_results, worth
from ctxd.cuts.choices import Choice, SpaceAllocator, choices_in
from ctxd.cuts.cut import Cut, Shown, changes_to, show_from, size_of
from ctxd.cuts.handoff import Handoff, Handoffs
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.weights import weight_of
from ctxd.history import Change, Media, Result, Words, typed_in
from ctxd.refs import ref_of, to_bytes

_MAX_BOUNDARIES = 48  # that are weighed against each other
_PATH_BYTES = 200  # kept for the one stub that gives a whole path
_STUBS_SUFFICE = 0.4  # there is no handoff while all that cannot be stubbed takes less than this share of the room
# Shares of the window. What has just arrived stays whole if all else can be cut to fit it under `_FULL`. If that misses
# the target anyway, the steps before it keep `_BREATH`, since the model would otherwise lose its thread.
_FULL, _BREATH, _MOST_WITH_BREATH, _EXCERPT = 0.96, 0.1, 0.8, 0.4
# If a large brief would leave the window too full to answer in, the user's earlier messages get less of their room.
_LARGE_BRIEF, _LESSER_SHARES = 0.2, (0.5, 0.25, 0)
_FRAME_BYTES = 500  # of a brief, around what it quotes
_SLACK = 1.02
_EVERYWHERE = (-1, 0)


class Plan(Struct, frozen=True):
    cut: Cut
    shown: list[Shown]
    originals: list[bytes]  # to be stored before anything is sent
    anchor: str  # the ref of the brief, or else of a list of what was set aside
    transcript: str | None  # its ref, if more turns leave


def plan(inputs: CutInputs, goal: CutGoal, notes: str = "") -> Plan:
    """The best that can be done, which may be short of the goal. `notes` are a delegate's, for the brief."""
    return _Planner(inputs, goal).plan(notes)


class _Planner:
    def __init__(self, inputs: CutInputs, goal: CutGoal) -> None:
        self._inputs, self._goal = inputs, goal
        indexed = self._indexed = inputs.indexed
        self._handoffs = Handoffs(inputs, goal)
        self._boundaries = self._handoffs.boundaries()
        self._choices: list[Choice] = []
        arrived: list[Choice] = []
        for choice in choices_in(inputs, self._handoffs.briefs):
            (arrived if self._has_just_arrived(choice) else self._choices).append(choice)
        # What each message weighs once all that can be is set aside.
        unthinking = Cut(indexed.length + 1, "", 0, _EVERYWHERE)
        self._floors = {at: changes_to(indexed, at, unthinking, inputs.answers)[1] for at in inputs.indexes}
        for choice in self._choices:
            self._floors[choice.index] -= choice.size - choice.piece.bare_size
        self._whole_floor = indexed.history.other_bytes + sum(self._floors.values())
        self._freed = self._summed_before(self._floors.__getitem__)
        self._excerpts: dict[Spot, str] = {}
        self._make_fit(arrived)
        self._choices.sort(key=lambda choice: choice.piece.spot)
        self._allocator = SpaceAllocator(self._choices)

    def plan(self, notes: str) -> Plan:
        target = self._target()
        boundary = self._best_boundary(target)
        while True:
            is_new = boundary != self._boundaries[0]
            handoff = self._handoffs.written(boundary, notes) if is_new else self._handoffs.so_far()
            excess = self._floor(boundary) + handoff.growth - target
            later = [each for each in self._boundaries if each > boundary]
            if excess <= 0 or not later:
                break
            enough = self._floor(boundary) - excess
            boundary = next((each for each in later if self._floor(each) <= enough), later[-1])
        for share in _LESSER_SHARES if is_new else ():
            if self._crowds(handoff, boundary, target):
                handoff = self._handoffs.written(boundary, notes, share)
                excess = self._floor(boundary) + handoff.growth - target
        absent = self._handoffs.leaving(boundary)
        kept = self._allocator.filled(-excess - _PATH_BYTES * (not handoff.brief), absent)
        stubbed = [
            each for each in self._choices if each.index not in absent and kept.get(each.piece.spot, "") is not None
        ]
        return self._assembled(handoff, stubbed, kept, target)

    def _crowds(self, handoff: Handoff, boundary: int, target: int) -> bool:
        """The brief's headings and links are dense in tokens, however light the text that the scale was learnt on."""
        goal = self._goal
        denser = max(0, goal.size / goal.tokens / BYTES_PER_TOKEN - 1)
        growth = handoff.growth + denser * _FRAME_BYTES
        is_too_full = self._floor(boundary) + growth > max(target, _MOST_WITH_BREATH * goal.full)
        return is_too_full and growth > _LARGE_BRIEF * goal.full

    def _has_just_arrived(self, choice: Choice) -> bool:
        """Whether the model has yet to see it."""
        is_models_own = choice.piece.kind in ("written", "words")
        return not is_models_own and not self._indexed.age(choice.index)

    def _make_fit(self, arrived: list[Choice]) -> None:
        """What has just arrived is touched only if it cannot fit, or was touched by an earlier cut."""
        full, inputs = self._goal.full, self._inputs
        results = {each.piece.spot: each for each in arrived if isinstance(each.piece.part, Result)}
        least = self._least()
        if least <= _FULL * full and not any(each.was_cut for each in arrived):
            return
        for choice in arrived:
            if isinstance(choice.piece.part, Media):
                self._choices.append(replace(choice, worth=worth.ARRIVED))
                self._whole_floor -= choice.size - choice.piece.bare_size
        sizes = {spot: choice.size for spot, choice in results.items()}
        others = self._least() - sum(sizes.values())
        all_others = self._goal.size - sum(map(self._size_so_far, results.values()))
        room = max(min(_EXCERPT * full, _MOST_WITH_BREATH * full - others), self._goal.target - all_others)
        for spot, share in oversized_results.shares(sizes, int(room)).items():
            choice = results[spot]
            text = oversized_results.excerpt(inputs.exchanges[spot].result, share, inputs.links)
            if (size := weight_of(choice.piece.part, text)) < choice.size:
                self._excerpts[spot] = text
                self._whole_floor -= choice.size - size

    def _size_so_far(self, choice: Choice) -> int:
        """As the earlier cut left it."""
        place, slot = choice.piece.spot
        return weight_of(choice.piece.part, self._inputs.earlier.edits[place][slot]) if choice.was_cut else choice.size

    def _target(self) -> int:
        goal = self._goal
        if goal.reason != "threshold" or self._least() <= goal.target:
            return goal.target
        return max(goal.target, int(min(self._least() + _BREATH * goal.full, _MOST_WITH_BREATH * goal.full)))

    def _best_boundary(self, target: int) -> int:
        first, last = self._boundaries[0], self._boundaries[-1]
        if self._floor(first) - self._floor(last) <= _STUBS_SUFFICE * (target - self._floor(last)):
            return first
        weighed = [each for each in self._boundaries if self._floor(each) <= target]
        rooms = {each: target - self._likely_size(each) for each in weighed[:: len(weighed) // _MAX_BOUNDARIES + 1]}
        lost = self._summed_before(self._small_parts_worth)

        def likely_worth(boundary: int) -> float:
            return self._allocator.likely_worth(rooms[boundary], self._handoffs.leaving(boundary)) - lost[boundary]

        return max((each for each in rooms if rooms[each] >= 0), key=likely_worth, default=last)

    def _small_parts_worth(self, index: int) -> float:
        indexed = self._indexed
        # A person's words move to the brief, and are not lost.
        typed = (typed_in(part.passages) for _, part in indexed.parts(index) if isinstance(part, Words))
        moved = sum(weight_of(Words(text)) for text in typed if text)
        return max(0, self._floors[index] - moved) * worth.SMALL_PARTS * worth.at_age(indexed.age(index))

    def _summed_before(self, measure: Callable[[int], float]) -> dict[int, float]:
        """For each boundary, over the messages that would leave."""
        leaving = [index for index in self._floors if self._handoffs.leaves(index, self._boundaries[-1])]
        sums = [0, *accumulate(map(measure, leaving))]
        return {boundary: sums[bisect_left(leaving, boundary)] for boundary in self._boundaries}

    def _floor(self, boundary: int) -> int:
        return self._whole_floor - int(self._freed[boundary])

    def _likely_size(self, boundary: int) -> int:
        is_new = boundary != self._boundaries[0]
        return self._floor(boundary) + (
            self._handoffs.likely_growth(boundary) if is_new else self._handoffs.so_far().growth
        )

    def _least(self) -> int:
        return min(self._likely_size(self._boundaries[0]), self._likely_size(self._boundaries[-1]))

    def _assembled(self, handoff: Handoff, stubbed: list[Choice], gists: dict[Spot, str | None], target: int) -> Plan:
        inputs, indexed = self._inputs, self._indexed
        with_path = None if handoff.brief else next((each for each in stubbed if each.piece.originals), None)
        changes: dict[Spot, Change] = {**self._excerpts, **handoff.edits}
        for choice in stubbed:
            changes[choice.piece.spot] = choice.piece.stub(gists.get(choice.piece.spot) or "", choice is with_path)
        edits: dict[int, dict[int, Change]] = {}
        for (place, slot), change in changes.items():
            edits.setdefault(place, {})[slot] = change
        spots = [*changes, *([(handoff.gone[0], -1)] if handoff.brief else [])]
        spots += [inputs.earlier.first_change] if inputs.earlier.length else []
        earlier, length = inputs.earlier, indexed.firm_length
        natural = Cut(
            length,
            indexed.digest(length),
            earlier.depth + 1,
            min(spots, default=(length, 0)),
            edits,
            gone=handoff.gone,
            brief=handoff.brief,
            brief_at=handoff.brief_at,
            handoffs=(*earlier.handoffs, handoff.gone[1]) if handoff.originals else earlier.handoffs,
            journal=handoff.journal,
            attributed_after=earlier.gone[1] if earlier.attributed_after is None else earlier.attributed_after,
        )
        for cut in (natural, replace(natural, first_change=_EVERYWHERE)):  # thoughts may be all that is left to drop
            shown = show_from(indexed, 0, cut, inputs.answers)
            if size_of(indexed.history, shown) <= max(target, self._least()) * _SLACK:
                break
        set_aside = [data for choice in stubbed for data in choice.piece.originals]
        set_aside += [to_bytes(inputs.exchanges[spot].result.text) for spot in self._excerpts]
        listed = "".join(f"{inputs.links.path(ref_of(data))}\n" for data in set_aside)
        anchor = to_bytes(handoff.brief or f"# Set aside by ctxd, oldest first\n{listed}")
        transcript = ref_of(handoff.originals[0]) if handoff.originals else None
        return Plan(cut, shown, [*handoff.originals, *set_aside, anchor], ref_of(anchor), transcript)
