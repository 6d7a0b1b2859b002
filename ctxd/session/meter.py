"""Follows one agent's requests and the provider's answers, and decides on its signals and on when to cut."""

from msgspec.structs import replace

from ctxd.budget import gauge as gauges
from ctxd.budget import unstated
from ctxd.budget.caps import Caps
from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.excess import Excess, excess_in
from ctxd.budget.file_weights import FileWeights
from ctxd.budget.goal import CutGoal, goal_after_break, goal_for, within_caps
from ctxd.budget.limit import limit_of
from ctxd.budget.load import Load
from ctxd.budget.overflow import Overflow, recognise
from ctxd.events import Failure, Signal, Usage
from ctxd.history import History
from ctxd.session import ledger, signals
from ctxd.session.books import Books
from ctxd.session.breaks import Breaks
from ctxd.session.requests import Requests
from ctxd.session.room import Room


class Meter:
    def __init__(self, room: Room, books: Books) -> None:
        self._room, self._record, self._books = room, room.record, books
        self.breaks = Breaks(room)
        self._requests = Requests(room.record)
        self._calls = ledger.ModelCalls()
        self._sent_chars: int | None = None  # of the request that awaits its usage

    @property
    def is_stopped(self) -> bool:
        """Whether the latest overflow was one too many to retry."""
        return self._record.gauge.overflows > self._room.config.budget.max_retries

    @property
    def keeps_history(self) -> bool:
        """Whether ctxd makes room here by itself."""
        return self._room.config.history.enabled and self._record.scale is not None

    def switch_to(self, branch: str) -> None:
        """Several conversations may go by one session's name, and each has its own size."""
        self._room.shared.measures.switch(self._record, self._requests.branch, branch)
        if branch != self._requests.branch:
            self._requests.branch, self._sent_chars = branch, None

    def see_sent(self, chars: int) -> None:
        self._sent_chars = chars

    def see_output(self, chars: int) -> None:
        """The request that awaits its usage may have held this output too."""
        if self._sent_chars is not None:
            self._sent_chars += chars

    def see_failure(self, failure: Failure) -> Signal | None:
        self.breaks.see_failure(failure)
        if self.keeps_history and (excess := excess_in(failure)) and self._requests.may_have(excess):
            return self._see_excess(excess)
        if overflow := recognise(failure.message, failure.code, failure.status):
            return self.see_overflow(overflow)
        is_unstated = self._room.is_nearly_full and unstated.is_bare_refusal(failure)
        return self.see_overflow(Overflow()) if is_unstated else None

    def see_usage(self, usage: Usage) -> Signal | None:
        gauge = self._record.gauge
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
        if entry := self._calls.entry_for(usage, self._room.model, self._record.active_at):
            self._books.enter(entry)
        if usage.input_tokens > (self._room.learnt_window(self._room.model) or usage.input_tokens):
            self._room.learn(self._room.served_model, 0)
        window = self._room.window
        if window and gauges.filled_window(usage, window):
            return self.see_overflow(Overflow(used=total))
        if usage.ending != "running":
            gauge.overflows = 0
        gauge.rearm(window)
        return self.threshold() if usage.may_warn else None

    def see_overflow(self, overflow: Overflow) -> Signal:
        room, gauge, self._sent_chars = self._room, self._record.gauge, None
        gauge.see_overflow(overflow)
        gauge.learnt_at = gauge.learnt_at or self._record.active_at
        if room.model and overflow.window:
            room.learn(room.served_model, overflow.window)
        self._requests.see_overflow(overflow, room.window_tokens, room.config.history.to)
        signal = signals.overflow_signal(room, overflow.used, retry=not self.is_stopped, kept=self.keeps_history)
        return self._books.fired(signal)

    def see_history(self, history: History, load: Load, *, is_just_cut: bool, is_cold: bool) -> CutGoal | None:
        """This request is about to go. Returns what a cut must achieve first, if one is due."""
        room, scale = self._room, self._estimator()
        settings, window, agents = room.config.history, room.window_tokens, room.agents_limit
        limit = limit_of(window, agents, scale, settings, history.output_tokens)
        within = limit.tokens if limit else None
        after_a_cut = int(settings.to * (within or 0) * gauges.BYTES_PER_TOKEN)
        weights = self._record.file_weights.for_request(load, scale, after_a_cut)
        self._see_request(history, load := load.weighed(weights), scale)
        if not (settings.enabled and (size := load.size)):
            return None
        asked, deep = history.want in ("cut", "cut deep"), history.want == "cut deep"
        goal = goal_for(size, scale, settings, window=window, within=within, agents=agents, asked=asked, deep=deep)
        bounds, tokens = room.bounds(history, load, window), scale.estimate(size)
        goal = within_caps(goal, load, bounds, max(1, tokens), within, refused=self._requests.is_refused)
        if not goal or history.want == "break" or (goal.reason == "threshold" and is_just_cut and not asked):
            own = None if history.other_bytes else scale.added_by(size)
            goal = goal_after_break(size, tokens, within, own) if is_cold and not is_just_cut else None
        return goal and replace(goal, weights=weights)

    def see_cut(self, goal: CutGoal, load: Load, anchor: str, *, has_notes: bool, key: str) -> Signal:
        """The request goes with this load instead."""
        self._requests.see_cut(load := load.weighed(goal.weights))
        record, after = self._record, goal.tokens_of(load.size)
        if scale := record.scale:
            scale.assume(load.size, after)
            scale.sent, scale.refused, self._sent_chars = load.size, False, load.text_size
        record.gauge.see_cut(after)
        record.cuts += 1
        record.notes.freed += goal.tokens - after
        self._books.enter(
            ledger.Cut(reason=goal.reason, before=goal.tokens, after=after, anchor=anchor, has_notes=has_notes, key=key)
        )
        return self._books.fired(signals.cut_signal(self._room, goal, after, anchor, has_notes=has_notes))

    def see_recalled(self, size: int) -> None:
        """The request goes with a notice of this size."""
        if (scale := self._record.scale) and self._sent_chars is not None:
            scale.sent, self._sent_chars = scale.sent + size, self._sent_chars + size

    def threshold(self) -> Signal | None:
        """The signal that is due, now that all of an event has been seen."""
        gauge = self._record.gauge
        if gauge.reported and (window := self._room.window) and (threshold := gauge.cross(window)):
            return self._books.fired(signals.threshold_signal(self._room, window, threshold, kept=self.keeps_history))
        return None

    def take_back_signal(self, signal: Signal) -> None:
        """Nobody received it. A threshold is then due again."""
        record = self._record
        if signal.reason == "threshold" and signal.signal == record.gauge.fired:
            record.gauge.fired = "warn" if signal.signal == "handoff" else None
            record.signals = record.signals[:-1]
            self._books.count(**{f"signals_{signal.signal}": -1})

    def _estimator(self) -> TokenEstimator:
        record = self._record
        if record.scale is None:  # the first request that ctxd is given may be the retry of one that overflowed
            record.scale = TokenEstimator(refused=record.gauge.overflows > 0)
        elif record.scale.model not in (None, self._room.model):  # each model counts in its own way
            record.scale, record.caps, record.file_weights = TokenEstimator(), Caps(), FileWeights()
        return record.scale

    def _see_request(self, history: History, load: Load, scale: TokenEstimator) -> None:
        gauge, is_agents = self._record.gauge, history.want != "fit"
        self._requests.see_sent(load)
        if gauge.reported and (is_agents or not scale.sent):  # calls were made whose requests ctxd did not see
            scale.assume(load.size, gauge.used if is_agents else max(gauge.used, scale.estimate(load.size)))
        scale.model, scale.sent, self._sent_chars = self._room.model, load.size, load.text_size
        self._calls.is_awaited = not history.results_seen  # a hook may still repeat the call before
        if history.overflowed:
            self._requests.see_overflow(Overflow(), self._room.window_tokens, self._room.config.history.to)

    def _see_excess(self, excess: Excess) -> Signal:
        gauge, self._sent_chars = self._record.gauge, None
        gauge.overflows, gauge.learnt_at = gauge.overflows + 1, gauge.learnt_at or self._record.active_at
        self._requests.see_excess(excess)
        return self._books.fired(signals.excess_signal(self._room, excess.what, retry=not self.is_stopped))

    def _truncated_from(self, usage: Usage) -> int | None:
        """The tokens in the request, where the server has silently dropped a part of it."""
        if usage.ending == "running" or self._sent_chars is None:
            return None
        sent_chars, self._sent_chars, window = self._sent_chars, None, self._room.window_tokens
        return unstated.tokens_if_truncated(sent_chars, usage.input_tokens, window) if window else None
