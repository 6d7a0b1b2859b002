"""A model's notes on a session, and when to ask for them. Sizes are tokens.

They spend the user's allowance. So after the first, each waits until the agent alone would have made one more summary.
"""

from msgspec import Struct

from ctxd.tiers.policy import MAX_NOTES_BYTES

MAX_WAIT_S = 300
_MAX_AWAITED = 2
_LEAD, _MOST_LEAD = 0.2, 50_000  # how far ahead of a cut they are asked for: a share of its size, and at most
_WEIGH_EVERY = 0.04  # of the limit
_LIMIT_SHARE, _MOST_PROMPT_SHARE = 0.17, 0.5
_SUBSTANTIAL_CHARS = 500
_QUESTION_TOKENS = 500
_PROSE_BYTES_PER_TOKEN = 3.5


class Notes(Struct, frozen=True):
    """Stored as JSON, so no field is ever renamed."""

    text: str
    reach: str  # names the last turn that their writer saw


class Ask(Struct, frozen=True):
    key: str  # tells the history that was shown from any other, as a cut's does
    reach: str
    max_bytes: int
    at: float


class Fullness(Struct, frozen=True):
    tokens: int  # of the latest request
    cut_at: int
    limit: int
    uncut: int  # all that the session has held: what the agent alone would have had to summarise
    cuts: int
    now: float
    max_bytes: int  # of notes; 0 where there is no room to write them


class Pacing(Struct, omit_defaults=True):
    freed: int = 0  # by all cuts
    awaited: tuple[Ask, ...] = ()
    asked_at: int = 0  # this and the next as `Fullness.uncut`
    weighed_at: int = 0
    wait: float = 0  # the growth from `asked_at` to the agent's next summary, in limits, since the model may change
    asked_after_cuts: int = -1
    retry_at: float = 0  # 0 while no retry is allowed
    has_retried: bool = False  # since the last notes
    written_for: str = ""  # the key of the journal's notes
    are_rewound: bool = False  # the latest request lacks their turns

    def is_due(self, fullness: Fullness) -> bool:
        """Whether to find out if the coming cut needs notes."""
        is_near = fullness.tokens >= fullness.cut_at - min(_LEAD * fullness.cut_at, _MOST_LEAD)
        has_grown = abs(fullness.uncut - self.weighed_at) >= _WEIGH_EVERY * fullness.limit
        return is_near and has_grown and fullness.max_bytes > 0 and self.allows(fullness)

    def allows(self, fullness: Fullness) -> bool:
        return self._is_earned(fullness) or 0 < self.retry_at <= fullness.now

    def see_ask(self, ask: Ask, fullness: Fullness, prompt_bytes: int) -> None:
        """`prompt_bytes` are those of the system prompt and the tools, which no summary frees."""
        if self._is_earned(fullness):
            to_this_summary = max(self._still_to_wait(fullness), 1 - fullness.uncut / fullness.limit)
            kept = min(prompt_bytes / _PROSE_BYTES_PER_TOKEN / fullness.limit, _MOST_PROMPT_SHARE)
            self.asked_at, self.wait = fullness.uncut, to_this_summary + 1 - kept
        else:
            self.has_retried = True
        self.retry_at = 0 if self.has_retried else ask.at + MAX_WAIT_S  # an agent that has exited never answers
        self.awaited, self.asked_after_cuts = (*self.awaited, ask)[-_MAX_AWAITED:], fullness.cuts

    def see_answer(self, ask: Ask, now: float, *, has_notes: bool, was_billed: bool) -> None:
        """A failure that cost nothing, such as an overloaded server's, is worth one more try."""
        if self.awaited[-1:] == (ask,):
            self.retry_at = 0 if has_notes or was_billed or self.has_retried else now
        self.has_retried &= not has_notes
        self.awaited = tuple(each for each in self.awaited if each != ask)

    def start_again(self, saved: int) -> None:
        """The agent has made a summary of its own. `saved` is all that was saved on arrival before it."""
        self.freed, self.asked_at, self.wait, self.asked_after_cuts, self.retry_at = -saved, 0, 0, -1, 0

    def _is_earned(self, fullness: Fullness) -> bool:
        return self._still_to_wait(fullness) <= 0 and fullness.cuts != self.asked_after_cuts

    def _still_to_wait(self, fullness: Fullness) -> float:
        return self.wait - (fullness.uncut - self.asked_at) / fullness.limit


def are_substantial(text: str) -> bool:
    """Whether notes are long enough to displace quotations. Shorter ones may be a refusal, or one remark."""
    return len(text) >= _SUBSTANTIAL_CHARS


def size_for(limit: int, spare: int | None = None) -> int:
    """The most bytes that notes may take. `spare` is what their writer's window has left; 0 if that is too little."""
    most = min(MAX_NOTES_BYTES, int(_LIMIT_SHARE * limit * _PROSE_BYTES_PER_TOKEN))
    room = most if spare is None else int((spare - _QUESTION_TOKENS) * _PROSE_BYTES_PER_TOKEN)
    return min(most, room) if room >= most // 2 else 0
