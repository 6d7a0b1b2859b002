"""The cut for a model that is shown files, and could have nothing back: logs lose their routine lines, and no more."""

from collections.abc import Iterator

from ctxd.cuts import in_place, stubs
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.plan import Plan
from ctxd.cuts.stubs import Piece
from ctxd.history import Result, Words
from ctxd.tiers import calls
from ctxd.tiers.focus import Focus


def plan(inputs: CutInputs) -> Plan | None:
    """The cut, or None if no log has routine lines to lose."""
    changes = [(piece, piece.stub("", False)) for piece in _logs(inputs) if piece]
    return in_place.plan(changes, inputs) if changes else None


def _logs(inputs: CutInputs) -> Iterator[Piece | None]:
    indexed = inputs.indexed
    for index in inputs.recent:
        for spot, part in indexed.parts(index):
            if spot in inputs.answers or spot[1] in inputs.earlier.edits.get(spot[0], ()):
                continue
            if isinstance(part, Words) and indexed.outlines[index].role == "user":
                yield stubs.of_log(spot, part, Focus(), inputs.links)
            elif isinstance(part, Result):
                result = inputs.exchanges[spot].result
                if not (calls.is_read(result.tool, result.command) or inputs.is_kept(result)):
                    yield stubs.of_log(spot, part, Focus.of(result), inputs.links)
