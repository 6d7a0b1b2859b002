"""The least that a request can weigh at each boundary, and what is lost with the steps before it."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from ctxd.cuts import ties, worth
from ctxd.cuts.choices import Choice
from ctxd.cuts.cut import Cut, changes_to
from ctxd.cuts.handoff import Handoffs
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.weights import weight_of
from ctxd.history import Words

EVERYWHERE = (-1, 0)  # as a cut's first change, it drops every bound thought
# Shares of the window. Where what must stay would take more than the first, it comes down to about the second.
_MOST_LASTING, _CROWDED_LASTING = 0.8, 0.45


class Floors:
    """A boundary of None lets no more steps leave."""

    def __init__(self, inputs: CutInputs, handoffs: Handoffs, choices: Iterable[Choice], full: int) -> None:
        """`full` is the size that fills the window."""
        indexed, self._handoffs = inputs.indexed, handoffs
        unthinking = Cut(indexed.length + 1, "", 0, EVERYWHERE, keeps_thoughts=inputs.keeps_thoughts)
        sizes = {at: changes_to(indexed, at, unthinking, inputs.answers)[1] for at in inputs.indexes}
        for choice in choices:
            sizes[choice.index] -= choice.most_saved
        sizes |= dict.fromkeys(indexed.unshown & sizes.keys(), 0)
        self._whole = indexed.history.other_bytes + sum(sizes.values())
        may_leave = [*filter(handoffs.may_leave, sizes), *handoffs.piled_up]
        self._bundles = [each for each in inputs.ties.bundles if each.indexes[0] in sizes]
        always = self._whole - sum(sizes[at] for at in may_leave)
        lasting = sum(sizes[at] for each in self._bundles if each.kinds for at in each.indexes)
        if always + lasting > _MOST_LASTING * full:
            room = max(_CROWDED_LASTING * full - always, (_MOST_LASTING * full - always) / 2)
            self._bundles = ties.within_room(self._bundles, sizes, int(room))
        # A message leaves once the boundary has passed the last of its bundle.
        ends = {
            at: len(indexed.places) if each.kinds else each.indexes[-1] for each in self._bundles for at in each.indexes
        }
        may_leave.sort(key=lambda at: ends.get(at, at))
        self._ends = [ends.get(at, at) for at in may_leave]

        def small_parts_worth(index: int) -> float:
            words = sum(weight_of(part) for _, part in indexed.parts(index) if isinstance(part, Words))  # the thread's
            return max(0, sizes[index] - words) * worth.SMALL_PARTS * worth.at_age(indexed.age(index))

        self._freed = [0, *accumulate(sizes[at] for at in may_leave)]
        self._lost = [0, *accumulate(map(small_parts_worth, may_leave))]

    def lower(self, saved: int) -> None:
        """Lowers every floor, by what is saved in the messages that no boundary lets leave."""
        self._whole -= saved

    def at(self, boundary: int | None) -> int:
        return self._whole - self._freed[bisect_left(self._ends, self._handoffs.leaving(boundary).stop)]

    def with_brief(self, boundary: int | None) -> int:
        """The floor, plus the brief so far or a new one that quotes nothing yet."""
        return self.at(boundary) + (self._handoffs.so_far().growth if boundary is None else self._handoffs.least_growth)

    def worth_lost(self, boundary: int) -> float:
        return self._lost[bisect_left(self._ends, boundary)]

    def spared(self, boundary: int | None) -> set[int]:
        """The indexes of the messages that stay, though their steps leave."""
        leaving = self._handoffs.leaving(boundary)
        return {at for each in self._bundles if each.outlasts(leaving.stop) for at in each.indexes if at in leaving}
