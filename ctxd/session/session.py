"""One agent of one session: the only writer of its own state, and the one that decides on signals."""

from copy import deepcopy

from msgspec.structs import replace

from ctxd.apis import known_limits
from ctxd.budget import gauge as gauges
from ctxd.budget import limit as limits
from ctxd.budget import unstated
from ctxd.budget.caps import Caps
from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.excess import Excess, excess_in
from ctxd.budget.file_weights import FileWeights
from ctxd.budget.goal import CutGoal, goal_after_break, goal_for, within_caps, working_window
from ctxd.budget.load import Load
from ctxd.budget.overflow import Overflow, recognise
from ctxd.events import (
    Compacted,
    Compacting,
    Event,
    Failure,
    Forked,
    ModelSeen,
    Noted,
    Outcome,
    Said,
    Sent,
    Signal,
    ToolCall,
    ToolResult,
    Usage,
)
from ctxd.history import History
from ctxd.recent import remember
from ctxd.refs import random_ref, to_bytes
from ctxd.session import calls, ledger, signals, substance
from ctxd.session.answer import Answer
from ctxd.session.breaks import Breaks
from ctxd.session.heard import Heard
from ctxd.session.journal import Journal
from ctxd.session.names import PROBE, bounded_name, is_private
from ctxd.session.notes import Ask, Fullness, Notes
from ctxd.session.outcomes import with_stated_ending
from ctxd.session.record import MAX_RECENT_SIGNALS, PastSignal, Record
from ctxd.session.requests import Requests
from ctxd.session.room import Room
from ctxd.session.shared_state import SharedState
from ctxd.tiers.focus import Focus

_ACKNOWLEDGEMENT_CHARS = 40  # a model's message that is no longer adds nothing to a session
_MAX_FOLDERS = 32  # in which one session's name has a transcript


class Session(Room):
    """Others may read `record`, and never write it."""

    def __init__(self, record: Record, shared: SharedState) -> None:
        super().__init__(record, shared)
        self.key = self.name, self.agent = record.session, record.agent
        self._requests = Requests(record)
        self.breaks = Breaks(self)
        self._calls = ledger.ModelCalls()
        self.folder = next(reversed(record.transcripts), record.cwd or "")  # of the latest event
        self.is_disowned = False
        self._sent_chars: int | None = None  # of the request that awaits its usage

    @property
    def is_stopped(self) -> bool:
        """Whether the latest overflow was one too many to retry."""
        return self.record.gauge.overflows > self._shared.config.budget.max_retries

    @property
    def keeps_history(self) -> bool:
        """Whether ctxd makes room here by itself."""
        return self._shared.config.history.enabled and self.record.scale is not None

    @property
    def is_worth_keeping(self) -> bool:
        record = self.record
        if is_private(self.name):
            return bool(record.gauge.reported or record.signals or record.journal.first)
        return not self.name.startswith(PROBE)

    @property
    def journal(self) -> Journal:
        """A copy for a brief."""
        journal = self.record.journal
        return replace(journal, notes=None if self.record.notes.are_rewound else journal.notes)

    @property
    def is_beginning(self) -> bool:
        """It has no past but for a greeting or the like. Of one that was resumed, ctxd may know only the size."""
        record = self.record
        if record.gauge.reported and substance.only_asks_to_carry_on(record.journal):
            return False
        return not (record.continues or substance.has_begun(record.journal))

    @property
    def has_own_work(self) -> bool:
        return not self.record.is_idle_heir and substance.has_begun(self.record.journal)

    def take_over(self, earlier: "Session") -> None:
        self.record.journal = replace(deepcopy(earlier.journal), transcript=None)
        self.record.continues, self.record.is_idle_heir = earlier.name, True

    def see_place(self, project: str, process: str | None) -> None:
        self.record.project, self.record.process = self.record.project or project, process

    def disown(self) -> None:
        """The store has changed under it. Work in hand may finish, and nothing more of it reaches the store."""
        self._shared, self.is_disowned = SharedState(self._shared.config), True

    def wake(self, event: Event, now: float) -> None:
        """Comes before all else about an event."""
        if event.branch:
            self._shared.measures.switch(self.record, self._requests.branch, event.branch)
            if event.branch != self._requests.branch:
                self._requests.branch, self._sent_chars = event.branch, None
        self._forget_outdated(event.server, now)
        if self.main:
            self.main._forget_outdated(None, now)
        self.record.active_at = now
        if not self.record.cwd:
            self.record.cwd, self.record.is_programs = event.cwd or (self.main or self).record.cwd, event.is_programs
        if event.program:
            self.record.program = event.program
        if event.model:
            self.record.gauge.see_model(bounded_name(event.model))
        self.folder = self.folder_of(event) or self.folder

    def folder_of(self, event: Event) -> str | None:
        """Whose project gets the event's texts. A program may use one session's name in many projects."""
        began = self.main.record if self.main and self.main.record.cwd else self.record
        return event.cwd if event.is_programs and began.is_programs else began.cwd

    def see(self, event: Event) -> Outcome:
        """Any event that needs nothing of the store."""
        if isinstance(event, Failure):
            self.breaks.see_failure(event)
        match event:
            case Usage():
                return Outcome(signal=self._see_usage(event))
            case Failure() if self.keeps_history and (excess := excess_in(event)) and self._requests.may_have(excess):
                return Outcome(signal=self._see_excess(excess))
            case Failure() if overflow := recognise(event.message, event.code, event.status):
                return Outcome(signal=self.see_overflow(overflow))
            case Failure() if self._is_nearly_full and unstated.is_bare_refusal(event):
                return Outcome(signal=self.see_overflow(Overflow()))
            case Sent():
                self._sent_chars = event.spoken_chars
            case ToolCall():
                self._shared.calls.put(hash((self.name, event.id)), calls.bounded(replace(event, id="")))
                self._shared.argument_bytes.put(hash((self.name, event.id)), calls.argument_bytes(event))
            case Said():
                self.record.journal.note_words(event.text)
                self._note_words(event.text)
                self.record.is_idle_heir &= len(event.text) <= _ACKNOWLEDGEMENT_CHARS
            case ModelSeen():
                self.record.gauge.stated_window = event.window or self.record.gauge.stated_window
                if event.limit:
                    self.record.gauge.see_limit(event.limit, was_cut=self.record.cuts > 0)
            case Compacting() if stated := self._stated_limit:
                record = self.record
                if lesson := limits.lesson_from(record.gauge, event.added_bytes, self.limit, record.active_at):
                    self._shared.learn_limit(limits.lesson_key(stated, self.model), lesson)
            case Forked():
                self._shared.measures.fork(self.record, event.parent)
            case Compacted():
                if event.id and self._shared.seen_before(self.name, self.agent, event.id):
                    return Outcome(repeat=True)
                self.record.gauge.see_compaction()
                self.record.was_compacted = True
                self.record.notes.start_again(self._saved_tokens)
                self._note(ledger.Compaction())
        return Outcome()

    def hear(self, heard: Heard, *, from_start: bool = False) -> list[bytes]:
        """The latest texts in the user's role, or all of them. Returns the messages to store, for the brief's links."""
        journal = self.record.journal
        task, unstored = journal.task, heard.tell(journal, from_start=from_start)
        if self.record.is_idle_heir and journal.task and journal.task != task:
            self.record.is_idle_heir = not substance.has_subject(journal.task)
        if heard.latest_text:
            self._note_words(heard.latest_text)
        if self.is_stopped and journal.task != task:  # another request gets a retry of its own
            self.record.gauge.overflows = 0
        return list(map(to_bytes, unstored))

    def see_overflow(self, overflow: Overflow) -> Signal:
        self._sent_chars = None
        self.record.gauge.see_overflow(overflow)
        self.record.gauge.learnt_at = self.record.gauge.learnt_at or self.record.active_at
        if self.model and overflow.window:
            self.learn(self.served_model, overflow.window)
        window, retry = self.window, not self.is_stopped
        self._requests.see_overflow(overflow, window.tokens if window else None, self._shared.config.history.to)
        return self._fired(
            signals.overflow_signal(self.record, self.model, window, overflow, retry=retry, kept=self.keeps_history)
        )

    def see_history(self, history: History, load: Load, *, is_just_cut: bool, is_cold: bool) -> CutGoal | None:
        """This request is about to go. Returns what a cut must achieve first, if one is due."""
        gauge, settings, window = self.record.gauge, self._shared.config.history, self.window
        scale = self.record.scale
        if scale is None:  # the first request that ctxd is given may be the retry of one that overflowed
            scale = self.record.scale = TokenEstimator(refused=gauge.overflows > 0)
        elif scale.model not in (None, self.model):  # each model counts in its own way
            scale = self.record.scale = TokenEstimator()
            self.record.caps, self.record.file_weights = Caps(), FileWeights()
        tokens, agents, output = window.tokens if window else None, self._agents_limit, history.output_tokens
        within = working_window(tokens, scale, settings, agents, output)
        room = int(settings.to * (within or 0) * gauges.BYTES_PER_TOKEN)
        weights = self.record.file_weights.for_request(load, scale, room)
        self._requests.see_sent(load := load.weighed(weights))
        size, asked = load.size, history.want in ("cut", "cut deep")
        is_agents = history.want != "fit"
        if gauge.reported and (is_agents or not scale.sent):  # calls were made whose requests ctxd did not see
            scale.assume(size, gauge.used if is_agents else max(gauge.used, scale.estimate(size)))
        scale.model, scale.sent, self._sent_chars = self.model, size, load.text_size
        self._calls.is_awaited = not history.results_seen  # a hook may still repeat the call before
        if history.overflowed:
            self._requests.see_overflow(Overflow(), tokens, settings.to)
        if not settings.enabled or not size:
            return None
        deep = history.want == "cut deep"
        goal = goal_for(size, scale, tokens, agents, settings, output_tokens=output, asked=asked, deep=deep)
        bounds = self.record.caps.bounds(known_limits(self._addressee(history, tokens)), load, settings.to)
        goal = within_caps(goal, load, bounds, max(1, scale.estimate(size)), within, refused=self._requests.is_refused)
        if not goal or history.want == "break" or (goal.reason == "threshold" and is_just_cut and not asked):
            own = None if history.other_bytes else scale.added_by(size)
            goal = goal_after_break(size, scale.estimate(size), within, own) if is_cold and not is_just_cut else None
        return goal and replace(goal, weights=weights)

    def see_cut(self, goal: CutGoal, load: Load, anchor: str, *, has_notes: bool, key: str) -> Signal:
        """The request goes with this load instead."""
        self._requests.see_cut(load := load.weighed(goal.weights))
        size = load.size
        after = goal.tokens_of(size)
        if scale := self.record.scale:
            scale.assume(size, after)
            scale.sent, scale.refused, self._sent_chars = size, False, load.text_size
        self.record.gauge.see_cut(after)
        self.record.cuts += 1
        self.record.notes.freed += goal.tokens - after
        self._note(
            ledger.Cut(reason=goal.reason, before=goal.tokens, after=after, anchor=anchor, has_notes=has_notes, key=key)
        )
        return self._fired(signals.cut_signal(self.record, self.model, goal, after, anchor, has_notes=has_notes))

    def see_recalled(self, size: int) -> None:
        """The request goes with a notice of this size."""
        if (scale := self.record.scale) and self._sent_chars is not None:
            scale.sent, self._sent_chars = scale.sent + size, self._sent_chars + size

    def weigh_notes(self, size: int, *, by_own_model: bool) -> tuple[Fullness, CutGoal] | None:
        """If notes are due, a cut of this request that is as hard as the coming one."""
        if not (fullness := self.notes_due(by_own_model=by_own_model)) or not size:
            return None
        self.record.notes.weighed_at = fullness.uncut
        scale, settings = TokenEstimator(size=size, tokens=fullness.tokens), self._shared.config.history
        goal = goal_for(size, scale, fullness.limit, None, settings, output_tokens=0, asked=True, deep=False)
        return (fullness, goal) if goal else None

    def see_notes_asked(self, ask: Ask, fullness: Fullness, prompt_bytes: int) -> bool:
        """False if another request was first."""
        if is_allowed := self.record.notes.allows(fullness):
            self.record.notes.see_ask(ask, fullness, prompt_bytes)
            self._note(ledger.NotesAsked())
        return is_allowed

    def see_notes(self, ask: Ask, written: Notes | None, noted: Noted) -> None:
        record, size = self.record, len(to_bytes(written.text)) if written else 0
        record.notes.see_answer(ask, record.active_at, has_notes=bool(written), was_billed=noted.input_tokens > 0)
        self._note(ledger.NotesAnswered(size=size, input_tokens=noted.input_tokens, output_tokens=noted.output_tokens))
        if written:
            self.see_latest_notes(ask.key, written)

    def see_latest_notes(self, key: str, latest: Notes) -> None:
        self.record.journal.notes, self.record.notes.written_for, self.record.notes.are_rewound = latest, key, False

    def see_notes_rewound(self, are_rewound: bool) -> None:
        self.record.notes.are_rewound = are_rewound

    def transcript_ref(self) -> tuple[str, bool]:
        """And whether it is new. It is random, since whoever knows a ref may read it."""
        refs = self.record.transcripts
        known = refs.get(self.folder) or refs.pop("", None)
        remember(refs, self.folder, ref := known or random_ref(), _MAX_FOLDERS)
        return ref, not known

    def see_transcript_told(self, ref: str, now: float) -> None:
        remember(self.record.told_at, ref, now, _MAX_FOLDERS)

    def see_past_result(self, result: ToolResult) -> None:
        """One that the model had before ctxd joined the session. It concerns only the brief."""
        self._note_in_journal(with_stated_ending(calls.bounded(result)), Answer(len(result.text)))

    def joined(self, result: ToolResult) -> ToolResult:
        """The result, with what it lacks taken from its call."""
        key = hash((self.name, result.id))
        call = self._shared.calls.get(key) if result.id else None
        if result.input and result.id:
            self._shared.argument_bytes.put(key, calls.argument_bytes(result))
        return calls.bounded(calls.joined(result, call) if call else result)

    def focus(self, result: ToolResult) -> Focus:
        request = self.record.journal.task
        return Focus.of(result, request.text if request else None, self.record.fetched.room_for(result))

    def see_result(self, result: ToolResult, answer: Answer, *, fetched: bool) -> Outcome:
        """`fetched` says that the output came from the store."""
        if self._sent_chars is not None and result.keep != "bound for a program":
            self._sent_chars += len(answer.text or result.text)
        sighting = self.name, result.id, result.path, fetched, answer.ref or result.text
        if (result.id and self._shared.seen_before(*sighting)) or answer.repeat:
            return Outcome(answer.text, repeat=True)
        self._note_in_journal(result := with_stated_ending(result), answer)
        if result.keep == "bound for a program":
            return Outcome()
        shown_bytes = result.shown_bytes or answer.size
        sent_bytes = len(answer.text.encode()) if answer.text else shown_bytes
        if answer.ref or self.is_worth_keeping:
            known = self._shared.argument_bytes.pop(hash((self.name, result.id)))
            self._note(ledger.output(result, answer, known or calls.argument_bytes(result), fetched=fetched))
        if answer.text:
            self._save(outputs=1, original_bytes=shown_bytes, replacement_bytes=sent_bytes)
        self.record.gauge.see_output(sent_bytes)
        return Outcome(answer.text)

    def threshold(self) -> Signal | None:
        """The signal that is due, now that all of an event has been seen."""
        record = self.record
        if record.gauge.reported and (window := self.window) and (threshold := record.gauge.cross(window)):
            return self._fired(signals.threshold_signal(record, self.model, window, threshold, kept=self.keeps_history))
        return None

    def take_back_signal(self, signal: Signal) -> None:
        """Nobody received it. A threshold is then due again."""
        record = self.record
        if signal.reason == "threshold" and signal.signal == record.gauge.fired:
            record.gauge.fired = "warn" if signal.signal == "handoff" else None
            record.signals = record.signals[:-1]
            self._count(**{f"signals_{signal.signal}": -1})

    def see_fetch(self, fetch: ledger.Fetch) -> None:
        self._save(fetched_bytes=fetch.size)
        self.record.fetched.add(fetch)
        self._note(fetch)

    def take_back_fetch(self, fetch: ledger.Fetch) -> None:
        (self._save if self.record.fetched.take_back(fetch) else self._count)(fetched_bytes=-fetch.size)
        self._note(ledger.Recounted(id=fetch.id or ""))

    def see_fallback(self) -> None:
        """Something failed, and an event went on unchanged."""
        self._count(fallbacks=1)

    def _see_excess(self, excess: Excess) -> Signal:
        gauge, self._sent_chars = self.record.gauge, None
        gauge.overflows, gauge.learnt_at = gauge.overflows + 1, gauge.learnt_at or self.record.active_at
        self._requests.see_excess(excess)
        signal = signals.excess_signal(self.record, self.model, self.window, excess.what, retry=not self.is_stopped)
        return self._fired(signal)

    def _truncated_from(self, usage: Usage) -> int | None:
        """The tokens in the request, where the server has silently dropped a part of it."""
        if usage.ending == "running" or self._sent_chars is None:
            return None
        sent_chars, self._sent_chars, window = self._sent_chars, None, self.window
        return unstated.tokens_if_truncated(sent_chars, usage.input_tokens, window.tokens) if window else None

    def _note_in_journal(self, result: ToolResult, answer: Answer) -> None:
        self.record.is_idle_heir = False
        # The main agent's brief lists what its sub-agents changed too.
        if self.main and (result.path or result.patched or result.command):
            self.main.record.active_at = self.record.active_at
            self.main.record.journal.note_change(result)
        quote = (answer.quote or result.text) if result.has_failed and not answer.text else ""
        self.record.journal.note_change(result)
        self.record.journal.note_result(result, answer.ref if answer.text else None, quote)

    def _see_usage(self, usage: Usage) -> Signal | None:
        gauge = self.record.gauge
        if not (total := usage.input_tokens + usage.output_tokens):
            if usage.ending == "done":
                self._requests.see_taken(0, has_ended=True)
                gauge.overflows = 0
            return None
        if usage.may_repeat and total == gauge.outdated:
            return None
        if tokens := self._truncated_from(usage):
            return replace(self.see_overflow(Overflow(used=tokens)), estimated=True)
        if not usage.may_repeat or total != gauge.reported:
            self.breaks.see_usage(usage)
        gauge.see_usage(usage)
        self._requests.see_taken(usage.input_tokens, has_ended=usage.ending != "running")
        if entry := self._calls.entry_for(usage, self.model, self.record.active_at):
            self._note(entry)
        if usage.input_tokens > (self._learnt_window(self.model) or usage.input_tokens):
            self.learn(self.served_model, 0)
        window = self.window
        if window and gauges.filled_window(usage, window):
            return self.see_overflow(Overflow(used=total))
        if usage.ending != "running":
            gauge.overflows = 0
        gauge.rearm(window)
        return self.threshold() if usage.may_warn else None

    def _fired(self, signal: Signal) -> Signal:
        record = self.record
        past = PastSignal(record.active_at, signal.signal, signal.reason, signal.percent)
        record.signals = (*record.signals, past)[-MAX_RECENT_SIGNALS:]
        self._count(**{f"signals_{signal.signal}": 1})
        return signal

    def _note_words(self, text: str) -> None:
        if self.is_worth_keeping and not self._shared.seen_before(self.name, self.agent, text):
            self._note(ledger.Words(size=len(to_bytes(text))))

    def _note(self, entry: ledger.Entry) -> None:
        if not self.name.startswith(PROBE):
            name = self.name if self.is_worth_keeping else ledger.UNNAMED
            self._shared.enter(name, replace(entry, agent=self.agent) if self.agent else entry)

    def _save(self, **increments: int) -> None:
        savings = self.record.savings
        for name, increment in increments.items():
            setattr(savings, name, getattr(savings, name) + increment)
        self._count(**increments)

    def _count(self, **increments: int) -> None:
        if not self.name.startswith(PROBE):
            self._shared.counts.update(increments)
