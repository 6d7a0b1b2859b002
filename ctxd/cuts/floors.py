"""The least that a request can weigh at each boundary, and what is lost with the steps before it."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate

from ctxd.cuts import worth
from ctxd.cuts.choices import Choice
from ctxd.cuts.cut import Cut, changes_to
from ctxd.cuts.handoff import Handoffs
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.weights import weight_of
from ctxd.history import Words

EVERYWHERE = (-1, 0)  # as a cut's first change, it drops every bound thought


class Floors:
    """A boundary of None lets no more steps leave."""

    def __init__(self, inputs: CutInputs, handoffs: Handoffs, choices: Iterable[Choice]) -> None:
        indexed, self._handoffs = inputs.indexed, handoffs
        unthinking = Cut(indexed.length + 1, "", 0, EVERYWHERE)
        sizes = {at: changes_to(indexed, at, unthinking, inputs.answers)[1] for at in inputs.indexes}
        for choice in choices:
            sizes[choice.index] -= choice.most_saved
        self._whole = indexed.history.other_bytes + sum(sizes.values())
        self._may_leave = [at for at in sizes if indexed.age(at) and handoffs.may_leave(at)]

        def small_parts_worth(index: int) -> float:
            words = sum(weight_of(part) for _, part in indexed.parts(index) if isinstance(part, Words))  # the thread's
            return max(0, sizes[index] - words) * worth.SMALL_PARTS * worth.at_age(indexed.age(index))

        self._freed = [0, *accumulate(sizes[at] for at in self._may_leave)]
        self._lost = [0, *accumulate(map(small_parts_worth, self._may_leave))]

    def lower(self, saved: int) -> None:
        """For what is saved in the latest step, which never leaves."""
        self._whole -= saved

    def at(self, boundary: int | None) -> int:
        return self._whole - self._freed[bisect_left(self._may_leave, boundary or 0)]

    def with_brief(self, boundary: int | None) -> int:
        """With the brief so far, or with a new one that quotes nothing yet."""
        return self.at(boundary) + (self._handoffs.so_far().growth if boundary is None else self._handoffs.least_growth)

    def worth_lost(self, boundary: int) -> float:
        return self._lost[bisect_left(self._may_leave, boundary)]
