"""A cut as it is stored, and how it is applied to each later request."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from ctxd.cuts import marks
from ctxd.cuts.indexed import IndexedHistory, Spot
from ctxd.cuts.weights import weight_of
from ctxd.framing import jsontext
from ctxd.history import Change, History, Message, Thought, Words
from ctxd.session.journal import Journal

Answers = Mapping[Spot, str]  # the results that were shortened on arrival

_COMPACT = json.JSONEncoder(separators=(",", ":"))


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
    handoffs: tuple[int, ...] = ()  # the place at which each transcript ends; older stores have none
    journal: Journal | None = None  # what the brief was written from; older stores have only its text
    attributed_after: int | None = None  # the place after which transcripts name authors; in older stores none do

    @property
    def key(self) -> str:
        """In the store. It is enough to tell whether the cut fits a history."""
        return f"{self.length}:{self.depth}:{self.digest}"

    def fits(self, indexed: IndexedHistory) -> bool:
        return newest_that_fits([self.key], indexed) is not None

    def removes(self, indexed: IndexedHistory, index: int) -> bool:
        start, stop = self.gone
        return start <= indexed.places[index] < stop and indexed.outlines[index].role != "system"

    def undone(self) -> "Cut":
        """For a cut that starts afresh, and takes this one's place. The thoughts that it dropped stay void."""
        return Cut(self.length, self.digest, self.depth, self.first_change)

    def encoded(self) -> bytes:
        return jsontext.encode(self)

    @staticmethod
    def decoded(data: bytes) -> "Cut":
        return msgspec.convert(jsontext.decode(data), Cut, str_keys=True)


NO_CUT = Cut(0, "", -1, (0, 0))


class Shown(Struct, frozen=True):
    """What the model is sent for one message."""

    message: int | bytes | None  # its own index if it is unchanged, and None if it has gone
    size: int
    links: tuple[marks.Link, ...] = ()  # in what was changed


def newest_that_fits(keys: Iterable[str], indexed: IndexedHistory) -> str | None:
    """The key of the cut that was made for the longest beginning of this history."""
    named = sorted((int(length), int(depth), digest) for length, depth, digest in (key.split(":") for key in keys))
    for length, depth, digest in reversed(named):
        if length <= indexed.length and indexed.digest(length) == digest:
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
        return Shown(indexed.history.messages[index] if outline.is_clipped else index, size)
    message = shape.write(indexed.message(index), changes) if changes else indexed.message(index)
    if takes_brief:
        message = shape.say(cut.brief, message)
    for at, change in changes.items():
        links += marks.in_part(indexed.parsed(index).parts[at], outline.role, change)
    return Shown(None if message is None else _encoded(message), size + brief_size, tuple(links))


def show_from(indexed: IndexedHistory, start: int, cut: Cut, answers: Answers) -> list[Shown]:
    return [show(indexed, index, cut, answers) for index in range(start, len(indexed.places))]


def size_of(history: History, shown: list[Shown]) -> int:
    return history.other_bytes + sum([each.size for each in shown])


def changes_to(indexed: IndexedHistory, index: int, cut: Cut, answers: Answers) -> tuple[dict[int, Change], int]:
    """By the index of each part in its turn, and what the turn then weighs."""
    outline = indexed.outlines[index]
    place, size = indexed.places[index], outline.size
    if outline.role == "system" or not (answers or place < cut.length or place in cut.edits):
        return {}, size
    edits, slot = {} if outline.is_reshaped else cut.edits.get(place, {}), 0
    changes: dict[int, Change] = {}
    for at, part in enumerate(indexed.parsed(index).parts):
        if isinstance(part, Thought):
            if part.bound and place < cut.length and (place, slot) > cut.first_change:
                changes[at], size = None, size - part.size
            continue
        change = edits.get(slot) or answers.get((place, slot))
        if change is not None and not (outline.is_clipped and weight_of(part, change) > weight_of(part)):
            changes[at], size = change, size - weight_of(part) + weight_of(part, change)
        slot += 1
    return changes, size


def _encoded(message: Message) -> bytes:
    """In ASCII, which any reader takes, and which can carry a lone surrogate."""
    return _COMPACT.encode(message).encode()
