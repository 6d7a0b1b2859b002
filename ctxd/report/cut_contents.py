"""Reads what one cut did out of a store: what left for the brief, what became a stub, and what stayed."""

import re
from contextlib import suppress

from msgspec import Struct

from ctxd.cuts.account import Fate, Item, text_of
from ctxd.cuts.cut import Cut
from ctxd.engine.cutting import accounted
from ctxd.errors import CtxdError
from ctxd.refs import REF_PATTERN, to_bytes, to_text
from ctxd.report import story
from ctxd.session import brief_reader
from ctxd.session.masking import mask_command, mask_keys
from ctxd.store import Store
from ctxd.transcript import drafts, form

ORIGINAL_CHARS = 1200  # that are shown of what a stub stands for
_MASKED_CHARS = 400  # more than are shown, so that a key is known by its form before it is clipped
_LISTED_REF = re.compile(f"/({REF_PATTERN})$", re.MULTILINE)


class Row(Struct, frozen=True):
    item: Item
    turn: int | None
    stub: str = ""  # the words that stand for it
    sent: int = 0  # in bytes
    original: str | None = None  # its start, while it is in the store


class CutContents(Struct, frozen=True, kw_only=True):
    """Keys are masked in all its texts."""

    rows: list[Row] | None = None  # None where the store has no account of the cut
    unlisted: int = 0
    thoughts_dropped: int = 0
    brief: str = ""
    is_brief_new: bool = False
    brief_before: int = 0  # in bytes, as is the next
    brief_after: int = 0
    notes: str = ""
    transcript: str | None = None  # its ref, while it is in the store
    set_aside: list[str] = []  # the refs, where they are all that is known

    def of(self, *fates: Fate) -> list[Row]:
        return [row for row in self.rows or () if row.item.fate in fates]


def read(store: Store, session: str, told: story.Cut, key: str | None, *, is_live: bool) -> CutContents:
    """A live session's turns are numbered as in its transcript, which also has those from before ctxd joined."""
    found = None
    with suppress(CtxdError):
        found = accounted(store, session, key) if key else None
    if not found:
        return _from_anchor(_text(store, told.anchor) or "")
    cut, account = found
    transcript = _text(store, account.transcript) if is_live else ""
    latest = _turn_of(told, transcript or "", account.items) or told.turn - 1
    return CutContents(
        rows=[_row(store, cut, item, latest) for item in account.items],
        unlisted=account.unlisted,
        thoughts_dropped=account.thoughts_dropped,
        brief=mask_keys(cut.brief),
        is_brief_new=account.is_brief_new,
        brief_before=account.brief_before,
        brief_after=len(to_bytes(cut.brief)) or account.brief_before,
        notes=_notes_in(cut.brief),
        transcript=None if transcript is None else account.transcript,
    )


def _from_anchor(anchor: str) -> CutContents:
    """For a cut with no account. Its anchor is the brief, or else a list of what was set aside."""
    if brief_reader.spans(anchor):
        return CutContents(brief=mask_keys(anchor), brief_after=len(to_bytes(anchor)), notes=_notes_in(anchor))
    return CutContents(set_aside=_LISTED_REF.findall(anchor))


def _row(store: Store, cut: Cut, item: Item, latest: int) -> Row:
    turn = latest + item.turn if item.turn is not None and latest + item.turn > 0 else None
    if not item.spot:
        return Row(item, turn, sent=0 if item.fate == "gone" else item.size)
    mask = mask_command if item.kind == "call" else mask_keys
    stub = text_of(cut.edits.get(item.spot[0], {}).get(item.spot[1]))
    is_compared = item.fate == "new stub" and item.kind != "file"
    originals = [_text(store, ref) for ref in item.refs[: None if item.kind == "call" else 1]] if is_compared else []
    original = "\n\n".join(filter(None, originals))
    start = mask(original[: ORIGINAL_CHARS + _MASKED_CHARS])[:ORIGINAL_CHARS] + "…" * (len(original) > ORIGINAL_CHARS)
    return Row(item, turn, mask(stub), len(to_bytes(stub)), start or None)


def _turn_of(told: story.Cut, transcript: str, items: list[Item]) -> int | None:
    """The turn of the last model call before the cut. A user's message after that call has opened the next turn."""
    heading = drafts.of_cut(told.before, told.after).entry.heading
    if (at := transcript.find(f": {heading} |")) < 0:
        return None
    line = transcript[transcript.rfind("\n", 0, at) + 1 : transcript.find("\n", at) + 1]
    return next((mark.turn - any(item.turn == 1 for item in items) for mark in form.read(line)), None)


def _notes_in(brief: str) -> str:
    return mask_keys("\n\n".join(entry.text for entry in brief_reader.thread_in(brief) if entry.kind == "notes"))


def _text(store: Store, ref: str | None) -> str | None:
    with suppress(CtxdError):
        return to_text(store.read(ref)) if ref else None
    return None
