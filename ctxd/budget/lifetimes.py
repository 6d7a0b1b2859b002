"""How long a provider's prompt cache lasts. docs/how-it-works.md gives the sources."""

import re
from collections.abc import Iterable, Mapping

from ctxd.apis import is_other_makers
from ctxd.budget.windows import canonical
from ctxd.config import ModelRule, matching_rules

MINUTE_S, HOUR_S, DAY_S = 60, 3600, 86400
_GPT = re.compile(r"(?<![a-z])gpt-(\d)(?:\.(\d+))?(?!\d)")
_CLAUDE = re.compile(r"(?:^|[/.]|^[a-z]+-)(?:claude|opus|sonnet|haiku|fable)(?![a-z])")  # not a distilled copy
_OPENAI_REASONER = re.compile(r"(?:^|/)o[134](?:-|$)")


def usual_lifetime_s(model: str | None) -> int | None:
    """None where the provider states none, as Google, DeepSeek and local servers do not."""
    name = (model or "").lower()
    if _CLAUDE.search(name):
        return 5 * MINUTE_S
    if gpt := _GPT.search(name):
        return 30 * MINUTE_S if (int(gpt[1]), int(gpt[2] or 0)) >= (5, 6) else DAY_S
    return DAY_S if _OPENAI_REASONER.search(name) else None


def lifetime_s(model: str, rules: Mapping[str, ModelRule], stated: Iterable[float | None]) -> float | None:
    """The user's own figure, else the longest that is stated, else the usual one."""
    configured = (rule.cache_s for rule in matching_rules(rules, [model, canonical(model)]))
    usual = usual_lifetime_s(model)
    if usual is None and is_other_makers(model):  # which only borrow an API, and ignore its cache marks
        stated = ()
    return next(filter(None, configured), None) or max(filter(None, stated), default=usual)
