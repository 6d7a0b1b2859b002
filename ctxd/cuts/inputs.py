"""What a cut is made from."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from ctxd.cuts.cut import Answers, Cut
from ctxd.cuts.indexed import IndexedHistory, PairedResult, Spot
from ctxd.cuts.stubs import Links
from ctxd.events import ToolResult


class CutInputs(Struct, frozen=True):
    indexed: IndexedHistory
    earlier: Cut  # the cut that applies so far
    indexes: list[int]  # of the messages that it leaves
    exchanges: Mapping[Spot, PairedResult]  # in those
    answers: Answers
    links: Links
    is_kept: Callable[[ToolResult], bool]  # whether its rule has `keep = true`
