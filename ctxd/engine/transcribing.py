"""Keeps each session's transcript. It is written behind, so only what links to it or reads it has to wait."""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio

from ctxd.cuts.indexed import IndexedHistory
from ctxd.engine.transcript_writer import Target, Told, Writer
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import Compacted, Event, Prompt, Said, ToolCall, ToolResult
from ctxd.logs import cause, log
from ctxd.session import calls
from ctxd.session.session import Session
from ctxd.store import Store
from ctxd.transcript import drafts
from ctxd.transcript.drafts import Draft
from ctxd.transcript.pen import Pen

MAX_WAITING_BYTES = 64 * 2**20  # over all sessions. The last arrival may pass it
_LEAST_BYTES = 1024  # that anything counts for
_MAX_BACKLOG = 1000  # events of one session, past which it waits for the writer
_DELAY_S, _RETRY_S = 0.05, 1.0
_PROMPT_WAIT_S = 0.25


class Transcriber:
    def __init__(self, store: Store) -> None:
        self._store, self._writer = store, Writer(store)
        self._lane = Lane("writing a transcript", width=1, deadline_s=30)
        self._waiting: dict[Target, list[Told]] = {}
        self._waiting_bytes = 0
        self._behind: set[Target] = set()  # that have missed something
        self._generation = store.generation()
        self._writing = anyio.Lock(fast_acquire=True)
        self._work_waits, self._someone_waits, self._next_round_ends = anyio.Event(), anyio.Event(), anyio.Event()
        self._prompts_written: anyio.Event | None = None
        self._is_failing = False

    def path(self, session: Session) -> str:
        return self._store.path(self._target(session).ref)

    def see(self, session: Session, event: Event) -> None:
        if isinstance(event, Prompt | Said | ToolCall):
            self._take_in_chain(session)
        match event:
            case Prompt():
                self._add(session, partial(Pen.prompt, prompt=event), sum(map(len, (event.text, *event.earlier))))
                self._prompts_written = self._next_round_ends if self._waiting else None
            case Said():
                self._add(session, lambda pen: pen.write(drafts.of_model(event.text)), len(event.text))
            case ToolCall():
                self._add(session, partial(Pen.call, call=event), calls.argument_bytes(event))
            case Compacted():
                self.mark(session, drafts.mark("the agent made room with a summary of its own"))

    def see_result(self, session: Session, result: ToolResult, stored: set[str], *, is_fetched: bool) -> None:
        """`stored` are the refs that its summary links to."""
        self._take_in_chain(session)
        size = len(result.text) + calls.argument_bytes(result)
        self._add(session, partial(Pen.result, result=result, stored=stored, is_fetched=is_fetched), size)

    def see_history(self, session: Session, indexed: IndexedHistory, start: int) -> None:
        """The messages before `start` have been seen."""
        if start < len(indexed.places):
            self._add(session, self._of_history(indexed, start), sum(map(len, indexed.history.messages)))

    def see_notes(self, session: Session, text: str) -> None:
        self._add(session, lambda pen: pen.write(drafts.of_notes(text)), len(text))

    def carry_on(self, session: Session, earlier: Session, brief: str) -> None:
        self._add(session, partial(Pen.carry_on, ref=self._target(earlier).ref, brief=brief), len(brief))

    def mark(self, session: Session, mark: Draft) -> None:
        self._add(session, partial(Pen.mark, draft=mark))

    async def secure(self, session: Session, indexed: IndexedHistory | None = None, start: int = 0) -> int:
        """Returns once all that it was told, and this history from `start` on, is on the disk. Raises CtxdError.

        It gives the turn at which the history or else the transcript ends, which is 0 if there is none.
        """
        if not indexed:
            self._take_in_chain(session)
        target, write = self._target(session), self._of_history(indexed, start) if indexed else None
        told = Told(write, time.time(), follows=session.record.told_at.get(target.ref, 0))
        return await self._write(target, [told], synced=True)

    async def catch_up(self, session: Session) -> None:
        """Returns once all that it was told can be read, with no wait for a sync. Raises CtxdError."""
        self._take_in_chain(session)
        await self._write(self._target(session), [], synced=False)

    async def restore(self, session: Session, ref: str, indexed: IndexedHistory) -> None:
        """Writes a transcript that has gone from a whole history, which has all that the link was for."""
        with suppress(CtxdError):
            told = [Told(self._of_history(indexed, 0), time.time())]
            await self._write(self._target(session)._replace(ref=ref), told, synced=True)

    async def keep_up(self, session: Session) -> None:
        """A burst, as from a saved stream, is slowed down before any of it would be missed."""
        if self._waiting_bytes > _MAX_BACKLOG * _LEAST_BYTES and not self._is_failing:
            is_kept = bool(session.record.transcripts)
            if is_kept and len(self._waiting.get(self._target(session), ())) > _MAX_BACKLOG:
                with suppress(CtxdError):
                    await self.catch_up(session)

    async def await_prompts(self) -> None:
        """Returns once the user's words would outlive a crash. A slow or failing disk is not waited for."""
        written = self._prompts_written
        if written and not (written.is_set() or self._is_failing):
            if written is self._next_round_ends:
                self._work_waits.set()
                self._someone_waits.set()
            with anyio.move_on_after(_PROMPT_WAIT_S):
                await written.wait()
            if self._prompts_written is written:
                self._prompts_written = None

    async def flush(self) -> None:
        """One try at all that waits."""
        for target in list(self._waiting):
            with suppress(CtxdError):
                await self._write(target, [], synced=False)

    async def keep_writing(self) -> None:
        while True:
            await self._work_waits.wait()
            with anyio.move_on_after(_RETRY_S if self._is_failing else _DELAY_S):
                await self._someone_waits.wait()
            ended = self._next_round_ends
            self._work_waits, self._someone_waits, self._next_round_ends = anyio.Event(), anyio.Event(), anyio.Event()
            await self.flush()
            ended.set()
            if self._waiting:
                self._work_waits.set()

    def _target(self, session: Session) -> Target:
        ref, is_new = session.transcript_ref()
        if is_new:
            self._writer.expect(ref)
        return Target(ref, session.name, session.agent, session.folder)

    def _take_in_chain(self, session: Session) -> None:
        """For a session of an older store, where no history brings its earlier turns."""
        if not session.record.transcripts and (earlier := session.record.journal.transcript):
            self._add(session, partial(Pen.take_in_chain, ref=os.path.basename(earlier)))

    def _of_history(self, indexed: IndexedHistory, start: int) -> Callable[[Pen], None]:
        return partial(Pen.history, indexed=indexed, start=start, store_dir=self._store.files.root)

    def _add(self, session: Session, write: Callable[[Pen], None], size: int = 0) -> None:
        if not session.record.is_worth_keeping or session.is_disowned:
            return
        target = self._target(session)
        if not self._waiting:
            self._generation = self._store.generation()
        if self._waiting_bytes > MAX_WAITING_BYTES:
            if target not in self._behind and len(self._behind) < MAX_WAITING_BYTES // _LEAST_BYTES:
                log.warning("transcript_incomplete", session=session.name, agent=session.agent)
                self._behind.add(target)
            return
        follows = math.inf if target in self._behind else session.record.told_at.get(target.ref, 0)
        self._behind.discard(target)
        told = Told(write, time.time(), max(size, _LEAST_BYTES), follows)
        session.see_transcript_told(target.ref, told.at)
        self._waiting.setdefault(target, []).append(told)
        self._waiting_bytes += told.size
        self._work_waits.set()

    async def _write(self, target: Target, more: list[Told], *, synced: bool) -> int:
        async with self._writing:
            generation = self._drop_outdated()
            if not (told := list(self._waiting.get(target, ()))) and not synced:
                return 0
            write = partial(self._writer.write, target, told + more, generation, synced=synced)
            try:
                turn = await self._lane.in_thread(write)
            except Exception as error:
                if not self._is_failing:
                    log.warning("transcript_not_stored", session=target.session, **cause(error))
                self._is_failing = isinstance(error, CtxdError)
                if self._is_failing:
                    self._drop_outdated()  # now, or what comes before the next try would go with it
                    raise
                self._drop(target, len(told))  # another try would end the same way
                raise CtxdError("the transcript could not be written") from None
            self._is_failing = False
            self._drop(target, len(told))
            return turn

    def _drop_outdated(self) -> str:
        """What waits may hold what `purge` or `forget` has since removed. Returns the store's generation."""
        generation = self._store.generation()
        if self._waiting and generation not in (self._generation, ""):
            self._behind.update(self._waiting)
            self._waiting, self._waiting_bytes = {}, 0
        return generation

    def _drop(self, target: Target, count: int) -> None:
        waiting = self._waiting.pop(target, [])
        self._waiting_bytes -= sum(each.size for each in waiting[:count])
        if waiting[count:]:
            self._waiting[target] = waiting[count:]
