"""What a cut is made from."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from ctxd.cuts.cut import Answers, Cut
from ctxd.cuts.indexed import IndexedHistory, PairedResult, Spot
from ctxd.cuts.notes import Found
from ctxd.cuts.stubs import Links
from ctxd.cuts.ties import Ties
from ctxd.events import ToolResult


class CutInputs(Struct, frozen=True):
    indexed: IndexedHistory
    earlier: Cut  # the cut that applies so far
    indexes: list[int]  # of the messages whose steps it leaves, and of older ones that may have to stay
    exchanges: Mapping[Spot, PairedResult]  # in the whole history
    ties: Ties
    answers: Answers
    links: Links
    transcript: str  # its path
    is_kept: Callable[[ToolResult], bool]  # whether its rule has `keep = true`
    keeps_thoughts: bool
    notes: Found
    restart_at: int = 0  # where the latest step is to leave too, the index of what is left
    opening_leaves: bool = False  # with a restart, as the very last resort
    must_leave: int = -1  # the index of a message whose step is to leave, with all before it

    @property
    def recent(self) -> list[int]:
        """The indexes of the messages that have not given way to a brief."""
        return [index for index in self.indexes if not self.earlier.has_passed(self.indexed.places[index])]


def within_reach(indexed: IndexedHistory, earlier: Cut, ties: Ties) -> list[int]:
    """The indexes of the messages that the earlier cut leaves, and of older ones that may have to stay."""
    first_kept = indexed.index_of(earlier.gone[1])
    tied = {index for bundle in ties.bundles if bundle.outlasts(first_kept) for index in bundle.indexes}
    tied.update(index for index, outline in enumerate(indexed.outlines) if outline.role == "system")
    return [index for index, place in enumerate(indexed.places) if index in tied or not earlier.has_passed(place)]
