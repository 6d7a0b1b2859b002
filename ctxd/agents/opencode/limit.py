"""Where opencode compacts by itself."""

from ctxd.budget.limit import short_of
from ctxd.events import AgentLimit
from ctxd.formats.fields import Json, integer, mapping, positive

_MAX_OUTPUT_TOKENS, _MAX_RESERVE_TOKENS = 32_000, 20_000


def window_of(model_limits: Json) -> int | None:
    return positive(model_limits.get("input") or model_limits.get("context"))


def limit_of(facts: Json) -> AgentLimit:
    """`facts` hold the model's `limit` from its catalog, the `compaction` settings, and any `outputCap`."""
    model, settings = mapping(facts.get("limit")), mapping(facts.get("compaction"))
    cap = positive(facts.get("outputCap")) or _MAX_OUTPUT_TOKENS
    reserve = min(positive(model.get("output")) or cap, cap)
    if settings.get("auto") is False:
        reserve = 0
    elif model.get("input"):
        reserved = integer(settings.get("reserved"))
        reserve = min(_MAX_RESERVE_TOKENS, reserve) if reserved is None else max(0, reserved)
    return AgentLimit("opencode", short_of(window_of(model), reserve))
