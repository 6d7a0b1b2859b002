"""The daemon's half of breaks.js, which tells of the prompt `cache`: its `idle_s`, `lifetime_s` and `tokens`."""

from msgspec.structs import replace

from ctxd.agents.claude.riders import blocks_of
from ctxd.agents.judge import JUDGE
from ctxd.budget.goal import LEAST_TOKENS_AFTER_BREAK
from ctxd.config import Config
from ctxd.formats.fields import Json, objects, positive, seconds
from ctxd.history import History, typed_in

_SHORTEST_LIFETIME_S = 300  # of Claude Code's two


def is_worth_trying(cache: Json, cut_at: int, config: Config) -> bool:
    """Whether a cut after a break is possible, so that the history is worth sending. An ordinary cut comes first."""
    if (tokens := positive(cache.get("tokens"))) and not LEAST_TOKENS_AFTER_BREAK < tokens < cut_at:
        return False
    stated = seconds(cache.get("lifetime_s")) or _SHORTEST_LIFETIME_S
    shortest = min([stated, *(rule.cache_s for rule in config.models.values() if rule.cache_s)])
    return config.history.cuts_after_break and (seconds(cache.get("idle_s")) or 0) > shortest


def would_cost_thinking(prompt: str, api: object) -> bool:
    """A compaction drops all thinking, which the API allows only if a person began the turn, and not a job or timer."""
    kinds = {str(block.get("type")) for _, message in objects(api) for block in blocks_of(message)}
    return bool(kinds & {"thinking", "redacted_thinking"}) and not typed_in(JUDGE.passages(prompt))


def timed(history: History, cache: Json) -> History:
    return replace(history, idle_s=seconds(cache.get("idle_s")), cache_s=seconds(cache.get("lifetime_s")))
