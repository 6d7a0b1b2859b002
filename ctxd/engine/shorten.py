"""Carries out the policy for one output: summary, original into the store, a delegate's notes, and the final word."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxd.config import Config
from ctxd.cuts import oversized_results
from ctxd.cuts.stubs import Links
from ctxd.engine.delegate import SELECTION_BYTES, Delegate, DelegateFailed
from ctxd.engine.workers import Lane, WorkFailed
from ctxd.errors import StoreError
from ctxd.events import ToolResult
from ctxd.logs import log
from ctxd.refs import ref_of, to_bytes, to_text
from ctxd.session.answer import Answer
from ctxd.session.journal import MAX_QUOTE_BYTES
from ctxd.store import Store
from ctxd.tiers import arrival, policy, summaries
from ctxd.tiers.focus import Focus

LARGE_BYTES = 2 * 2**20  # from here on, an output is summarised in a child process
HEAVY_BYTES = 2**18  # and from here on, if another heavy one is in hand: threads would hold up the small ones
DEADLINE_S = 30.0
_LEAST_ROOM_BYTES = 2000
_GRACE_S = 0.3  # for work in a thread, once the daemon is stopping
DELEGATE = Delegate()  # one a process: its rest must outlast the short-lived servers of `ctxd mcp`


class ResultToShorten(Struct, frozen=True):
    """One result, and all that its answer depends on."""

    session: str
    result: ToolResult
    focus: Focus
    config: Config
    fetched: bool  # from the store
    room_bytes: int | None = None  # where it must fit without a cut
    is_large: bool = False  # the Shortener decides this, which says where the work runs and not what comes of it

    @property
    def must_stay_whole(self) -> bool:
        """This beats even a call's first answer."""
        return self.fetched or self.result.keep is not None

    def wants_notes(self, answer: Answer) -> bool:
        has_delegate = self.config.delegate.is_set
        return bool(has_delegate and answer.text and answer.tier == "L2" and answer.max_bytes)


class Shortener:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._usual = Lane("shortening an output", 3, DEADLINE_S)
        self._large = Lane("shortening a large output", 2, DEADLINE_S)
        self._steps: dict[anyio.CancelScope, float] = {}  # each with its grace
        self._stopping_since = math.inf
        self._heavy_in_hand = 0

    def hurry(self) -> None:
        """The daemon is stopping: wait for no delegate and no child, and only briefly for a thread."""
        self._stopping_since = anyio.current_time()
        for step, grace_s in self._steps.items():
            step.deadline = self._stopping_since + grace_s

    async def shorten(self, output: ResultToShorten) -> Answer:
        """Raises CtxdError when the original must go on unchanged."""
        size = len(output.result.text)
        if size < HEAVY_BYTES:
            return await self._shorten(output)
        self._heavy_in_hand += 1
        try:
            return await self._shorten(replace(output, is_large=size >= LARGE_BYTES or self._heavy_in_hand > 1))
        finally:
            self._heavy_in_hand -= 1

    async def _shorten(self, output: ResultToShorten) -> Answer:
        began, lane = time.perf_counter(), self._large if output.is_large else self._usual
        with self._until_stopping(_GRACE_S):
            answer, is_final = await lane.in_thread(self._begin, output)
            if output.is_large and not is_final:
                answer = await self._summarised_in_child(output, answer)
            plain = answer.text
            if not is_final:
                answer = await self._with_notes(output, answer) if output.wants_notes(answer) else answer
                answer = await lane.in_thread(self._settled, output, answer)
        if answer.text and not answer.repeat:
            log.info(
                "tiered",
                session=output.session,
                agent=output.result.agent,
                tool=output.result.tool,
                tier=answer.tier,
                original_bytes=answer.size,
                replacement_bytes=len(answer.text.encode()),
                ref=answer.ref,
                notes=answer.text != plain if answer.tier == "L2" else None,
                duration_ms=round(1000 * (time.perf_counter() - began), 1),
            )
        return answer

    async def excerpt(self, ref: str, max_bytes: int, focus: Focus) -> str:
        """The lines that matter most in a stored original."""

        def unless_large() -> str | None:
            data = self._store.read(ref)
            return None if len(data) >= LARGE_BYTES else summaries.excerpt(to_text(data), max_bytes, focus)

        text: str | None = await self._usual.in_thread(unless_large)
        if text is None:
            text = await self._large.in_child("excerpt", link=self._store.path(ref), max_bytes=max_bytes, focus=focus)
        return text or ""

    def _begin(self, output: ResultToShorten) -> tuple[Answer, bool]:
        """All that needs no child and no delegate, in one visit to a thread, and whether that was all."""
        result, data = output.result, output.result.original or to_bytes(output.result.text)
        answer = Answer(len(data), ref_of(data))
        call_id = None if output.must_stay_whole else result.id
        if call_id and (earlier := self._store.settled(output.session, call_id, answer.ref)):
            if earlier.text:  # its link must still hold
                self._store.put_again(data, session=output.session, tool=result.tool)
            return replace(answer, text=earlier.text, repeat=True), True
        terms = policy.decide(result, len(data), output.config)
        answer = replace(answer, tier=terms.tier, reason=terms.reason)
        awaits_summary = output.is_large and terms.tier != "L0"
        if terms.tier != "L0" and not awaits_summary:
            text = to_bytes(result.text) if result.original else data
            shown_bytes, link = result.shown_bytes or len(data), self._store.path(answer.ref)
            answer = _judged(answer, arrival.shorten(text, shown_bytes, terms, output.focus, link))
        if answer.tier == "L0":
            log.debug("kept_whole", session=output.session, tool=result.tool, bytes=len(data), because=answer.reason)
        if output.room_bytes is not None and not (result.keep or awaits_summary):
            answer = self._within(output.room_bytes, result, answer)
        if answer.text or awaits_summary:
            self._store.put(data, session=output.session, tool=result.tool)
        elif result.has_failed and not output.is_large:
            answer = replace(answer, quote=summaries.excerpt(result.text, MAX_QUOTE_BYTES, output.focus))
        if awaits_summary or output.wants_notes(answer):
            return answer, False
        return self._settled(output, answer), True

    def _within(self, room_bytes: int, result: ToolResult, answer: Answer) -> Answer:
        room_bytes = max(room_bytes, _LEAST_ROOM_BYTES)
        if len(to_bytes(answer.text or result.text)) <= room_bytes:
            return answer
        text = oversized_results.excerpt(result, room_bytes, Links(self._store.files.originals, result.link_tool))
        return replace(answer, tier="L1", reason="the window has no room for it", text=text)

    async def _summarised_in_child(self, output: ResultToShorten, answer: Answer) -> Answer:
        with self._until_stopping():
            verdict = await self._large.in_child(
                "shorten",
                link=self._store.path(answer.ref),
                shown_bytes=output.result.shown_bytes or answer.size,
                terms=policy.decide(output.result, answer.size, output.config),
                focus=output.focus,
            )
        return _judged(answer, msgspec.convert(verdict, arrival.Verdict))

    def _settled(self, output: ResultToShorten, answer: Answer) -> Answer:
        """Makes the answer final, unless another connection was first."""
        anyio.from_thread.check_cancelled()  # past the deadline the original has gone on, and this is no answer
        if not output.result.id or output.result.keep == "not replaceable":  # a gateway may yet replace it
            return answer
        first = self._store.settle(output.session, output.result.id, answer.ref, answer.text)
        return answer if output.must_stay_whole else replace(answer, text=first.text)

    async def _with_notes(self, output: ResultToShorten, answer: Answer) -> Answer:
        summary, limit = answer.text or "", answer.max_bytes
        if not (room := summaries.room_for_notes(summary, limit)):
            return answer
        try:
            notes = await self._notes(output, answer.ref, room)
        except (DelegateFailed, StoreError, WorkFailed) as error:
            tool = output.result.tool
            log.warning("delegate_failed", session=output.session, tool=tool, ref=answer.ref, reason=str(error))
            return answer
        return replace(answer, text=summaries.add_notes(summary, notes, limit))

    async def _notes(self, output: ResultToShorten, ref: str, room: int) -> str:
        """Notes answer one question about one output. A failure is kept too, for as long as the settings stay."""
        settings, task = output.config.delegate, output.focus.request
        command = output.result.command or output.result.tool
        asked = repr((ref, task, command))
        failed = f"{asked} {settings}"
        for key in (asked, failed):
            if (kept := await self._usual.in_thread(self._store.notes, key)) is not None:
                return kept
        try:
            with self._until_stopping():
                selection = await self.excerpt(ref, SELECTION_BYTES, output.focus)
                notes = await DELEGATE.ask(settings, task=task, command=command, selection=selection, max_bytes=room)
        except (DelegateFailed, WorkFailed):
            await self._usual.in_thread(self._store.keep_notes, failed, "")
            raise
        return await self._usual.in_thread(self._store.keep_notes, asked, notes)

    @contextmanager
    def _until_stopping(self, grace_s: float = 0) -> Iterator[None]:
        with anyio.CancelScope(deadline=self._stopping_since + grace_s) as step:
            self._steps[step] = grace_s
            try:
                yield
            finally:
                del self._steps[step]
        if step.cancelled_caught:
            raise WorkFailed("the daemon is stopping")


def _judged(answer: Answer, verdict: arrival.Verdict) -> Answer:
    tier = answer.tier if verdict.text else "L0"
    return replace(answer, tier=tier, reason=verdict.reason, text=verdict.text, max_bytes=verdict.max_bytes)
