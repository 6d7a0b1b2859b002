"""What a cut may keep, as offers with a worth and a cost, and which of them fit into a given room.

A text that can be set aside starts as a bare stub, and is offered a gist, some passages or all of itself. Each
paragraph of the thread is offered too: in its place while its turn stays, and else in the brief.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Set
from typing import Literal, NamedTuple

from msgspec import Struct

from ctxd.cuts import gists, paragraphs, passages, stubs, worth
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.stubs import Piece
from ctxd.cuts.thread_worth import VERBATIM, Quote
from ctxd.cuts.weights import weight_of
from ctxd.framing import jsontext
from ctxd.history import Called, Change, Media, Part, Result, Words

_MIN_SAVING_BYTES = 120
_MIN_GIST_BYTES = 100  # with less room than this, none is written
_LARGE_READ_BYTES, _PASSAGES_SHARE = 6000, 0.45  # a read that may keep passages, and the most of it that they take
_GAP_BYTES, _FENCE_BYTES, _GUIDE_BYTES = 4, 22, 130  # around a paragraph, an entry, and one with a heading and a link
# Shares of the room. Beyond its share, a class of text gets only what all others leave.
_VERBATIM_SHARE, _GUIDES_SHARE, _THREAD_SHARE = 0.85, 0.45, 0.7
_BEYOND_SHARE = 0.001


class Choice(Struct, frozen=True):
    piece: Piece
    index: int  # of its message
    size: int  # as it arrived
    worth: float  # of each byte
    topic: Set[bytes]

    def gist_with_passages(self, room: int) -> str:
        piece, text = self.piece, self.piece.originals[0].decode(errors="replace")
        share = min(room, _PASSAGES_SHARE * self.size) / weight_of(piece.part)
        return "\n".join(filter(None, (piece.gist, passages.on_topic(text, self.topic, int(share * len(text))))))


class _Offer(NamedTuple):
    worth: float  # of each byte
    message: int  # its index; -1 for what is in the brief in any case
    size: int  # a guess, for a gist
    in_place: int | None  # what it costs while its turn stays; None if it cannot be had there
    in_brief: int | None  # and once its turn has left
    of: Choice | int  # a quote is named by its number
    what: Literal["gist", "passages", "whole"] | int  # and a paragraph too


class Kept(Struct, frozen=True):
    paragraphs: dict[int, set[int]]  # by the number of each quote
    gists: dict[Spot, str]  # of the pieces that become stubs


def choices_in(inputs: CutInputs, spared: Container[Spot]) -> Iterator[Choice]:
    indexed = inputs.indexed
    appraisal = worth.Appraisal(indexed, inputs.indexes, inputs.exchanges)
    for index in reversed(inputs.indexes):
        for spot, part in () if indexed.outlines[index].is_reshaped else reversed(indexed.parts(index)):
            if spot in spared or not (piece := _piece(inputs, spot, part, indexed.outlines[index].role)):
                continue
            size = weight_of(part, inputs.answers.get(spot))
            if size - piece.bare_size >= _MIN_SAVING_BYTES:
                yield Choice(piece, index, size, appraisal.of(piece, indexed.age(index)), appraisal.topic)


def size_with(choice: Choice, change: Change) -> int:
    return weight_of(choice.piece.part, change)


class SpaceAllocator:
    """Gives room to what would be missed most."""

    def __init__(self, choices: list[Choice], quotes: list[Quote], replaced: Spot | None, room: int) -> None:
        """`replaced` holds an earlier brief, which the next one replaces. The shares are of `room`."""
        self._choices = {choice.piece.spot: choice for choice in choices}
        self._quotes, self._replaced = quotes, replaced
        # A piece that holds a quote keeps its paragraphs for a gist. Of several, the user's words come first.
        held = [(quote.source, number) for number, quote in enumerate(quotes) if quote.source.entry.kind != "step"]
        held.sort(key=lambda each: (each[0].entry.kind == "person", len(each[0].entry.text)))
        self._held = {source.spot: number for source, number in held if source.spot in self._choices}
        classes = defaultdict[float, list[_Offer]](list)
        for number, quote in enumerate(quotes):
            share = _VERBATIM_SHARE if min(quote.worths, default=0) >= VERBATIM else _GUIDES_SHARE
            classes[share if quote.governs else _THREAD_SHARE] += self._of_quote(number)
        offers = [offer for share, each in classes.items() for offer in _bounded(each, share * room)]
        self._governing = [each for each in offers if self._governs(each) and each.worth >= worth.GOVERNING]
        self._offers = _best_first([*offers, *(offer for choice in choices for offer in self._of_choice(choice))])

    def governing_size(self, leaving: Container[int]) -> int:
        """What it takes to keep all that governs the work, within its shares."""
        return sum(_cost(each, leaving) or 0 for each in self._governing)

    def likely_worth(self, room: int, leaving: Container[int]) -> float:
        """Of what `filled` would keep. No gist is written for it."""
        total = 0.0
        for each_byte, index, size, in_place, in_brief, _, _ in self._offers:
            cost = in_brief if index < 0 or index in leaving else in_place
            if cost is not None and cost <= room:
                room -= cost
                total += size * each_byte
        return total

    def filled(self, room: int, leaving: Container[int], *, writes_brief: bool) -> Kept:
        chosen = defaultdict[int, set[int]](set)
        gists = {spot: "" for spot, choice in self._choices.items() if choice.index not in leaving}
        sizes = {spot: self._choices[spot].piece.bare_size for spot in gists}
        for offer in self._offers:
            choice, cost = offer.of, _cost(offer, leaving)
            if isinstance(choice, int):
                spot, has_left = self._quotes[choice].source.spot, offer.message < 0 or offer.message in leaving
                is_wanted = writes_brief if has_left else spot in gists
                if is_wanted and cost is not None and cost <= room and isinstance(offer.what, int):
                    chosen[choice].add(offer.what)
                    room -= cost
                    sizes[spot] = sizes.get(spot, 0) + cost
            elif (spot := choice.piece.spot) in gists and (offer.what == "whole" or room >= _MIN_GIST_BYTES):
                gist = None if offer.what == "whole" else _gist_for(offer, choice, room)
                size = choice.size if gist is None else size_with(choice, choice.piece.stub(gist, False))
                if size - sizes[spot] <= room:
                    room, sizes[spot], gists[spot] = room - size + sizes[spot], size, gist or ""
                    if gist is None:
                        del gists[spot]
        for spot in self._held.keys() & gists.keys():
            choice, quote = self._choices[spot], self._quotes[number := self._held[spot]]
            text = paragraphs.joined(quote.source.entry.text, quote.paragraphs, chosen[number])
            gists[spot] = "\n".join(filter(None, (gists[spot], text)))
            if size_with(choice, choice.piece.stub(gists[spot], False)) >= choice.size:
                del gists[spot]
        return Kept(chosen, gists)

    def _governs(self, offer: _Offer) -> bool:
        return isinstance(offer.of, int) and self._quotes[offer.of].governs

    def _of_quote(self, number: int) -> Iterator[_Offer]:
        quote = self._quotes[number]
        source, entry = quote.source, quote.source.entry
        index = -1 if source.is_quoted and source.spot == self._replaced else source.index
        is_held = self._held.get(source.spot) == number
        is_free = entry.kind == "step" or source.spot not in self._choices
        has_link = entry.kind == "attachment" or (quote.governs and (entry.ref or len(quote.paragraphs) > 1))
        frame = _GUIDE_BYTES + len(entry.name) if has_link else _FENCE_BYTES + len(entry.question + entry.refused)
        best = max(range(len(quote.worths)), key=quote.worths.__getitem__, default=0)
        for at, each_byte in enumerate(quote.worths):
            size = len(jsontext.encode(quote.text_of(at))) + _GAP_BYTES
            in_place = 0 if is_free else size if is_held else None
            yield _Offer(each_byte, index, size, in_place, size + frame * (at == best), number, at)

    def _of_choice(self, choice: Choice) -> Iterator[_Offer]:
        piece, more = choice.piece, choice.size - choice.piece.bare_size
        if piece.spot in self._held:
            more = max(0, more - len(jsontext.encode(self._quotes[self._held[piece.spot]].source.entry.text)))
        if piece.has_gist and (piece.spot not in self._held or more > choice.size // 2):
            gist = min(more, gists.room_for(choice.size)) // 2
            more -= gist
            yield _Offer(choice.worth * worth.GIST, choice.index, gist, gist, None, choice, "gist")
            if piece.kind == "read" and choice.size > _LARGE_READ_BYTES:  # they are counted with the whole
                yield _Offer(choice.worth * worth.PASSAGES, choice.index, 0, None, None, choice, "passages")
        each_byte = choice.worth
        if piece.spot in self._held:  # the rest is worth no more than the quote's least paragraph
            each_byte = min([each_byte, *self._quotes[self._held[piece.spot]].worths])
        yield _Offer(each_byte, choice.index, more, more, None, choice, "whole")


def _gist_for(offer: _Offer, choice: Choice, room: int) -> str:
    return choice.piece.gist if offer.what == "gist" else choice.gist_with_passages(room)


def _cost(offer: _Offer, leaving: Container[int]) -> int | None:
    return offer.in_brief if offer.message < 0 or offer.message in leaving else offer.in_place


def _best_first(offers: Iterable[_Offer]) -> list[_Offer]:
    return sorted(offers, key=lambda offer: (-offer.worth, -offer.message))


def _bounded(offers: list[_Offer], room: float) -> Iterator[_Offer]:
    for offer in _best_first(offers):
        cost = offer.in_brief or 0
        yield offer if cost <= room else offer._replace(worth=min(offer.worth, 1) * _BEYOND_SHARE)
        room -= cost * (cost <= room)


def _piece(inputs: CutInputs, spot: Spot, part: Part, role: str) -> Piece | None:
    if isinstance(part, Result):
        return stubs.of_result(spot, part, inputs.exchanges[spot].result, inputs.links)
    if isinstance(part, Called):
        return stubs.of_call(spot, part, inputs.links)
    if isinstance(part, Words):
        return stubs.of_words(spot, part, role != "assistant", inputs.links)
    return stubs.of_media(spot, part, inputs.links) if isinstance(part, Media) else None
