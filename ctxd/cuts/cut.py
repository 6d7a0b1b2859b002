"""A cut as it is stored, and how it is applied to each later request."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import marks
from ctxd.cuts.indexed import IndexedHistory, Spot
from ctxd.cuts.weights import weight_of
from ctxd.framing import jsontext
from ctxd.history import Change, Message, Thought, Words
from ctxd.session.journal import Journal

Answers = Mapping[Spot, str]  # the results that were shortened on arrival
# "stubs only": results become stubs, and no step leaves. "whole steps": old steps leave, and none that stays is edited.
# "brief alone": the latest step leaves too.
Form = Literal["usual", "stubs only", "whole steps", "brief alone"]
Remedy = Literal["keep thinking", "drop thinking", "undo", "stubs only", "brief alone"]


class Caution(Struct, frozen=True):
    """What refusals have taught about one conversation. Each cut hands it on."""

    form: Form = "usual"
    keeps_thoughts: bool | None = None  # None leaves it to the API's rules
    whole_from: int | None = None  # the place from which no result is shortened on arrival


class Trial(Struct, frozen=True):
    remedy: Remedy
    instead_of: str  # the key of the cut that was refused


class Cut(Struct, frozen=True):
    """All that is changed in one history, earlier cuts included. Stored as JSON, so no field is ever renamed."""

    length: int  # of the history that it was made for, in places
    digest: str  # of that history
    depth: int  # how many cuts it builds on
    first_change: Spot  # bound thoughts after it are dropped, up to `length`
    edits: dict[int, dict[int, Any]] = {}  # by place and slot
    gone: tuple[int, int] = (0, 0)  # the places that gave way to the brief
    brief: str = ""
    brief_at: int | None = None  # the place of the message that it joins or replaces; None if it is among the edits
    journal: Journal | None = None  # what the brief was written from; older stores have only its text
    spared: tuple[int, ...] = ()  # the places among those that are gone whose messages stay all the same
    silent_until: int = 0  # the place before which system messages are gone too, but for settings
    keeps_thoughts: bool = False  # only citations are dropped
    void_until: int | None = None  # the place up to which bound thoughts are dropped, where that is not `length`
    is_planned: bool = True  # for this length; else it is an earlier cut, issued again
    was_pressing: bool = False  # the request would not have fitted without it
    is_put_off: bool = False  # it stands in for a cut that was refused, so the next one waits until it must come
    caution: Caution = Caution()
    trial: Trial | None = None  # where it answers a refusal
    tried: tuple[Remedy, ...] = ()  # on this request
    recalled: dict[int, tuple[int, str]] = {}  # by place: a slot, and the notice below its words until the next cut

    @property
    def key(self) -> str:
        """Its key in the store, which is enough to tell whether the cut fits a history."""
        return f"{self.length}:{self.depth}:{self.digest}"

    def fits(self, indexed: IndexedHistory) -> bool:
        return newest_that_fits([self.key], indexed) is not None

    def has_passed(self, place: int) -> bool:
        """Whether its step has given way to the brief."""
        return self.gone[0] <= place < self.gone[1]

    def removes(self, indexed: IndexedHistory, index: int) -> bool:
        place, outline = indexed.places[index], indexed.outlines[index]
        if outline.role == "system":
            return self.gone[0] < place < self.silent_until and not outline.stays
        return self.has_passed(place) and place not in self.spared

    @property
    def voids_until(self) -> int:
        """0 where no cut has been planned yet, so that `first_change` says nothing."""
        return self.length if self.void_until is None else self.void_until

    def voids(self, thought: Thought, spot: Spot) -> bool:
        """`spot` is that of the part after it."""
        is_bound = thought.bound and (thought.is_citation or not self.keeps_thoughts)
        return is_bound and spot[0] < self.voids_until and spot > self.first_change

    def reissued(self, indexed: IndexedHistory, after: "Cut") -> "Cut":
        """The same changes, under a key that comes before that other cut's for this history."""
        length = max(indexed.firm_length, after.length)
        again = replace(self, length=length, digest=indexed.digest(length), depth=after.depth + 1)
        return replace(again, void_until=self.voids_until, is_planned=False, trial=None, tried=())

    def with_recalled(self, indexed: IndexedHistory, spot: Spot, notice: str) -> "Cut":
        """The same changes, and a notice below a message that the model has yet to answer."""
        length, recalled = max(self.length, spot[0] + 1), self.recalled | {spot[0]: (spot[1], notice)}
        again = replace(self.reissued(indexed, after=self), length=length, digest=indexed.digest(length))
        is_planned = bool(self.digest) and self.is_planned and self.length > indexed.answered_length
        return replace(again, recalled=recalled, is_planned=is_planned)

    def edited(self, changes: Mapping[Spot, Change]) -> "Cut":
        """This cut with more parts changed."""
        edits = {place: dict(slots) for place, slots in self.edits.items()}
        for (place, slot), change in changes.items():
            edits.setdefault(place, {})[slot] = change
        return replace(self, edits=edits, first_change=min([self.first_change, *changes]))

    def undone(self) -> "Cut":
        """An empty cut in this one's place, to plan afresh from. The thoughts that this one dropped stay void."""
        return Cut(self.length, self.digest, self.depth, self.first_change, caution=self.caution)

    def encoded(self) -> bytes:
        return jsontext.encode(self)

    @staticmethod
    def decoded(data: bytes) -> "Cut":
        return msgspec.convert(jsontext.decode(data, exact=True), Cut, str_keys=True)


NO_CUT = Cut(0, "", -1, (0, 0))


class Shown(Struct, frozen=True):
    """What the model is sent for one message."""

    message: int | bytes | None  # its own index if it is unchanged, and None if it has gone
    size: int
    links: tuple[marks.Link, ...] = ()  # in what was changed
    before: int | None = None  # the index of an earlier message that it is sent before


def newest_that_fits(keys: Iterable[str], indexed: IndexedHistory, within: int | None = None) -> str | None:
    """The key of the cut that was made for the longest beginning of this history, of at most `within` places."""
    named = sorted((int(length), int(depth), digest) for length, depth, digest in (key.split(":") for key in keys))
    for length, depth, digest in reversed(named):
        if length <= (indexed.length if within is None else within) and indexed.digest(length) == digest:
            return f"{length}:{depth}:{digest}"
    return None


def kept(indexed: IndexedHistory, cut: Cut, start: int = 0) -> list[int]:
    """The indexes, from `start` on, of the messages that the cut leaves."""
    return [index for index in range(start, len(indexed.places)) if not cut.removes(indexed, index)]


def show(indexed: IndexedHistory, index: int, cut: Cut, answers: Answers) -> Shown:
    shape, outline = indexed.history.shape, indexed.outlines[index]
    takes_brief = bool(outline.identity) and indexed.places[index] == cut.brief_at
    brief_size = weight_of(Words(cut.brief)) if takes_brief else 0
    links = marks.in_briefs(cut.brief) if takes_brief else []
    if cut.removes(indexed, index):
        return Shown(_encoded(shape.say(cut.brief, None)) if takes_brief else None, brief_size, tuple(links))
    changes, size = changes_to(indexed, index, cut, answers)
    if not changes and not takes_brief:
        return Shown(
            indexed.history.messages[index] if outline.is_clipped else index, size, (), _hoisted(indexed, index, cut)
        )
    message = indexed.written(index, changes) if changes else indexed.message(index)
    if takes_brief:
        message = shape.say(cut.brief, message)
    for at, change in changes.items():
        links += marks.in_part(indexed.parsed(index).parts[at], outline.role, change)
    return Shown(None if message is None else _encoded(message), size + brief_size, tuple(links))


def _hoisted(indexed: IndexedHistory, index: int, cut: Cut) -> int | None:
    """Where a system message must move to, if it would follow an old result once the words between have gone."""
    outline, places = indexed.outlines[index], indexed.places
    if not (cut.spared and outline.role == "system" and places[index] <= cut.gone[1]) or outline.stays:
        return None
    spared = [at for place in cut.spared if (at := indexed.index_of(place + 1) - 1) < index]
    is_barred = any(indexed.history.shape.rules.bars_system(indexed.message(at)) for at in spared)
    return spared[0] if is_barred else None


def in_order(shown: list[Shown]) -> tuple[int | bytes, ...] | None:
    """The messages to send; None if they are the history's own."""
    if any(each.before is not None for each in shown):
        ranks = [(index, 1) if each.before is None else (each.before, 0) for index, each in enumerate(shown)]
        shown = [shown[index] for index in sorted(range(len(shown)), key=ranks.__getitem__)]
    messages = tuple([each.message for each in shown if each.message is not None])
    return None if messages == tuple(range(len(shown))) else messages


def show_from(indexed: IndexedHistory, start: int, cut: Cut, answers: Answers) -> list[Shown]:
    return [show(indexed, index, cut, answers) for index in range(start, len(indexed.places))]


def size_of(indexed: IndexedHistory, shown: list[Shown]) -> int:
    unshown = sum(shown[index].size for index in indexed.unshown)
    return indexed.history.other_bytes + sum([each.size for each in shown]) - unshown


def changes_to(indexed: IndexedHistory, index: int, cut: Cut, answers: Answers) -> tuple[dict[int, Change], int]:
    """The changes to a message, by each part's index in it, and what the message then weighs."""
    outline = indexed.outlines[index]
    place, size = indexed.places[index], outline.size
    if (outline.role == "system" and not outline.stays) or not (answers or place < cut.length or place in cut.edits):
        return {}, size
    edits, slot = {} if outline.is_reshaped else cut.edits.get(place, {}), 0
    noticed, notice = cut.recalled.get(place, (None, ""))
    changes: dict[int, Change] = {}
    if not outline.identity:  # its place is the next message's, and only its thoughts can go
        edits, answers, noticed = {}, {}, None
    elif cut.caution.whole_from is not None and place >= cut.caution.whole_from:
        answers = {}
    for at, part in enumerate(indexed.parsed(index).parts):
        if isinstance(part, Thought):
            if cut.voids(part, (place, slot)):
                changes[at], size = None, size - part.size
            continue
        change = edits.get(slot) or answers.get((place, slot))
        if slot == noticed and isinstance(part, Words):
            change = f"{part.text}\n\n{notice}"  # in the same text, as a string becomes a block for a cache mark
        if change is not None and not (outline.is_clipped and weight_of(part, change) > weight_of(part)):
            changes[at], size = change, size - weight_of(part) + weight_of(part, change)
        slot += 1
    return changes, size


def _encoded(message: Message) -> bytes:
    """The JSON in ASCII, which any reader takes, and which can carry a lone surrogate."""
    return jsontext.dumps_exact(message).encode()
