"""Which texts stay whole, which keep a gist or some passages, and which become a bare stub, in a given room."""

from collections.abc import Container, Iterator, Set
from typing import Literal

from msgspec import Struct

from ctxd.cuts import gists, passages, stubs, worth
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.stubs import Piece
from ctxd.cuts.weights import weight_of
from ctxd.history import Called, Media, Part, Result, Words

_MIN_SAVING_BYTES = 120
_MIN_GIST_BYTES = 100  # with less room than this, none is written
_LARGE_READ_BYTES, _PASSAGES_SHARE = 6000, 0.45  # a read that may keep passages, and the most of it that they take


class Choice(Struct, frozen=True):
    piece: Piece
    index: int  # of its message
    size: int  # as it arrived
    worth: float  # of each byte
    was_cut: bool  # and so it is never whole again
    topic: Set[bytes]

    def gist_with_passages(self, room: int) -> str:
        piece, text = self.piece, self.piece.originals[0].decode(errors="replace")
        share = min(room, _PASSAGES_SHARE * self.size) / weight_of(piece.part)
        return "\n".join(filter(None, (piece.gist, passages.on_topic(text, self.topic, int(share * len(text))))))


class _Upgrade(Struct, frozen=True):
    worth: float
    choice: Choice
    to: Literal["gist", "passages", "whole"]

    def likely_cost(self) -> int:
        choice = self.choice
        more = choice.size - choice.piece.bare_size
        gist = min(more, gists.room_for(choice.size)) // 2 if choice.piece.has_gist else 0
        return more - gist if self.to == "whole" else gist


def choices_in(inputs: CutInputs, spared: Container[Spot]) -> Iterator[Choice]:
    indexed = inputs.indexed
    appraisal = worth.Appraisal(indexed, inputs.indexes, inputs.exchanges)
    for index in reversed(inputs.indexes):
        for spot, part in () if indexed.outlines[index].is_reshaped else reversed(indexed.parts(index)):
            if spot in spared or not (piece := _piece(inputs, spot, part, indexed.outlines[index].role)):
                continue
            size, was_cut = (
                weight_of(part, inputs.answers.get(spot)),
                spot[1] in inputs.earlier.edits.get(spot[0], ()),
            )
            if was_cut or size - piece.bare_size >= _MIN_SAVING_BYTES:
                yield Choice(piece, index, size, appraisal.of(piece, indexed.age(index)), was_cut, appraisal.topic)


class SpaceAllocator:
    """Starting from bare stubs, gives room to what would be missed most."""

    def __init__(self, choices: list[Choice]) -> None:
        upgrades = [_Upgrade(choice.worth * worth.GIST, choice, "gist") for choice in choices if choice.piece.has_gist]
        upgrades += [_Upgrade(choice.worth, choice, "whole") for choice in choices if not choice.was_cut]
        large_reads = [each for each in choices if each.piece.kind == "read" and each.size > _LARGE_READ_BYTES]
        upgrades += [_Upgrade(choice.worth * worth.PASSAGES, choice, "passages") for choice in large_reads]
        self._upgrades = sorted(upgrades, key=lambda upgrade: (-upgrade.worth, -upgrade.choice.index))
        # Passages are counted with the whole, of which they are a part.
        self._likely = [
            (each.choice.index, each.likely_cost(), each.worth) for each in self._upgrades if each.to != "passages"
        ]

    def likely_worth(self, room: int, absent: Container[int]) -> float:
        """Of what `filled` would keep beyond bare stubs. No gist is written for it."""
        total = 0.0
        for index, cost, each_byte in self._likely:
            if cost <= room and index not in absent:
                room -= cost
                total += cost * each_byte
        return total

    def filled(self, room: int, absent: Container[int]) -> dict[Spot, str | None]:
        """The gist of each piece that gets one, and None for each that stays whole."""
        kept: dict[Spot, str | None] = {}
        sizes: dict[Spot, int] = {}
        for upgrade in (each for each in self._upgrades if each.choice.index not in absent):
            choice, piece = upgrade.choice, upgrade.choice.piece
            now = sizes.get(piece.spot, piece.bare_size)
            if upgrade.to == "whole":
                gist = None
            elif room < _MIN_GIST_BYTES:
                continue
            else:
                gist = piece.gist if upgrade.to == "gist" else choice.gist_with_passages(room)
            size = choice.size if gist is None else weight_of(piece.part, piece.stub(gist, False))
            if size - now <= room:
                room -= size - now
                kept[piece.spot], sizes[piece.spot] = gist, size
        return kept


def _piece(inputs: CutInputs, spot: Spot, part: Part, role: str) -> Piece | None:
    if isinstance(part, Result):
        return stubs.of_result(spot, part, inputs.exchanges[spot].result, inputs.links)
    if isinstance(part, Called):
        return stubs.of_call(spot, part, inputs.links)
    if isinstance(part, Words):
        return stubs.of_words(spot, part, role != "assistant", inputs.links)
    return stubs.of_media(spot, part, inputs.links) if isinstance(part, Media) else None
