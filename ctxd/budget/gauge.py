"""How full one agent's window is, and which signal that calls for.

- `used` is the latest call's prompt plus output, plus an estimate for tool output sent on since.
- A threshold fires once. A compaction, usage clearly below it, or another model's other window re-arms it.
- An overflow asks for a retry until `max_retries` have failed; only a successful call resets that count.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from ctxd.budget import windows
from ctxd.budget.overflow import Overflow
from ctxd.config import Config, matching_rules
from ctxd.events import AgentLimit, Usage

BYTES_PER_TOKEN = 2.6  # tool output is denser than prose
_REARM_MARGIN = 0.05  # of the window; usage that wobbles around a threshold must not fire it again
_MAX_OTHER_MODELS = 4

Threshold = Literal["warn", "handoff"]
Source = Literal["config", "stream", "learnt", "table", "default"]


class Window(Struct, frozen=True):
    tokens: int
    source: Source
    warn_at: int
    handoff_at: int


class Gauge(Struct, omit_defaults=True):
    model: str | None = None
    server: str | None = None
    stated_window: int | None = None  # by the hello or the stream
    learnt_window: int | None = None  # from this agent's own overflow
    learnt_at: float = 0  # of the first overflow whose lesson it still holds
    agent_limit: AgentLimit | None = None
    reported: int = 0
    unreported_bytes: int = 0
    fired: Threshold | None = None  # the highest threshold that is spent
    fired_for: tuple[str | None, int] | None = None  # the model and window that it was spent on
    overflows: int = 0  # since the last successful call
    outdated: int = 0  # what was reported just before the latest cut, which a hook may report again
    other_models: dict[str, tuple[int | None, int | None]] = {}  # their stated and learnt windows, for a switch back

    @property
    def used(self) -> int:
        return self.reported + int(self.unreported_bytes / BYTES_PER_TOKEN)

    def see_model(self, model: str) -> None:
        if self.model is None or model == self.model:
            self.model = model
        elif windows.canonical(model) != windows.canonical(self.model):
            if self.stated_window or self.learnt_window:
                self.other_models[windows.canonical(self.model)] = self.stated_window, self.learnt_window
            self.stated_window, self.learnt_window = self.other_models.pop(windows.canonical(model), (None, None))
            self.agent_limit = None
            self.model, self.other_models = model, dict(list(self.other_models.items())[-_MAX_OTHER_MODELS:])
        elif "[" in model:  # otherwise the first spelling stays: only the agent's own name for it says `[1m]`
            self.model = model

    def see_server(self, server: str) -> None:
        """The server has changed. A window that was stated before any server was known is the agent's own."""
        if self.server:
            self.stated_window, self.other_models, self.overflows, self.fired = None, {}, 0, None
        self.server = server

    def forget_learnt(self) -> None:
        self.learnt_window, self.learnt_at = None, 0
        self.other_models = {name: (stated, None) for name, (stated, _) in self.other_models.items() if stated}

    def see_limit(self, limit: AgentLimit, *, was_cut: bool) -> None:
        """A limit that rose only because of ctxd's cuts stays where it would have been without them."""
        known = self.agent_limit
        if not (was_cut and limit.floats and known and known.floats and (known.tokens or 0) < (limit.tokens or 0)):
            self.agent_limit = limit

    def see_usage(self, usage: Usage) -> None:
        total = usage.input_tokens + usage.output_tokens
        if total != self.reported or not usage.may_repeat:  # a repeat says nothing of the output sent since
            self.reported, self.unreported_bytes, self.outdated = total, 0, 0
        if self.learnt_window and usage.input_tokens > self.learnt_window:
            self.learnt_window = None

    def see_output(self, size: int) -> None:
        if self.reported:  # with no call to start from, a sum of outputs would be a guess
            self.unreported_bytes += size

    def see_compaction(self) -> None:
        self.reported, self.unreported_bytes, self.fired = 0, 0, None

    def see_cut(self, tokens: int) -> None:
        self.outdated = self.reported
        self.reported, self.unreported_bytes, self.fired = tokens, 0, None

    def see_overflow(self, overflow: Overflow) -> None:
        self.overflows += 1
        self.learnt_window = overflow.window or self.learnt_window
        self.reported, self.unreported_bytes = overflow.used or self.reported, 0
        self.fired, self.fired_for = "handoff", None

    def rearm(self, window: Window | None) -> None:
        if window is None or (
            self.fired_for and self.fired_for[0] != self.model and self.fired_for[1] != window.tokens
        ):
            self.fired = None
            return
        margin = min(window.tokens * _REARM_MARGIN, window.warn_at / 4)
        if self.used <= window.warn_at - margin:
            self.fired = None
        elif self.fired == "handoff" and self.used <= window.handoff_at - margin:
            self.fired = "warn"

    def cross(self, window: Window) -> Threshold | None:
        """The threshold that fires now, if any."""
        if self.used >= window.handoff_at and self.fired != "handoff":
            self.fired = "handoff"
        elif self.used >= window.warn_at and self.fired is None:
            self.fired = "warn"
        else:
            return None
        self.fired_for = self.model, window.tokens
        return self.fired


def window_of(
    gauge: Gauge, main: Gauge, config: Config, learnt_for: Callable[[str | None], int | None] = lambda _: None
) -> Window | None:
    """The usable input limit of the gauge's model. `main` is the gauge of the session's main agent."""
    model = gauge.model or main.model
    name = windows.canonical(model) if model else ""
    stated, learnt = gauge.stated_window, gauge.learnt_window
    is_served_alike = gauge is not main and (not main.server or gauge.server in (None, main.server))
    if is_served_alike and name == (windows.canonical(main.model) if main.model else ""):
        model, stated, learnt = main.model, stated or main.stated_window, learnt or main.learnt_window
    rules = matching_rules(config.models, [model or "", name])
    source: Source
    tokens, warn, handoff = None, config.budget.warn, config.budget.handoff
    for rule in reversed(rules):  # the most specific has the last word
        tokens, warn, handoff = rule.window or tokens, rule.warn or warn, rule.handoff or handoff
    if tokens:
        source = "config"
    elif (tokens := stated) and not (learnt and learnt < tokens):
        source = "stream"
    elif tokens := learnt or learnt_for(model):
        source = "learnt"
    elif tokens := windows.table_window(model) if model else None:
        source = "table"
    elif tokens := config.budget.default_window:
        source = "default"
    else:
        return None
    return Window(tokens, source, _share_of(tokens, warn), _share_of(tokens, handoff))


def filled_window(usage: Usage, window: Window) -> bool:
    """A stop for length is an overflow only at the window's edge. Anywhere else it was the output cap."""
    distance = abs(usage.input_tokens + usage.output_tokens - window.tokens)
    return usage.ending == "length" and distance <= max(2, window.tokens // 1000)


def learning_key(model: str | None) -> str:
    """The whole id, since one model has different limits at different providers."""
    return (model or "").lower()


def window_key(server: str | None, model: str | None) -> str:
    """The key of a learnt window. One from an unknown server holds only where the server is unknown."""
    return f"window {server or '-'} {learning_key(model)}"


def setting_to_add(model: str | None) -> str:
    return f'[models."{model}"] window = TOKENS' if model else "[budget] default_window = TOKENS"


@lru_cache(maxsize=64)
def _share_of(tokens: int, share: float) -> int:
    return math.ceil(round(tokens * share, 6))  # rounded first, or float error moves a threshold by a token
