"""A cut in which no turn leaves: some parts change, and all else stays as it was."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.cuts.cut import Cut, show_from
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.plan import Plan, listing
from ctxd.cuts.stubs import Piece
from ctxd.history import Change

Changes = Sequence[tuple[Piece, Change]]


def plan(changes: Changes, inputs: CutInputs) -> Plan:
    last_place = max(piece.spot[0] for piece, _ in changes)
    return with_changes(Plan(renewed(inputs, last_place + 1)), changes, inputs)


def renewed(inputs: CutInputs, least_length: int = 0) -> Cut:
    """The cut that applies so far, as one that is made for this request."""
    earlier, indexed = inputs.earlier, inputs.indexed
    cut = earlier.reissued(indexed, after=earlier)
    length = max(cut.length, least_length)
    return replace(
        cut,
        length=length,
        digest=indexed.digest(length),
        first_change=earlier.first_change if earlier.voids_until else (length, 0),
        keeps_thoughts=inputs.keeps_thoughts,
        void_until=None,
        is_planned=True,
        was_pressing=False,
    )


def with_changes(planned: Plan, changes: Changes, inputs: CutInputs) -> Plan:
    cut = planned.cut.edited({piece.spot: change for piece, change in changes})
    originals = [data for piece, _ in changes for data in piece.originals]
    return replace(
        planned,
        cut=cut,
        shown=show_from(inputs.indexed, 0, cut, inputs.answers),
        originals=[*planned.originals, *originals],
        anchor=planned.anchor or listing(originals, inputs),
    )
