"""How much room one agent has: its window and its limit, what has been learnt of them, and how full it is."""

from ctxd.apis import known_limits
from ctxd.apis.api import Addressee
from ctxd.budget import gauge as gauges
from ctxd.budget import limit as limits
from ctxd.budget import windows
from ctxd.budget.caps import Bounds, Caps
from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.goal import CutGoal, goal_after_break
from ctxd.budget.load import Load
from ctxd.config import Config
from ctxd.events import AgentLimit
from ctxd.history import History
from ctxd.session.record import Record
from ctxd.session.shared_state import SharedState

_RECALL_SHARE = 0.15  # the most of a window that one notice of recalled passages may take


class Room:
    def __init__(self, record: Record, shared: SharedState) -> None:
        self.record = record
        self.main: Room | None = None  # of a sub-agent, which may take its model and window from there
        self.shared = shared

    @property
    def model(self) -> str | None:
        return self.record.gauge.model or (self.main or self).record.gauge.model

    @property
    def served_model(self) -> str:
        """A key for the model at its server."""
        return self._window_key(self.model)

    @property
    def config(self) -> Config:
        return self.shared.config

    @property
    def window(self) -> gauges.Window | None:
        main = (self.main or self).record.gauge
        return gauges.window_of(self.record.gauge, main, self.config, self.learnt_window)

    @property
    def window_tokens(self) -> int | None:
        return window.tokens if (window := self.window) else None

    @property
    def limit(self) -> limits.Limit | None:
        """The size to work within."""
        scale = self.record.scale or TokenEstimator()
        return limits.limit_of(self.window_tokens, self.agents_limit, scale, self.config.history)

    @property
    def cut_at(self) -> int | None:
        """The tokens at which a cut is due; None where none will be."""
        settings, limit = self.config.history, self.limit
        return int(settings.at * limit.tokens) if settings.enabled and limit else None

    @property
    def room_bytes(self) -> int | None:
        """How much more output is sure to fit without a cut."""
        if not (limit := self.cut_at):
            return None
        if (scale := self.record.scale) and scale.ceiling:  # the real limit is somewhere below it
            limit = min(limit, scale.largest or limit)
        return max(0, int((limit - self.record.gauge.used) * gauges.BYTES_PER_TOKEN))

    @property
    def has_made_room(self) -> bool:
        return bool(self.record.cuts or self.record.was_compacted)

    @property
    def room_to_recall(self) -> int:
        """The bytes that a notice may take: up to where a cut is due, or halfway on to a sure limit of the model's."""
        settings, limit, scale = self.config.history, self.limit, self.record.scale
        if not (settings.enabled and settings.recall and limit) or self.record.gauge.overflows:
            return 0
        most = limit.tokens * (settings.at if self.agents_limit else (1 + settings.at) / 2)
        if scale and scale.ceiling:
            most = min(settings.at * limit.tokens, scale.largest)
        return int(min(most - self.tokens, _RECALL_SHARE * limit.tokens) * gauges.BYTES_PER_TOKEN)

    def trial_after_break(self, size: int) -> CutGoal | None:
        """The goal of a cut after a break, for an agent that sends its requests without ctxd."""
        gauge, scale = self.record.gauge, self.record.scale or TokenEstimator()
        return goal_after_break(size, gauge.used if gauge.reported else scale.estimate(size), None)

    def lesson(self, key: str) -> int | None:
        lesson = self.shared.lessons.get(key)
        return lesson.amount if lesson and not limits.has_lapsed(lesson.at, self.record.active_at) else None

    def see_compacting(self, added_bytes: int) -> None:
        """An agent that compacts sooner than it said has shown its real limit."""
        if stated := self.stated_limit:
            record = self.record
            if lesson := limits.lesson_from(record.gauge, added_bytes, self.limit, record.active_at):
                self.shared.learn_limit(limits.lesson_key(stated, self.model), lesson)

    def learn(self, key: str, amount: int) -> None:
        self.shared.learn_limit(key, limits.Lesson(amount, self.record.active_at))

    def bounds(self, history: History, load: Load, window: int | None) -> Bounds:
        """The caps on a request. A window that was set below the model's own does not lower them."""
        model = self.model or ""
        window = max(window or 0, windows.table_window(model) or 0) or None
        known = known_limits(Addressee(history.shape.name, model.lower(), window))
        return self.record.caps.bounds(known, load, self.config.history.to)

    def is_within_caps(self, history: History, load: Load) -> bool:
        return not self.bounds(history, load, self.window_tokens).are_passed_by(load)

    @property
    def stated_limit(self) -> AgentLimit | None:
        return self.record.gauge.agent_limit or (self.main or self).record.gauge.agent_limit

    @property
    def agents_limit(self) -> limits.Limit | None:
        if not (stated := self.stated_limit):
            return None
        lesson = self.shared.lessons.get(limits.lesson_key(stated, self.model))
        return limits.agents_limit(stated, lesson, self.record.active_at)

    @property
    def tokens(self) -> int:
        scale = self.record.scale
        return max(self.record.gauge.used, scale.estimate(scale.sent) if scale else 0)

    @property
    def saved_tokens(self) -> int:
        return int(self.record.savings.net_bytes / gauges.BYTES_PER_TOKEN)

    @property
    def is_nearly_full(self) -> bool:
        return (window := self.window) is not None and self.tokens >= window.warn_at

    def _window_key(self, model: str | None) -> str:
        return gauges.window_key(self.record.gauge.server or (self.main or self).record.gauge.server, model)

    def learnt_window(self, model: str | None) -> int | None:
        return self.lesson(self._window_key(model))

    def forget_outdated(self, server: str | None, now: float) -> None:
        """What overflows taught holds for their server, and for a time."""
        gauge, scale = self.record.gauge, self.record.scale
        if not gauge.learnt_at and (gauge.learnt_window or gauge.other_models or (scale and scale.ceiling)):
            gauge.learnt_at = self.record.active_at  # an older store has no date for it
        if server and server != gauge.server:
            gauge.see_server(server)
        elif not (gauge.learnt_at and limits.has_lapsed(gauge.learnt_at, now)):
            return
        gauge.forget_learnt()
        self.record.caps = Caps()
        if scale:
            scale.ceiling, scale.refused = None, False
