"""Stores what an agent may clip from its own history, and links to it once it has."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from ctxd.agents import AGENTS
from ctxd.agents.judge import JUDGE
from ctxd.cuts import clipped
from ctxd.cuts.clipped import Clipping, Whole
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.originals import Original
from ctxd.cuts.outlines import Outline
from ctxd.cuts.stubs import Links
from ctxd.cuts.view import Clips, View
from ctxd.errors import StoreError
from ctxd.history import History, Result
from ctxd.logs import log
from ctxd.store import Store

MAX_BATCHES = 5000  # of a session's messages that are remembered as they were; a request adds at most one
_KIND = "whole"
_CLIPPINGS = [agent.clipping for agent in AGENTS if agent.clipping]


def read(store: Store, session: str, history: History, view: View) -> tuple[IndexedHistory, Clips]:
    """The history with links in its clipped messages, which keep the identity that they had whole. It blocks."""
    indexed = view.read(history, JUDGE)
    clipping = next((each for each in _CLIPPINGS if each.may_be_clipped(history)), None)
    if not clipping:
        return indexed, {}
    hashes, known = list(map(hash, history.messages)), set(view.hashes)
    is_large = clipping.may_soon_be_clipped(history)
    clips = {key: view.clips[key] for key in hashes if key in view.clips}
    unseen = [
        index
        for index, key in enumerate(hashes)
        if key not in clips and (is_large or key not in known) and indexed.outlines[index].role in ("user", "tool")
    ]
    try:
        earlier = _remembered(store, session) if any(map(indexed.age, unseen)) else {}
        keys = {index: clipped.key_of(clipping, indexed, index) for index in unseen}
        wholes = {index: earlier[key] for index, key in keys.items() if key in earlier}
        changed = _changed(store, session, clipping, indexed, wholes)
    except StoreError as error:
        log.warning("fallback", session=session, what="clipped results were not linked", reason=str(error))
        return indexed, clips
    if is_large:
        try:
            wholes |= _remember(store, session, clipping, indexed, {at: keys[at] for at in unseen if at not in wholes})
            clips |= dict.fromkeys(hashes[index] for index in unseen)
        except StoreError as error:
            log.warning("fallback", session=session, what="results were not stored", reason=str(error))
    if not wholes:
        return indexed, clips
    messages, outlines = list(indexed.history.messages), list(indexed.outlines)
    for index, whole in wholes.items():
        if index in changed:
            messages[index], outlines[index] = changed[index]
            clips[hashes[index]] = messages[index]
        elif whole.identity == outlines[index].identity:  # held, and stored again if need be, while it is still whole
            outlines[index] = replace(outlines[index], links=outlines[index].links + whole.links)
    known_now = dict(zip(map(hash, messages), outlines, strict=True))
    return IndexedHistory(replace(history, messages=messages), known_now, JUDGE), clips


def _remembered(store: Store, session: str) -> dict[str, Whole]:
    batches = (msgspec.json.decode(batch, type=dict[str, Whole]) for batch in store.entries(session, _KIND))
    return {key: whole for batch in batches for key, whole in batch.items()}


def _remember(
    store: Store, session: str, clipping: Clipping, indexed: IndexedHistory, keys: Mapping[int, str | None]
) -> dict[int, Whole]:
    wholes: dict[int, Whole] = {}
    batch: dict[str, Whole] = {}
    originals: list[Original] = []
    for index, key in keys.items():
        whole, its_own = clipped.noted(clipping, indexed, index)
        originals += its_own
        if key and its_own:
            wholes[index] = batch[key] = whole
    if originals:
        store.put_back(originals, session=session)
    if batch:
        store.keep_entry(session, _KIND, next(iter(batch)), msgspec.json.encode(batch), keep=MAX_BATCHES)
    return wholes


def _changed(
    store: Store, session: str, clipping: Clipping, indexed: IndexedHistory, wholes: Mapping[int, Whole]
) -> dict[int, tuple[bytes, Outline]]:
    links, changed = Links(store.files.originals, indexed.link_tool), {}
    for index, whole in wholes.items():
        if whole.identity == indexed.outlines[index].identity:
            continue
        ids = [part.id or "" for _, part in indexed.parts(index) if isinstance(part, Result)]
        answers = store.settled_many(session, [(id, text.ref) for id, text in zip(ids, whole.texts, strict=False)])
        summaries = {ref: answer.text for (_, ref), answer in answers.items() if answer.text}
        if message := clipped.linked(clipping, indexed, index, whole, links, summaries):
            changed[index] = message
    return changed
