"""What ctxd does about each event, whether it came in a stream, from a hook or from a command."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
from msgspec.structs import replace

from ctxd import logs
from ctxd.agents.judge import JUDGE
from ctxd.budget.gauge import setting_to_add
from ctxd.budget.overflow import Overflow
from ctxd.config import Config
from ctxd.cuts.afresh import afresh
from ctxd.cuts.indexed import IndexedHistory
from ctxd.engine import callers, status
from ctxd.engine.briefing import Briefing
from ctxd.engine.carrying import Carrier
from ctxd.engine.fetches import Fetches
from ctxd.engine.fitting import Fitter
from ctxd.engine.holding import Holder
from ctxd.engine.noting import Noter
from ctxd.engine.results import Results
from ctxd.engine.sessions import Sessions
from ctxd.engine.shorten import Shortener
from ctxd.engine.snapshot import Health, Snapshot
from ctxd.engine.stored_notes import StoredNotes
from ctxd.engine.transcribing import Transcriber
from ctxd.engine.warner import Warner
from ctxd.engine.workers import Lane, repeat
from ctxd.errors import CtxdError
from ctxd.events import Brief, Event, Failure, Noted, NotesIn, Outcome, Prompt, Signal, ToolCall, ToolResult, Usage
from ctxd.history import History, Message
from ctxd.logs import fault, log
from ctxd.scoped import set_to
from ctxd.session import signals
from ctxd.session.brief_form import TRANSCRIPT
from ctxd.session.handoff import Carried
from ctxd.session.ledger import Entry, Fetch
from ctxd.session.listing import Listed
from ctxd.session.names import bounded_name, key_of, private_name
from ctxd.session.session import Session
from ctxd.session.shared_state import SharedState
from ctxd.session.wishes import Wish
from ctxd.store import Scope, Store, names

_MAX_MATCHED_CHARS = 16384
_LOGGED_FIELDS = ("signal", "reason", "session", "agent", "model", "used", "window", "percent", "before", "anchor")


class Engine:
    def __init__(
        self,
        config: Config,
        on_entry: Callable[[Entry], None] | None = None,
        *,
        daemon: bool = False,
        store: Store | None = None,
    ) -> None:
        """`on_entry` hears of each entry in any session's ledger, as it is made. A `daemon` sets the store's limits."""
        self._shared = SharedState(config, on_entry)
        self._store = store or Store(config.store, logs.report, "daemon" if daemon else "command")
        self._sessions = Sessions(self._store, self._shared)
        self._shortener = Shortener(self._store)
        holder = Holder(self._store)
        self._warner = Warner(self._store)
        self._transcriber = Transcriber(self._store)
        self._briefing = Briefing(self._store, self._shortener, holder, self._transcriber)
        self._noter = Noter(StoredNotes(self._store), self._sessions, self._transcriber)
        self._carrier = Carrier(self._sessions, self._briefing, self._transcriber)
        self._reads = Lane("reading the store", 4, 60)
        self._fetches = Fetches(self._store, self._sessions, self._reads)
        self._results = Results(self._shortener, holder, self._warner, self._briefing, self._fetches, self._transcriber)
        self._fitter = Fitter(self._store, holder, self._briefing, self._results, self._noter, self._transcriber)
        self._patterns = Lane("matching budget.overflow_patterns", 2, 2)
        self._watchers: set[Callable[[Signal], None]] = set()

    @property
    def config(self) -> Config:
        return self._shared.config

    def reconfigure(self, config: Config) -> None:
        self._shared.config, self._store.settings = config, config.store

    async def run_chores(self) -> None:
        """Saves sessions and transcripts, asks the delegate for notes and keeps the store in order, until cancelled."""

        def maintain() -> bool:
            """It goes slowly while an agent waits for its history, as the two share one interpreter."""
            return self._store.maintain() and not self._fitter.in_hand

        async with anyio.create_task_group() as chores:
            chores.start_soon(self._sessions.keep_saving)
            chores.start_soon(self._transcriber.keep_writing)
            chores.start_soon(self._noter.run)
            chores.start_soon(repeat, maintain)
            chores.start_soon(repeat, self._store.copy_to_remote)

    async def submit(self, event: Event, session: str | None = None) -> Outcome:
        """Never raises: whatever goes wrong, the event goes on unchanged and the log says why."""
        key = key_of(session or event.session or "", event.agent)
        try:
            pinned = await self._sessions.get(key)
            self._sessions.pin(key)  # as `pinned` does, whose generator would be a tenth of a small event's cost
            try:
                pinned.wake(event, time.time())
                if folder := pinned.folder_of(event):
                    self._store.projects.note_folder(pinned.name, folder)
                outcome = await self._handle(pinned, event)
                if outcome.signal:
                    outcome = replace(outcome, signal=await self._announce(pinned, outcome.signal))
                return outcome
            finally:
                self._sessions.unpin(key)
        except Exception as error:
            log.error("fallback", session=key[0], **fault(error))
            self._shared.counts["fallbacks"] += 1
            return Outcome()

    async def expect(self, agents: Iterable[tuple[str, str | None]]) -> None:
        """Loads in one go the sessions and sub-agents whose events are about to come."""
        await self._sessions.load(key_of(*agent) for agent in agents)

    async def brief(
        self, session: str, agent: str | None = None, history: History | None = None, notes: NotesIn = "fitted"
    ) -> Brief | None:
        """The session's brief, or None if it was never seen. Its transcript first takes in any `history`."""
        async with self._sessions.pinned(key_of(session, agent)) as pinned:
            if history:
                with suppress(CtxdError):
                    await self._transcribe(pinned, replace(history, results_seen=True))
            return await self._briefing.write(pinned, notes) if pinned.record.active_at else None

    async def afresh(self, session: str, history: History) -> list[Message]:
        """What a caller sends in place of this history. Raises CtxdError unless its transcript is stored."""
        async with self._sessions.pinned(key_of(session, None)) as pinned:
            try:
                indexed = await self._transcribe(pinned, history)
            except CtxdError as error:
                raise CtxdError(f"the store could not keep the turns that would have left: {error}") from None
            brief, transcript = await self._briefing.write(pinned, "fitted"), self._transcriber.path(pinned)
        # The brief for a very small window leaves its links out.
        text = brief.text if transcript in brief.text else f"{TRANSCRIPT}{transcript}\n{brief.text}"
        return await self._reads.in_thread(afresh, indexed, text)

    async def catch_up(self, session: str) -> None:
        """Takes over what another engine has stored of this session."""
        await self._sessions.catch_up(key_of(session, None))

    async def cut_at(self, session: str, agent: str | None = None) -> int | None:
        """The size in tokens at which a cut is due; None where none will be made."""
        return (await self._sessions.get(key_of(session, agent))).room.cut_at

    async def notes_are_due(self, session: str, agent: str | None, *, by_own_model: bool) -> bool:
        return bool((await self._sessions.get(key_of(session, agent))).notebook.due(by_own_model=by_own_model))

    async def sessions(self, folder: str | None) -> list[Listed]:
        """The sessions of the folder's project, or of all, newest first. Their transcripts are written first."""
        await self._transcriber.flush()
        return await self._carrier.listed(folder)

    async def find_session(self, folder: str, name: str | None) -> Listed:
        """The project's session that is named so, or else the one to carry on. Raises UnknownSession."""
        return await self._carrier.find(folder, name)

    async def carry_on(
        self, session: str, folder: str, notes: NotesIn = "fitted", wish: Wish | None = None, program: str | None = None
    ) -> Carried | None:
        """Has a session that is just beginning take over from another of its project's."""
        async with self._sessions.pinned(key_of(session, None)) as pinned:
            return await self._carrier.carry_on(pinned, folder, notes, wish or Wish(), program)

    async def fetch(self, ref: str, scope: Scope, session: str | None) -> bytes:
        """An original, counted against the session's savings unless that is None. Raises CtxdError."""
        data = await self._reads.in_thread(self._store.read, ref, scope)
        if session is not None:
            await self.count_fetch(Fetch(route="client", size=len(data), ref=names.ref_for(ref, data)), session)
        return data

    async def count_fetch(self, fetch: Fetch, session: str | None = None) -> None:
        """Counts a read from the store. With no session it counts where that output was last shown."""
        await self._fetches.served(fetch, session)

    async def report(self, session: str) -> list[Entry]:
        """The ledger of a session and its sub-agents, oldest entry first. Raises CtxdError."""
        return await self._sessions.ledger(bounded_name(session))

    async def status(self, health: Health | None, limit: int) -> Snapshot:
        await self._fetches.catch_up()
        return await status.gather(self._sessions, self._store, self._reads, health, limit)

    async def flush(self, *, last: bool = False) -> None:
        """Returns when every change to a session is stored. Only the `last` flush tries a failing store.

        It alone waits for the whole of the transcripts. The others wait for the user's words in them.
        """
        if last:
            await self._transcriber.flush()
            await self._sessions.try_saving()
        else:
            await self._sessions.save()
            await self._transcriber.await_prompts()

    def close(self) -> None:
        self._store.close()

    def hurry(self) -> None:
        """The process is stopping: finish what is in hand with no further long wait."""
        self._shortener.hurry()

    @contextmanager
    def watch(self, tell: Callable[[Signal], None]) -> Iterator[None]:
        """`tell` hears of every signal meanwhile, and must not wait."""
        self._watchers.add(tell)
        try:
            yield
        finally:
            self._watchers.discard(tell)

    @asynccontextmanager
    async def answering(self, has_left: Callable[[], bool], pid: int = 0) -> AsyncIterator[None]:
        """Wraps the work for a caller that may give up. What never reaches it saves nothing and spends no warning."""
        caller = callers.Caller(has_left, pid)
        with set_to(callers.current, caller):
            yield
        if caller.signals and has_left():
            for signal in reversed(caller.signals):
                async with self._sessions.pinned((signal.session, signal.agent)) as pinned:
                    pinned.meter.take_back_signal(signal)

    @contextmanager
    def private_session(self) -> Iterator[str]:
        """A name for events that bring none."""
        name = private_name()
        self._sessions.begin_private(name)
        try:
            yield name
        finally:
            self._sessions.end_private(name)

    async def _transcribe(self, session: Session, history: History) -> IndexedHistory:
        """Writes to the transcript a history that the agent is about to drop. Raises CtxdError."""
        indexed = await self._reads.in_thread(IndexedHistory, history, {}, JUDGE)
        await self._transcriber.secure(session, indexed)
        return indexed

    async def _handle(self, session: Session, event: Event) -> Outcome:
        await self._transcriber.keep_up(session)
        if isinstance(event, ToolResult):
            return await self._results.see(session, event)
        if isinstance(event, History) and event.want == "transcribe":
            self._transcriber.see_history(session, await self._reads.in_thread(IndexedHistory, event, {}, JUDGE), 0)
            return Outcome()
        if isinstance(event, History):
            return await self._fitter.fit(session, event)
        if isinstance(event, Prompt):
            await self._carrier.locate(session)
            await self._briefing.take_in_prompt(session, event)
            self._transcriber.see(session, event)
            return Outcome(advice=await self._fitter.recaller.for_prompt(session, event))
        if isinstance(event, Noted):
            await self._noter.keep(session, event)
            return Outcome()
        if isinstance(event, ToolCall):
            self._warner.see_call(session.name, event)
        was_measured = session.record.gauge.reported
        outcome = session.see(event)
        if not outcome.repeat:
            self._transcriber.see(session, event)
        if isinstance(event, Failure) and not outcome.signal:
            if await self._matches_a_pattern(event):
                return Outcome(signal=session.meter.see_overflow(Overflow()))
            return Outcome(signal=self._fitter.healer.see_failure(session, event))
        if isinstance(event, Usage):
            self._fitter.healer.see_usage(session, event)
        if session.record.gauge.reported and not was_measured and not session.room.window:
            model = session.room.model
            log.warning(
                "window_unknown", session=session.name, agent=session.agent, model=model, add=setting_to_add(model)
            )
        return outcome

    async def _matches_a_pattern(self, failure: Failure) -> bool:
        if not (patterns := self.config.budget.overflow_patterns):
            return False
        texts = [text[:_MAX_MATCHED_CHARS] for text in (failure.message, failure.code) if text]
        try:
            return bool(await self._patterns.in_child("matches", patterns=patterns, texts=texts))
        except CtxdError as error:
            log.warning("overflow_patterns_failed", reason=str(error))
            return False

    async def _announce(self, session: Session, signal: Signal) -> Signal:
        if signal.signal == "handoff":
            signal = signals.with_brief(signal, await self._briefing.write(session, "fitted"))
        fields = {name: getattr(signal, name) for name in _LOGGED_FIELDS}
        log.info("signal", **fields, estimated=signal.estimated or None)
        if caller := callers.current.get():
            caller.signals.append(signal)
        for tell in list(self._watchers):
            tell(signal)
        return signal
