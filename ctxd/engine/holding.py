"""Keeps alive what a session's links lead to: has the session hold it, and stores it again if it has gone."""

import os
import time
from collections.abc import Iterable, Set
from contextlib import suppress

from msgspec import Struct

from ctxd.cuts.marks import Link
from ctxd.cuts.originals import Original
from ctxd.cuts.view import Holding
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError, MissingOriginal
from ctxd.events import ToolResult
from ctxd.logs import log
from ctxd.recent import Recent
from ctxd.refs import ref_of, to_text
from ctxd.store import Store, misses
from ctxd.store.files import explained, read_file
from ctxd.tiers import calls
from ctxd.transcript import drafts, form

MAX_TRANSCRIPTS = 2000  # that are followed from one request
MAX_SEEN_LINKS = 4096
MAX_FOLLOWED = 256  # paths in one call
RENEW_AFTER_S = 3600
# A folder's time of change is coarse, so one that is more recent than this may not have counted the last change.
_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * 10**9
_NOTHING = Holding()


class Held(Struct, frozen=True):
    holding: Holding
    needs_new_cut: bool = False  # one of the cut's links is dead, and a cut made afresh would do without it


class Holder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lane = Lane("holding a session's links", width=4, deadline_s=10)
        self._seen_at: Recent[float] = Recent(MAX_SEEN_LINKS)

    async def hold(
        self,
        session: str,
        given: Set[Link],
        added: Set[Link] = frozenset(),
        known: Holding = _NOTHING,
        originals: Iterable[Original] = (),
    ) -> Held:
        """`given` are the links in a history, `added` those that ctxd puts in, and `originals` what it can restore.

        If the store fails, what is `known` stands, and so the next request tries again.
        """
        if not (given or added):
            return Held(known)
        try:
            return await self._lane.in_thread(self._hold, session, given, added, known, originals)
        except CtxdError as error:
            log.warning("links_not_held", session=session, reason=str(error))
            return Held(known)

    async def see(self, session: str, links: Iterable[Link]) -> None:
        """Holds the links in one message, which a stream may repeat with every request."""
        now = time.time()
        new = {link for link in links if abs(now - (self._seen_at.get((session, link)) or 0)) >= RENEW_AFTER_S}
        if new and (await self.hold(session, new)).holding.links:
            for link in new:
                self._seen_at.put((session, link), now)

    async def missing_transcripts(self, links: Iterable[Link]) -> set[str]:
        """The refs of the linked transcripts that have gone, but for those that a person had ctxd forget."""

        def missing() -> set[str]:
            with explained(f"read {self._store.files.originals}"):
                gone = {ref for ref in refs if not self._store.files.has(ref)}
            return gone and gone - self._store.forgotten(gone)

        refs = [link.ref for link in links if link.is_transcript]
        with suppress(CtxdError):
            return await self._lane.in_thread(missing) if refs else set()
        return set()

    async def follow(self, result: ToolResult) -> str | None:
        """An original that the agent reads by its path counts as used. If it has gone, this says what to do."""
        asked = f"{result.command} {result.path}"
        if refs := calls.linked_refs(asked)[:MAX_FOLLOWED]:
            with suppress(CtxdError):
                there = await self._lane.in_thread(self._store.touch, refs)
                gone = [ref for ref in refs if ref not in there and self._store.path(ref) in asked]
                if gone and misses.FINAL not in result.text:  # `ctxd get` has said it
                    return await self._lane.in_thread(self._explained, gone[0])
        return None

    def stamp(self) -> int | None:
        """Differs once an original has come or gone. None where that cannot be told. It blocks."""
        try:
            changed = os.stat(self._store.files.originals).st_ctime_ns
        except OSError:
            return None
        return changed if time.time_ns() - changed > (_TICK_NS if changed % 10**9 else _COARSE_TICK_NS) else None

    @staticmethod
    def is_current(holding: Holding, links: Set[Link], stamp: int | None) -> bool:
        return stamp is not None and stamp == holding.stamp and links <= holding.links and _is_fresh(holding)

    def _hold(
        self, session: str, given: Set[Link], added: Set[Link], known: Holding, originals: Iterable[Original]
    ) -> Held:
        known = known if _is_fresh(known) else Holding(since=time.time())
        stamp, spare = self.stamp(), _Spare(originals)
        with explained(f"read {self._store.files.originals}"):
            within = dict(known.within)
            of_history = self._reached(session, given, within)
            links = of_history | self._reached(session, added, within)
            refs = {link.ref for link in links}
            there = set(filter(self._store.files.has, refs & known.held))
        # Those that are there come first, so that none of them makes way for the others.
        there |= self._store.touch(refs - known.held, session=session)
        missing = refs - there - known.lost
        found = {ref: original for ref in missing if (original := spare.get(ref))}
        restored = set(self._store.put_back(list(found.values()), session=session)) if found else set()
        if missing:
            log.info("links_restored", session=session, restored=len(restored), dead=len(missing - restored))
        own = {link.ref for link in links - of_history if link.is_transcript or link in added}
        # A new cut would store again whatever was forgotten.
        needs_new_cut = bool((missing - found.keys()) & own) and not self._store.forgotten(refs)
        held = frozenset(there | restored)
        return Held(Holding(frozenset(links), held, frozenset(refs - held), within, stamp, known.since), needs_new_cut)

    def _explained(self, ref: str) -> str:
        try:
            self._store.read(ref)
        except MissingOriginal as error:
            return f"ctxd: {error}."
        return f"ctxd: {ref} was only in the remote store. It has been fetched, so read it again."

    def _reached(self, session: str, links: Iterable[Link], within: dict[str, frozenset[Link]]) -> set[Link]:
        """These links, and those of the transcripts that they lead to, which are noted in `within`.

        Another session's transcript may have grown since, and what it then linked to is not this one's to read.
        """
        reached = set(links)
        unread = [link.ref for link in reached if link.is_transcript]
        for _ in range(MAX_TRANSCRIPTS):
            if not unread:
                break
            if (ref := unread.pop()) not in within:
                data = read_file(self._store.path(ref)) or b""
                is_own = form.owner_of(ref, data) in (None, session)
                within[ref] = frozenset(drafts.links_in(to_text(data)) if is_own else ())
            unread += [link.ref for link in within[ref] - reached if link.is_transcript]
            reached |= within[ref]
        return reached


class _Spare:
    """The originals that a history can give, made only as far as they are asked for."""

    def __init__(self, originals: Iterable[Original]) -> None:
        self._unmade = iter(originals)
        self._made: dict[str, Original] = {}

    def get(self, ref: str) -> Original | None:
        while ref not in self._made and (original := next(self._unmade, None)):
            self._made.setdefault(ref_of(original[0]), original)
        return self._made.get(ref)


def _is_fresh(holding: Holding) -> bool:
    return abs(time.time() - holding.since) < RENEW_AFTER_S
