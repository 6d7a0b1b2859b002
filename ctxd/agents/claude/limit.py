"""Where Claude Code compacts by itself."""

from contextlib import suppress

from ctxd.events import AgentLimit
from ctxd.formats.fields import Json, positive, string

ANSWER_TOKENS = 20_000  # Claude Code keeps this much of the window for the answer, and its own meter leaves it out


def usable_window(facts: Json) -> int | None:
    """The auto-compact window less the room for an answer. Claude Code's percentages are shares of this."""
    return positive((positive(facts.get("window")) or 0) - ANSWER_TOKENS)


def limit_of(facts: Json) -> AgentLimit:
    """`facts` are its auto-compact `window`, that window's `source` and `threshold`, and the user's `percent`."""
    usable, source = usable_window(facts), facts.get("source")
    # From the source `auto` it has no threshold, whatever it shows, and waits for an overflow.
    sizes = [usable, None if source == "auto" else positive(facts.get("threshold"))]
    with suppress(ValueError):
        if usable and 0 < (percent := float(string(facts.get("percent")))) <= 100:
            sizes.append(int(usable * percent / 100))
    return AgentLimit("claude", min(filter(None, sizes), default=None), floats=source == "experiment")
