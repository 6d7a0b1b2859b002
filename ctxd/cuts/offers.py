"""All that a cut may keep, as offers with a worth and a cost, and which of them fit into a given room.

A part that can be set aside starts as a bare stub, and is offered a gist, some passages or all of itself. Each
paragraph of the thread is offered too: in its place while its turn stays, and else in the brief.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Literal

from msgspec import Struct

from ctxd.cuts import gists, paragraphs, worth
from ctxd.cuts.choices import MIN_SAVING_BYTES, Choice
from ctxd.cuts.indexed import Spot
from ctxd.cuts.thread_worth import Group, Quote
from ctxd.framing import jsontext

_MIN_GIST_BYTES = 100  # with less room than this, none is written
_LARGE_READ_BYTES = 6000  # such a read may keep passages
_GAP_BYTES, _FENCE_BYTES, _GUIDE_BYTES = 4, 22, 130  # around a paragraph, an entry, and one with a heading and a link
# Shares of the room. Beyond its share, a group gets only what all others leave.
_SHARES: dict[Group, float] = {"verbatim": 0.85, "guides": 0.45, "notes": 0.45, "words": 0.7, "steps": 0.15}
_ESSENTIAL_WORDS_SHARE = 0.15
_BEYOND_SHARE = 0.001
_OWED = 100.0  # the least worth of what notes must not displace
_IN_HAND_SHARE = 0.12  # for the whole texts of most worth, which are the latest steps and the files in hand

Chosen = Mapping[int, Container[int]]  # the paragraphs of each quote, by its number


class _Offer(Struct):
    worth: float  # of each byte
    index: int  # of its message; -1 for what is in the brief in any case
    size: int  # a guess, for a gist
    in_place: int | None  # what it costs while its turn stays; None if it cannot be had there
    in_brief: int | None  # and once its turn has left

    def has_left(self, leaving: Container[int]) -> bool:
        return self.index < 0 or self.index in leaving

    def cost(self, leaving: Container[int]) -> int | None:
        return self.in_brief if self.has_left(leaving) else self.in_place


class _Paragraph(_Offer):
    quote: int  # its number
    at: int


class _Upgrade(_Offer):
    choice: Choice
    to: Literal["gist", "passages", "whole"]


class Kept(Struct, frozen=True):
    paragraphs: dict[int, set[int]]  # by the number of each quote
    gists: dict[Spot, str]  # of the pieces that become stubs


class Offers:
    def __init__(
        self, choices: list[Choice], quotes: list[Quote], replaced: Spot | None, room: int, owed: Chosen | None = None
    ) -> None:
        """`replaced` holds an earlier brief, which the next one replaces. The shares are of `room`.

        Notes are offered only with `owed`, the paragraphs that they must not displace.
        """
        self._choices = {choice.piece.spot: choice for choice in choices}
        self._quotes, self._replaced, self._room = quotes, replaced, room
        # A piece that holds a quote keeps its paragraphs for a gist. Of several, the user's words come first.
        held = [(quote.source, number) for number, quote in enumerate(quotes) if quote.group != "steps"]
        held.sort(key=lambda each: (each[0].entry.kind == "person", len(each[0].entry.text)))
        self._held = {source.spot: number for source, number in held if source.spot in self._choices}
        groups = self._thread_by_group()
        upgrades = self._all_upgrades(choices)
        essential = groups["verbatim"] + groups["guides"] + _parted(groups["words"], _ESSENTIAL_WORDS_SHARE * room)[0]
        essential = [each for each in essential if each.worth >= worth.ESSENTIAL]
        self._notes = _best_first(groups["notes"]) if owed is not None else []
        self._owed = [each for offers in groups.values() for each in offers if owed and self._is_in(owed, each)]
        for offer in self._owed:
            offer.worth = max(offer.worth, _OWED)
        first = {id(each): each for each in essential + self._owed}
        self._essential = _best_first(first.values())
        others = [*upgrades, *(offer for group, offers in groups.items() if group != "notes" for offer in offers)]
        self._offers = [*self._essential, *self._notes, *_best_first(each for each in others if id(each) not in first)]

    def essential_size(self, leaving: Container[int]) -> int:
        """What it takes to keep what governs the work and the best of the thread, within their shares."""
        size, owed = (sum(each.cost(leaving) or 0 for each in offers) for offers in (self._essential, self._owed))
        return max(owed, min(size, int(_SHARES["verbatim"] * self._room)))

    def notes_size(self, leaving: Container[int]) -> int:
        return min(sum(each.cost(leaving) or 0 for each in self._notes), int(_SHARES["notes"] * self._room))

    def likely_worth(self, room: int, leaving: range) -> float:
        """The worth of what `filled` would keep. No gist is written for it."""
        total = 0.0
        start, stop = leaving.start, leaving.stop
        for offer in self._offers:  # the hottest loop of a cut, so it does not call `cost`
            cost = offer.in_brief if start <= offer.index < stop or offer.index < 0 else offer.in_place
            if cost is not None and cost <= room:
                room -= cost
                total += offer.size * offer.worth
        return total

    def filled(self, room: int, leaving: Container[int], *, writes_brief: bool) -> Kept:
        chosen = defaultdict[int, set[int]](set)
        gists = {spot: "" for spot, choice in self._choices.items() if choice.index not in leaving}
        sizes = defaultdict(int, {spot: self._choices[spot].piece.bare_size for spot in gists})
        for offer in self._offers:
            if isinstance(offer, _Paragraph):
                spot, cost = self._quotes[offer.quote].source.spot, offer.cost(leaving)
                if cost is not None and cost <= room and (writes_brief if offer.has_left(leaving) else spot in gists):
                    chosen[offer.quote].add(offer.at)
                    room, sizes[spot] = room - cost, sizes[spot] + cost
            elif isinstance(offer, _Upgrade) and (spot := offer.choice.piece.spot) in gists:
                choice = offer.choice
                if offer.to == "whole" and choice.size - sizes[spot] <= room:
                    room -= choice.size - sizes[spot]
                    del gists[spot]
                elif offer.to != "whole" and room >= _MIN_GIST_BYTES:
                    gist = choice.piece.gist if offer.to == "gist" else choice.gist_with_passages(room)
                    if (cost := len(jsontext.encode(gist)) - len(gists[spot])) <= room:
                        room, sizes[spot], gists[spot] = room - cost, sizes[spot] + cost, gist
        return Kept(chosen, self._with_paragraphs(gists, chosen))

    @staticmethod
    def _is_in(chosen: Chosen, offer: _Offer) -> bool:
        return isinstance(offer, _Paragraph) and offer.at in chosen.get(offer.quote, ())

    def _with_paragraphs(self, gists: dict[Spot, str], chosen: dict[int, set[int]]) -> dict[Spot, str]:
        """A piece that would keep nearly all its size stays whole."""
        for spot in self._held.keys() & gists.keys():
            quote = self._quotes[number := self._held[spot]]
            text = paragraphs.joined(quote.source.entry.text, quote.paragraphs, chosen[number])
            gists[spot] = "\n".join(filter(None, (gists[spot], text)))
        return {spot: gist for spot, gist in gists.items() if not gist or self._saves_enough(spot, gist)}

    def _saves_enough(self, spot: Spot, gist: str) -> bool:
        choice = self._choices[spot]
        return choice.size - choice.size_as(choice.piece.stub(gist, False)) >= MIN_SAVING_BYTES

    def _thread_by_group(self) -> defaultdict[Group, list[_Offer]]:
        """What is beyond its group's share loses nearly all its worth."""
        groups = defaultdict[Group, list[_Offer]](list)
        for number, quote in enumerate(self._quotes):
            groups[quote.group] += self._paragraphs(number)
        for group, offers in groups.items():
            for offer in _parted(offers, _SHARES[group] * self._room)[1]:
                offer.worth = min(offer.worth, 1) * _BEYOND_SHARE
        return groups

    def _all_upgrades(self, choices: list[Choice]) -> list[_Upgrade]:
        """The best whole texts are raised above the thread."""
        upgrades = [upgrade for choice in choices for upgrade in self._upgrades(choice)]
        wholes = (each for each in upgrades if each.to == "whole" and each.worth >= worth.LEAST_IN_HAND)
        for offer in _parted(wholes, _IN_HAND_SHARE * self._room)[0]:
            offer.worth += worth.IN_HAND
        return upgrades

    def _paragraphs(self, number: int) -> Iterator[_Paragraph]:
        quote = self._quotes[number]
        source, entry = quote.source, quote.source.entry
        index = -1 if source.has_only_the_brief(self._replaced) else source.index
        is_held = self._held.get(source.spot) == number
        is_free = entry.kind == "step" or source.spot not in self._choices
        has_link = quote.governs and (entry.ref or len(quote.paragraphs) > 1)
        frame = _GUIDE_BYTES + len(entry.name) if has_link else _FENCE_BYTES + len(entry.question + entry.refused)
        best = max(range(len(quote.worths)), key=quote.worths.__getitem__, default=0)
        for at, each_byte in enumerate(quote.worths):
            size = len(jsontext.encode(quote.text_of(at))) + _GAP_BYTES
            in_place = 0 if is_free else size if is_held else None
            yield _Paragraph(each_byte, index, size, in_place, size + frame * (at == best), number, at)

    def _upgrades(self, choice: Choice) -> Iterator[_Upgrade]:
        piece, more, each_byte = choice.piece, choice.most_saved, choice.worth
        if piece.spot in self._held:  # the rest of it is worth no more than its quote's least paragraph
            quote = self._quotes[self._held[piece.spot]]
            more, each_byte = max(0, more - len(quote.source.entry.text)), min([each_byte, *quote.worths])
        if piece.has_gist and (piece.spot not in self._held or more > choice.size // 2):
            gist = min(more, gists.room_for(choice.size)) // 2
            more -= gist
            yield _Upgrade(choice.worth * worth.GIST, choice.index, gist, gist, None, choice, "gist")
            if piece.kind == "read" and choice.size > _LARGE_READ_BYTES:  # they are counted with the whole
                yield _Upgrade(choice.worth * worth.PASSAGES, choice.index, 0, None, None, choice, "passages")
        yield _Upgrade(each_byte, choice.index, more, more, None, choice, "whole")


def _best_first(offers: Iterable[_Offer]) -> list[_Offer]:
    return sorted(offers, key=lambda offer: (-offer.worth, -offer.index))


def _parted(offers: Iterable[_Offer], room: float) -> tuple[list[_Offer], list[_Offer]]:
    """The best that fit the room together, and the others."""
    within, beyond = list[_Offer](), list[_Offer]()
    for offer in _best_first(offers):
        cost = offer.in_brief or offer.size
        if cost <= room:
            within.append(offer)
            room -= cost
        else:
            beyond.append(offer)
    return within, beyond
