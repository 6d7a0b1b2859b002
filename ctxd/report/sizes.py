"""How many tokens each model call of a transcript took, and would take with a shorter history."""

from itertools import pairwise

from msgspec import Struct

BYTES_PER_TOKEN = 3.5  # of a whole history's JSON, where the agent recorded nothing
_MOST_BYTES_PER_TOKEN = 12  # counts that grow more slowly than this are not of the whole prompt


class Size(Struct, frozen=True):
    """One recorded call."""

    bytes: int  # of its messages
    tokens: int
    fixed_tokens: int  # the system prompt, the tool definitions and whatever else is not in the messages

    def without_fixed(self) -> "Size":
        return Size(self.bytes, max(1, self.tokens - self.fixed_tokens), 0)

    def tokens_for(self, size: int) -> int:
        """Reasoning, images and reminders have no bytes here, so they shrink in step with the rest."""
        fixed = min(self.fixed_tokens, self.tokens)
        return max(1, fixed + round((self.tokens - fixed) * size / max(1, self.bytes)))


def are_credible(calls: list[tuple[int, int]]) -> bool:
    """Whether the recorded tokens follow the bytes. Some proxies report none, or the same for every call."""
    counted = [call for call in calls if call[1]]
    steps = [(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(counted)]
    grown_bytes = sum(size for size, _ in steps if size > 0)
    grown_tokens = sum(tokens for size, tokens in steps if size > 0 and tokens > 0)
    return bool(counted) and grown_tokens * _MOST_BYTES_PER_TOKEN >= grown_bytes


def sizes_of(calls: list[tuple[int, int]]) -> list[Size]:
    """From the bytes and tokens of each call between two compactions. Tokens of 0 are estimated."""
    known_bytes, known_tokens = next((call for call in calls if call[1]), (0, 0))
    fixed = max(0, known_tokens - round(known_bytes / BYTES_PER_TOKEN))
    sizes = []
    for size, tokens in calls:
        if tokens:
            known_bytes, known_tokens = size, tokens
        sizes.append(Size(size, max(1, known_tokens + round((size - known_bytes) / BYTES_PER_TOKEN)), fixed))
    return sizes
