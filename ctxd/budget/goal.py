"""When a cut is due, and how far it is to go."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.caps import Bounds
from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.limit import Limit
from ctxd.budget.load import File, Load, weight_of_all
from ctxd.config import HistorySettings

Reason = Literal["threshold", "overflow", "request", "break"]

LEAST_TOKENS_AFTER_BREAK = 18_000  # fewer are not worth the model's thinking, nor a line to the user

# After an overflow that states no limit, a request is cut to what has worked before, within these shares of itself.
_BLIND_SHARES = 0.25, 0.5
_MARGIN = 0.96  # for the error in an estimate, so that a cut ends at or under `to`
_MOST_HEADROOM = 0.25  # of an agent's own limit, kept free for its next step
_DEEP = 0.4  # the share of the usual target that a deep cut comes down to
# Shares of the window: a cut that would free less than the first is put off until a request fills the second.
_LEAST_GAIN, _PRESSING = 0.05, 0.97


class CutGoal(Struct, frozen=True):
    """Sizes are bytes as ctxd weighs them."""

    reason: Reason
    window: int  # the tokens to work within; 0 for a cut after a break, where those are unknown
    tokens: int  # of the request as it stands
    size: int  # likewise
    target: int  # the size to come down to
    full: int  # the size that fills the window
    limit: int  # the largest size that fits at all
    weights: dict[str, int] = {}  # of files, by their keys, where these sizes have other weights than the usual
    bounds: Bounds = Bounds()
    surplus: tuple[File, ...] = ()  # that must go for those, as the request stands
    takes_only_files: bool = False
    share_with_notes: float = 1  # of the target, for a cut that has new notes
    unseen_tokens: int = 0  # of a system prompt and tools that the size leaves out

    def is_met_by(self, size: int) -> bool:
        """Whether a cut to this size is worth its price: the prompt cache, and the model's thinking."""
        if self.surplus:
            return size <= self.limit or self.takes_only_files
        is_pressing = self.reason != "threshold" or self.size > _PRESSING * self.full
        return size <= self.limit and self.size - size > (0 if is_pressing else _LEAST_GAIN * self.full)

    def tokens_of(self, size: int) -> int:
        return self.unseen_tokens + (self.tokens - self.unseen_tokens) * size // self.size


def goal_for(
    size: int,
    scale: TokenEstimator,
    settings: HistorySettings,
    *,
    window: int | None,
    within: int | None,
    agents: Limit | None = None,
    asked: bool,
    deep: bool = False,
) -> CutGoal | None:
    """None if the request may go as it is.

    `within` is the tokens to stay within, `agents` the agent's own limit, and `asked` says that it wants a cut.
    """
    tokens = max(1, scale.estimate(size))
    # An agent compacts before ctxd sees its next request, so another step like the last must still fit.
    is_last_chance = agents and tokens + min(scale.step, _MOST_HEADROOM * agents.tokens) >= agents.tokens
    reason: Reason
    if scale.refused and (asked or not within or tokens >= settings.to * within):
        reason = "overflow"
    elif is_last_chance or (within and tokens >= settings.at * within):
        reason = "threshold"
    elif asked:
        reason = "request"
    else:
        return None
    within = within or round(tokens / settings.at)
    share = settings.to * (_DEEP if deep else 1)
    target = _MARGIN * share * min(within, tokens / settings.at)
    full: float = within
    if reason == "overflow" and scale.ceiling:
        least, most = (share * tokens for share in _BLIND_SHARES)
        target = min(target, max(least, min(scale.largest, most)))
        full = target / settings.to
    # The user's limit and the agent's are wishes. Only the model's own limit makes a request fail.
    limit = min(filter(None, (window, scale.ceiling)), default=max(within, tokens))
    target_size, full_size, limit_size = (int(each * size / tokens) for each in (target, full, limit))
    with_notes = min(1, settings.to_with_notes / share)
    return CutGoal(reason, within, tokens, size, target_size, full_size, limit_size, share_with_notes=with_notes)


def goal_after_break(size: int, tokens: int, window: int | None, own_tokens: int | None = None) -> CutGoal | None:
    """None if the request is smaller than what such a cut must free.

    `own_tokens` are those that `size` is likely to make, where a caller shows ctxd its messages alone.
    """
    seen = min(tokens, own_tokens or tokens)
    if seen <= LEAST_TOKENS_AFTER_BREAK:
        return None
    target = size - size * LEAST_TOKENS_AFTER_BREAK // seen
    return CutGoal("break", window or 0, tokens, size, target, size, size, unseen_tokens=tokens - seen)


def within_caps(
    goal: CutGoal | None, load: Load, bounds: Bounds, tokens: int, within: int | None, *, refused: bool
) -> CutGoal | None:
    """The goal for the window, if any, joined to what the caps ask. `within` is the tokens to stay within."""
    is_over = bounds.are_passed_by(load)
    surplus = bounds.surplus(load) if is_over else []
    room = bounds.room_for_text(load, surplus) if is_over else None
    if not (surplus or room):
        return goal and replace(goal, bounds=bounds)
    if not goal:
        size, within = load.size, within or round(tokens / bounds.share)
        full = max(size, within * size // tokens)
        only_files = not room and all(file.exit == "stub" for file in surplus)
        goal = CutGoal("threshold", within, tokens, size, size, full, full, takes_only_files=only_files)
    if room:
        arrived = weight_of_all(file for file in load.files if file.has_arrived)
        full = room * load.text_size // load.text_bytes
        goal = replace(
            goal, target=min(goal.target, int(bounds.share * full) + arrived), full=min(goal.full, full + arrived)
        )
    return replace(goal, reason="overflow" if refused else goal.reason, bounds=bounds, surplus=tuple(surplus))
