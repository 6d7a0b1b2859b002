"""What providers charge for input, as multiples of a model's base price. docs/replay.md gives the sources."""

import re

from msgspec import Struct

from ctxd.budget.lifetimes import HOUR_S


class Prices(Struct, frozen=True):
    read: float = 0.1  # from the prompt cache
    write: float = 1.25  # to it, where the usage counts writes
    long_write: float = 2  # for an hour or more

    def of_write(self, lifetime_s: float | None) -> float:
        return self.long_write if (lifetime_s or 0) >= HOUR_S else self.write


class Step(Struct, frozen=True):
    """A request of more than `tokens` costs `factor` times as much, from its first token."""

    tokens: int
    factor: float


PRICES = Prices()
_STEPS = {
    r"gpt-(?:5\.[4-6](?!.*cyber)|6)(?!\d)(?!.*(?:mini|nano))": Step(272_000, 2),
    r"gemini-(?:2\.5|3|3\.1)-pro": Step(200_000, 2),
    r"grok-4\.(?:20|[3-7])(?!\d)": Step(200_000, 2),
    r"haiku-5[-.]5(?!\d)": Step(100_000, 5),
}


def step_of(model: str | None) -> Step | None:
    return next((step for pattern, step in _STEPS.items() if re.search(pattern, (model or "").lower())), None)


def charges_for_writes(model: str | None) -> bool:
    """A guess, for calls whose usage does not say."""
    return "claude" in (model or "").lower()
