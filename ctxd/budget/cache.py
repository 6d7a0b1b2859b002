"""When a conversation last used the provider's prompt cache, and what a call shows of its lifetime.

Times are by the wall clock, which runs on while a machine is suspended or off.
"""

from msgspec import Struct

from ctxd.budget.gauge import BYTES_PER_TOKEN
from ctxd.budget.lifetimes import DAY_S, HOUR_S, MINUTE_S

_MARGIN = 1.03  # of a lifetime, for a request's way to the provider
_LIFETIMES_S = (5 * MINUTE_S, HOUR_S, DAY_S)  # that providers offer
_FIXED_ERROR, _LEAST_EVIDENCE_TOKENS = 1.25, 2000


class Use(Struct, frozen=True, omit_defaults=True):
    """A conversation's latest request. Stored as JSON, so no field is ever renamed."""

    at: float
    steps: int  # of the model's, in that request
    asked_s: float | None = None  # the lifetime that it asked for
    billed_s: float | None = None  # and the one that the provider last reported


def idle_s(last: Use | None, steps: int, now: float, stated: float | None) -> float | None:
    """Before a request of this many steps. Unless the agent says, None for one that does not go on from the last.

    ctxd may have missed others. After a rewind, a cut would also reach the branch that was left, and void its thinking.
    """
    if last is None:
        return stated
    if stated is None:
        return now - last.at if steps - last.steps in (0, 1) else None
    return min(stated, now - last.at)


def has_expired(idle_s: float, lifetime_s: float) -> bool:
    return idle_s > _MARGIN * lifetime_s


class Gap(Struct, frozen=True):
    """A request has come after the cache should have expired."""

    idle_s: float
    assumed_s: float  # the lifetime, without what has been learnt

    def lesson_s(self, *, was_warm: bool, learnt_s: float | None) -> float | None:
        """The lifetime to go by from now on; None if this gap teaches nothing.

        A warm cache gets the benefit of the doubt, since a cut would hide that it lasts longer still.
        """
        was_expected_warm = learnt_s and not has_expired(self.idle_s, learnt_s)
        if was_warm and not was_expected_warm:
            return next((each for each in _LIFETIMES_S if each > self.idle_s), 2 * self.idle_s)
        return self.idle_s if was_expected_warm and not was_warm else None


class Prefix(Struct, frozen=True):
    """The parts of a request, in bytes as ctxd weighs them."""

    fixed: int  # the system prompt and the tools, which other sessions may keep warm
    repeated: int  # the messages that it begins with, as the request before it did
    new: int  # all others

    def was_warm(self, tokens: int, cached_tokens: int) -> bool | None:
        """Whether the provider's counts show a warm cache. None where too little was repeated to tell."""
        messages = self.repeated + self.new
        # A caller may show ctxd its messages alone, so the count can be of much more than these.
        each_byte = min(tokens / max(1, self.fixed + messages), 1 / BYTES_PER_TOKEN)
        fixed, repeated = tokens - each_byte * messages, each_byte * self.repeated
        if cached_tokens - _FIXED_ERROR * fixed >= max(_LEAST_EVIDENCE_TOKENS, repeated / 2):
            return True
        return False if repeated >= max(2 * _LEAST_EVIDENCE_TOKENS, fixed) else None
