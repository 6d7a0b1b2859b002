"""Which of a model's notes apply to a history, and how far into it they reach.

Notes are stored under the fingerprint of the history that their writer saw. A caller that keeps what a cut gave it
never sends that history again. So a cut also stores a *witness*: one of the model's turns that came after their reach,
and that the cut left as it was. With the cut's brief it proves that no rewind has removed their turns since. A cut
after a break writes no brief, so there the witness stands alone.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from ctxd.cuts.cut import Cut, newest_that_fits
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.speakers import briefs_in
from ctxd.history import Words, typed_in
from ctxd.refs import ref_of, to_bytes
from ctxd.session.masking import mask_command
from ctxd.session.notes import Notes
from ctxd.session.steps import label_of
from ctxd.text import clip

_MAX_REACH_BYTES = 100


class Found(Struct, frozen=True):
    """What the store has for one history."""

    notes: Notes | None = None
    key: str = ""
    reaches: Mapping[str, int] = {}  # by key, of those and of any awaited: the index of the first message unseen, or 0
    is_fresh: bool = False  # they are substantial, and were asked for since the last cut
    rewound: tuple[Notes, ...] = ()  # that a brief in the history may hold, though their turns are gone

    @property
    def needs_brief(self) -> bool:
        return bool(self.reaches or self.rewound)


def key_of(indexed: IndexedHistory) -> str:
    length = indexed.firm_length
    return f"{length}:0:{indexed.digest(length)}"


def reach_of(indexed: IndexedHistory, turn: int) -> str:
    """The last turn, by its number in the transcript and by words that a model can find in it."""
    last = indexed.step_at(indexed.latest_step)
    results, seen = indexed.exchanges(last), list[str]()
    for spot, part in (each for index in last for each in indexed.parts(index)):
        if spot in results:
            seen.append(label_of(results[spot].result))
        elif isinstance(part, Words) and (typed := typed_in(part.passages)):
            seen.append(typed[: 4 * _MAX_REACH_BYTES])
    words = clip(mask_command(" ".join(seen[-1].split())), _MAX_REACH_BYTES) if seen else ""
    return f"turn {turn}" + (f": {words}" if words else "")


def reaches_in(indexed: IndexedHistory, keys: Sequence[str], witnesses: Iterable[str]) -> dict[str, int | None]:
    """How far the notes of each key reach into this history. None where a rewind has removed their turns."""
    briefs, found = {_name_of(text) for *_, text in briefs_in(indexed, _with_briefs(indexed))}, dict[str, int | None]()
    indexes = {outline.identity.hex(): at for at, outline in reversed(list(enumerate(indexed.outlines)))} | {"": 0}
    for brief, witness, key in (each.split(" ") for each in witnesses):
        if (brief in briefs if brief else witness in indexes) and found.get(key) is None:
            found[key] = indexes.get(witness)
    found |= {key: indexed.index_of(_length_of(key)) for key in keys if newest_that_fits([key], indexed)}
    return {key: found[key] for key in keys if key in found}


def witnesses_for(indexed: IndexedHistory, cut: Cut, found: Found) -> Iterator[str]:
    """A line to store for each set of notes. It names no turn if all theirs have left, as no rewind reaches those."""
    whole = [
        index
        for index, (outline, place) in enumerate(zip(indexed.outlines, indexed.places, strict=True))
        if outline.role == "assistant" and outline.identity and place >= cut.gone[1] and place not in cut.edits
    ]
    for key, reach in found.reaches.items():
        has_left = reach <= indexed.index_of(cut.gone[1])
        witness = [] if has_left else [at for at in whole if at >= reach][:1] or whole[-1:]
        if cut.brief or witness:
            identity = indexed.outlines[witness[0]].identity.hex() if witness else ""
            yield " ".join([_name_of(cut.brief) if cut.brief else "", identity, key])


def may_apply(key: str, indexed: IndexedHistory) -> bool:
    """Whether these notes may belong to the history, as far as the history alone can tell."""
    return bool(newest_that_fits([key], indexed) or _with_briefs(indexed))


def is_fresh(key: str, indexed: IndexedHistory, earlier: Cut) -> bool:
    return _length_of(key) >= earlier.length and bool(newest_that_fits([key], indexed))


def _length_of(key: str) -> int:
    return int(key.partition(":")[0])


def _name_of(brief: str) -> str:
    return ref_of(to_bytes(brief.strip()))


def _with_briefs(indexed: IndexedHistory) -> list[int]:
    return [at for at, outline in enumerate(indexed.outlines) if any(link.is_transcript for link in outline.links)]
