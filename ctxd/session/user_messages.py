"""The user's messages, and which of them to keep when there is no room for all."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ctxd.refs import ref_of, to_bytes
from ctxd.text import clip

MAX_REQUEST_BYTES = 6000  # a longer request is stored, and linked
_RECENT = 3  # messages before the latest
_MAX_REPLY_BYTES = 12  # of one such as "ok" or "go on"

_RULE = re.compile(
    r"\b(?:never|always|don['\u2019]?t|do not|must|only|avoid|without|no|not|stop|keep|remember|prefer|instead|rule"
    r"|important|from now on|make sure|be sure|ask (?:me )?(?:first|before)"
    r"|nunca|siempre|sempre|não|jamais|toujours|pas|nie|niemals|immer|nicht|keine?|не|никогда|всегда)\b[^\n]*\w"
    r"|不要|必须|禁止|始终|ないで|必ず|絶対",
    re.IGNORECASE,
)


class UserMessage(Struct, frozen=True):
    text: str
    ref: str | None = None  # of the whole, where `text` is only its two ends

    @classmethod
    def of(cls, text: str) -> "UserMessage":
        """Where the result has a ref, the caller stores the text."""
        kept = clip(text, MAX_REQUEST_BYTES)
        return cls(text) if kept == text else cls(kept, ref_of(to_bytes(text)))

    @property
    def whole_ref(self) -> str:
        return self.ref or ref_of(to_bytes(self.text))

    @property
    def size(self) -> int:
        return len(to_bytes(self.text))


def by_right_to_room(requests: Sequence[UserMessage]) -> list[int]:
    """Their indexes: the latest, the first, standing rules, recent ones, the rest, and then "ok" and repeats."""
    last = len(requests) - 1
    end, rule, recent, other, reply, repeat = range(6)
    last_said = {request: at for at, request in enumerate(requests)}

    def rank(at: int) -> tuple[int, int]:
        request = requests[at]
        if at in (last, 0):
            return end, -at
        if last_said[request] != at:
            return repeat, -at
        if _RULE.search(request.text):
            return rule, request.size
        if request.size <= _MAX_REPLY_BYTES:
            return reply, -at
        return (recent, -at) if at >= last - _RECENT else (other, request.size)

    return sorted(range(len(requests)), key=rank)
