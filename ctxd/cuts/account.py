"""What one cut did to each part of a request, for `ctxd report`. The stubs and the brief are in the cut itself.

Stored as JSON: add fields, never rename them.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import marks
from ctxd.cuts.cut import Cut, changes_to
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.stubs import MIN_TEXT_CHARS, media_bytes
from ctxd.events import ToolCall, ToolResult
from ctxd.framing import jsontext
from ctxd.history import Called, Change, Media, Part, Result, Thought, Words, typed_in
from ctxd.refs import to_bytes, to_text
from ctxd.session import brief_reader
from ctxd.session.masking import mask_command, mask_keys

MAX_ITEMS = 1000  # the largest are listed
MAX_OPENING_CHARS = 200
_MAX_LABEL_CHARS = 120
_MASKED_CHARS = 600  # so that a key is known by its form before it is clipped
_MAX_REFS = 4

Kind = Literal["user", "model", "notice", "system", "call", "result", "file", "other"]
Fate = Literal["kept", "old stub", "new stub", "gone"]


class Item(Struct, frozen=True, omit_defaults=True):
    """One part of a message. Its texts are masked."""

    kind: Kind
    fate: Fate
    size: int  # in bytes, as it would have been sent without this cut
    turn: int | None = None  # counted back from the latest model call, which is 0; None in the opening
    label: str = ""  # of a call, its result, or a file
    opening: str = ""  # of that same text
    spot: Spot | None = None  # of its stub, among the cut's edits
    refs: tuple[str, ...] = ()  # that its stub links to


class Account(Struct, frozen=True, omit_defaults=True):
    items: list[Item]
    transcript: str  # its ref
    unlisted: int = 0  # small parts
    thoughts_dropped: int = 0
    brief_before: int = 0  # the size of an earlier cut's
    is_brief_new: bool = False


def account_of(inputs: CutInputs, cut: Cut) -> Account:
    indexed, earlier = inputs.indexed, inputs.earlier
    items, thoughts, brief_before = list[Item](), 0, 0
    for index in range(len(indexed.places)):
        is_gone = cut.removes(indexed, index)
        if index in indexed.unshown or (is_gone and earlier.removes(indexed, index)):
            continue
        before = changes_to(indexed, index, earlier, inputs.answers)[0]
        for at, (spot, part) in enumerate(indexed.parts_and_thoughts(index)):
            if isinstance(part, Thought):
                thoughts += at not in before and (is_gone or cut.voids(part, spot))
                continue
            is_edited = indexed.outlines[index].identity and not is_gone
            stub = cut.edits.get(spot[0], {}).get(spot[1]) if is_edited else None
            if isinstance(part, Words) and (spans := brief_reader.spans(part.text)):  # the caller has kept a brief
                (start, end), text = spans[0], part.text
                brief_before += len(to_bytes(text[start:end]))
                part, stub, before = Words((text[:start] + text[end:]).strip(), passages=part.passages), None, {}
            items += _item(inputs, index, spot, part, before.get(at), stub, is_gone=is_gone)
    items = list(_in_rising_turns(items))
    listed = sorted(sorted(range(len(items)), key=lambda at: -items[at].size)[:MAX_ITEMS])
    return Account(
        [items[at] for at in listed],
        inputs.transcript.rpartition("/")[2],
        len(items) - len(listed),
        thoughts,
        len(to_bytes(earlier.brief)) or brief_before,
        is_brief_new=cut.brief not in ("", earlier.brief),
    )


def text_of(change: Change) -> str:
    """A call's arguments are given one after another, each string as it was written."""
    if not isinstance(change, dict):
        return change or ""
    values = (each if isinstance(each, str) else to_text(jsontext.encode(each)) for each in change.values())
    return "\n".join(f"{name}: {value}" for name, value in zip(change, values, strict=True))


def _in_rising_turns(items: list[Item]) -> Iterator[Item]:
    """A user's message opens the next turn, also for what the agent adds after it."""
    turns = accumulate((item.turn for item in items), lambda last, turn: turn if last is None else max(last, turn or 0))
    return (replace(item, turn=turn) for item, turn in zip(items, turns, strict=True))


def _item(
    inputs: CutInputs, index: int, spot: Spot, part: Part, before: Change, stub: Change, *, is_gone: bool
) -> list[Item]:
    """The part's item. An empty text has none, nor has a short call, which its result's label stands for."""
    indexed = inputs.indexed
    role = indexed.outlines[index].role
    kind, text = _kind_and_text(part, role)
    text = text_of(before) or text
    size = len(media_bytes(part) if isinstance(part, Media) and not before else to_bytes(text))
    links = marks.in_part(part, role, stub or before) if stub or before or indexed.outlines[index].links else ()
    fate: Fate = "old stub" if links and " set aside: " in text else "kept"
    fate = "gone" if is_gone else "new stub" if stub and stub != before else fate
    if not size or (kind == "call" and size < MIN_TEXT_CHARS and fate in ("kept", "gone")):
        return []
    turn = (kind == "user") - indexed.age(index) if indexed.step_start(index) else None
    is_command = isinstance(part, Called) and bool(part.call.command)
    opening = _start((mask_command if is_command else mask_keys)(text[:_MASKED_CHARS]), MAX_OPENING_CHARS)
    refs = tuple(link.ref for link in links[:_MAX_REFS]) if links and fate != "kept" else ()
    return [Item(kind, fate, size, turn, _label(inputs, spot, part), opening, spot if stub else None, refs)]


def _kind_and_text(part: Part, role: str) -> tuple[Kind, str]:
    if isinstance(part, Called):
        return "call", text_of(part.call.input)
    if isinstance(part, Result):
        return "result", part.text
    if isinstance(part, Media):
        return "file", ""
    if not isinstance(part, Words):
        return "other", "" if isinstance(part, Thought) else part.text
    if role in ("system", "assistant"):
        return "system" if role == "system" else "model", part.text
    return "user" if typed_in(part.passages) else "notice", part.text


def _label(inputs: CutInputs, spot: Spot, part: Part) -> str:
    if isinstance(part, Result):
        return _call_label(paired.result) if (paired := inputs.exchanges.get(spot)) else ""
    if isinstance(part, Media):
        return _start(f"{part.media_type} {part.name}".strip(), _MAX_LABEL_CHARS)
    return _call_label(part.call) if isinstance(part, Called) else ""


def _call_label(call: ToolCall | ToolResult) -> str:
    if call.command:
        return _start(mask_command(call.command[:_MASKED_CHARS]), _MAX_LABEL_CHARS)
    name = "/".join((call.path or next(iter(call.patched), "")).split("/")[-3:])
    return _start(mask_keys(f"{call.tool or 'a tool'} {name}".strip()[:_MASKED_CHARS]), _MAX_LABEL_CHARS)


def _start(text: str, chars: int) -> str:
    """Otherwise as it was, so that `ctxd forget --text` knows what is left of a text that was clipped."""
    return (text if len(text) <= chars else text[:chars] + "…").encode(errors="replace").decode()
