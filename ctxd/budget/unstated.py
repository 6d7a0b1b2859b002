"""Overflows that a provider does not state, and that only the size of the prompt gives away."""

import re

from ctxd.budget.overflow import MAX_READ_CHARS
from ctxd.events import Failure

_REFUSALS = {"400", "413"}
# All that an SDK or a proxy says of a response with no body.
_STOCK_WORDS = re.compile(
    r"api|http|error|status|code|none|no|empty|response|body|null|bad|invalid|request|entity|payload|content|too|large"
)
_CHARS_PER_TOKEN = 4.5  # of plain prose, so that a count made with it errs low
_TOO_MANY_CHARS_PER_TOKEN = 7


def is_bare_refusal(failure: Failure) -> bool:
    """A 400 or 413 that gives no reason, which is how Cerebras refuses a long prompt."""
    said = f"{failure.status or ''} {failure.code or ''} {failure.message[:MAX_READ_CHARS]}".lower()
    words = set(re.findall(r"\w+", _STOCK_WORDS.sub(" ", said.replace("_", " "))))
    return bool(words) and words <= _REFUSALS


def tokens_if_truncated(sent_chars: int, counted_tokens: int, window: int) -> int | None:
    """About how large a prompt was that cannot have fitted, if the server counted only a part of it, as Ollama does."""
    tokens = int(sent_chars / _CHARS_PER_TOKEN)
    return tokens if tokens > window and sent_chars > counted_tokens * _TOO_MANY_CHARS_PER_TOKEN else None
