"""A message that the agent has clipped by itself is known again for the one it was, and gets links to what it lost."""

from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import stubs
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.marks import Link
from ctxd.cuts.originals import HISTORY, Original
from ctxd.cuts.outlines import Outline, outline_of
from ctxd.cuts.stubs import Links
from ctxd.framing import jsontext
from ctxd.history import Change, History, Media, Result, Thought, Words
from ctxd.refs import ref_of, to_bytes
from ctxd.text import clip

_SLACK_BYTES = 100  # a text ends up so much shorter than the agent left it, which pays for an image's link


class Clipping(Protocol):
    """How one agent clips the old results of its own history."""

    DROPPED_FILE: str  # the text that it leaves in a file's place
    MIN_CLIPPED_CHARS: int  # it leaves a shorter result alone

    def may_be_clipped(self, history: History) -> bool:
        """Whether the history may be this agent's."""

    def may_soon_be_clipped(self, history: History) -> bool: ...

    def what_is_left(self, text: str) -> tuple[str, str] | None:
        """What is left of a clipped result, and a line about the rest. None if it was not clipped."""


class Text(Struct, frozen=True):
    ref: str
    amount: str  # as its stub gives it; empty if it is not stored


class File(Struct, frozen=True):
    ref: str
    description: str
    after: int  # how many results come before it


class Whole(Struct, frozen=True):
    """A message as it was. It is stored as JSON, and holds none of the message's text."""

    identity: bytes
    slots: int
    texts: list[Text]
    files: list[File]

    @property
    def links(self) -> tuple[Link, ...]:
        return tuple(map(Link, [text.ref for text in self.texts if text.amount] + [file.ref for file in self.files]))


def key_of(clipping: Clipping, indexed: IndexedHistory, index: int) -> str | None:
    """A key that no clipping changes. None where it would not tell the message from another."""
    parts = [part for _, part in indexed.parts(index)]
    ids = [part.id for part in parts if isinstance(part, Result)]
    words = [part.text for part in parts if isinstance(part, Words) and part.text != clipping.DROPPED_FILE]
    asked_by = indexed.outlines[indexed.step_start(index)].identity if indexed.step_start(index) else b""
    named = (ids, words, asked_by.hex(), None if ids else indexed.places[index])
    return ref_of(jsontext.encode(named)) if all(ids) and (ids or words) else None


def noted(clipping: Clipping, indexed: IndexedHistory, index: int) -> tuple[Whole, list[Original]]:
    """What to remember of a message, and the originals to store, before the agent clips it."""
    texts: list[Text] = []
    files, originals = [], []
    for _, part in indexed.parts(index):
        if isinstance(part, Result):
            data = to_bytes(part.text)
            is_stored = len(part.text) >= clipping.MIN_CLIPPED_CHARS and clipping.what_is_left(part.text) is None
            texts.append(Text(ref_of(data), stubs.amount(part.text) if is_stored else ""))
            originals += [(data, part.tool or HISTORY)] if is_stored else []
        elif isinstance(part, Media) and part.encoded:
            data = stubs.media_bytes(part)
            files.append(File(ref_of(data), stubs.description(replace(part, name=""), data), len(texts)))
            originals.append((data, HISTORY))
    return Whole(indexed.outlines[index].identity, len(indexed.parts(index)), texts, files), originals


def linked(
    clipping: Clipping, indexed: IndexedHistory, index: int, whole: Whole, links: Links, summaries: dict[str, str]
) -> tuple[bytes, Outline] | None:
    """The message to send, and its outline. None if it differs in some way that clipping does not explain.

    `summaries` are what the model was given on arrival, by ref.
    """
    parts = indexed.parsed(index).parts
    results = {at: part.text for at, part in enumerate(parts) if isinstance(part, Result)}
    if len(results) != len(whole.texts):
        return None
    texts: dict[int, str] = {}
    for (at, now), was in zip(results.items(), whole.texts, strict=True):
        if ref_of(to_bytes(now)) == was.ref:
            continue
        if (left := clipping.what_is_left(now)) is None:
            return None
        if was.amount:
            texts[at] = _within(now, summaries.get(was.ref), links.mark(was.amount, was.ref), *left)
    kept = {ref_of(stubs.media_bytes(part)) for part in parts if isinstance(part, Media)}
    if not kept <= {file.ref for file in whole.files} and whole.files:
        return None
    dropped = [file for file in whole.files if file.ref not in kept]
    gaps = [at for at, part in enumerate(parts) if isinstance(part, Words) and part.text == clipping.DROPPED_FILE]
    while dropped:  # a file that stood by itself leaves a gap, and one within a result leaves nothing
        file = dropped.pop()
        mark = links.mark(file.description, file.ref)
        if gaps:
            texts[gaps.pop()] = mark
        elif file.after:
            at = list(results)[file.after - 1]
            texts[at] = f"{texts.get(at, results[at])}\n{mark}"
    changes: dict[int, Change] = dict(texts)
    shape = indexed.history.shape
    message = indexed.written(index, changes) or indexed.message(index)
    parsed = shape.read(message)
    is_reshaped = sum(not isinstance(part, Thought) for part in parsed.parts) != whole.slots
    outline = replace(outline_of(parsed), identity=whole.identity, links=whole.links)
    return jsontext.encode(message), replace(outline, is_clipped=True, is_reshaped=is_reshaped)


def _within(clipped: str, summary: str | None, mark: str, left: str, ending: str) -> str:
    if summary and len(jsontext.encode(summary)) <= len(jsontext.encode(clipped)):
        return summary
    room = len(to_bytes(clipped)) - len(to_bytes(mark + ending)) - _SLACK_BYTES
    return "\n".join(filter(None, (mark, clip(left, max(room, 0)), ending)))
