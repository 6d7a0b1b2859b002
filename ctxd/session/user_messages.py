"""The user's messages, and which of them to keep when there is no room for all."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxd.refs import ref_of, to_bytes
from ctxd.text import clip

MAX_REQUEST_BYTES = 6000  # a longer request is stored, and linked
_RECENT = 3  # messages before the latest
_MAX_ASSENT_BYTES = 12  # of one such as "ok" or "go on"

_RULE = re.compile(
    r"\b(?:never|always|don['\u2019]?t|do not|must|only|avoid|without|no|not|stop|keep|remember|prefer|instead|rule"
    r"|important|from now on|make sure|be sure|ask (?:me )?(?:first|before)"
    r"|nunca|siempre|sempre|não|jamais|toujours|pas|nie|niemals|immer|nicht|keine?|не|никогда|всегда)\b[^\n]*\w"
    r"|不要|必须|禁止|始终|ないで|必ず|絶対",
    re.IGNORECASE,
)


class UserMessage(Struct, frozen=True, omit_defaults=True):
    text: str
    ref: str | None = None  # of the whole, where `text` is only its two ends
    question: str = ""  # the model's, where this is the answer that a tool brought back
    refused: str = ""  # the call, where this is the reason that the user gave

    @property
    def is_reply(self) -> bool:
        return bool(self.question or self.refused)

    @property
    def identity(self) -> tuple[str, str, str]:
        """The same however much of it is quoted."""
        return self.whole_ref, self.question, self.refused

    def clipped(self, max_bytes: int = MAX_REQUEST_BYTES) -> "UserMessage":
        """Where this gains a ref, the caller stores the text."""
        kept = clip(self.text, max_bytes)
        return self if kept == self.text else replace(self, text=kept, ref=self.whole_ref)

    @property
    def whole_ref(self) -> str:
        return self.ref or ref_of(to_bytes(self.text))

    @property
    def size(self) -> int:
        return len(to_bytes(self.text))


def by_right_to_room(requests: Sequence[UserMessage]) -> list[int]:
    """Their indexes: the latest, the first, rules and replies, recent ones, the rest, then "ok" and repeats."""
    last = max((at for at, request in enumerate(requests) if not request.is_reply), default=0)
    end, rule, recent, other, assent, repeat = range(6)
    last_said = {request: at for at, request in enumerate(requests)}

    def rank(at: int) -> tuple[int, int]:
        request = requests[at]
        if at in (last, 0):
            return end, -at
        if last_said[request] != at:
            return repeat, -at
        if request.is_reply or _RULE.search(request.text):
            return rule, request.size
        if request.size <= _MAX_ASSENT_BYTES:
            return assent, -at
        return (recent, -at) if at >= last - _RECENT else (other, request.size)

    return sorted(range(len(requests)), key=rank)
