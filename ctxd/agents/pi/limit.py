"""Where pi compacts by itself."""

from ctxd.budget.limit import short_of
from ctxd.events import AgentLimit
from ctxd.formats.fields import Json, integer, mapping, positive

_RESERVE_TOKENS = 16_384  # unless its settings say otherwise


def limit_of(facts: Json) -> AgentLimit:
    """`facts` are those of limit.js."""
    settings = mapping(facts.get("compaction"))
    reserve = 0 if settings.get("enabled") is False else integer(settings.get("reserveTokens"))
    window = positive(facts.get("window"))
    return AgentLimit("pi", short_of(window, _RESERVE_TOKENS if reserve is None else max(0, reserve)))
