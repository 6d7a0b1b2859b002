"""The user's messages: which are news, and which to keep when there is no room for all."""

import re
from collections.abc import Sequence
from itertools import groupby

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
        """The message within that size. If that gives it a ref, the caller must store the whole text."""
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


def within(requests: list[UserMessage], room: int, count: int) -> list[UserMessage]:
    """Drops the messages that have the least right to the room."""
    sizes = [request.size for request in requests]
    if len(requests) <= count and sum(sizes) <= room:
        return requests
    kept = []
    for rank, at in enumerate(by_right_to_room(requests)[:count]):
        if sizes[at] <= room or rank < 2:  # a brief cuts the first and the latest, and does not leave them out
            kept.append(at)
            room -= sizes[at]
    return [requests[at] for at in sorted(kept)]


def with_news(
    known: list[UserMessage], said: Sequence[UserMessage], *, from_start: bool, are_complete: bool
) -> list[UserMessage]:
    """Adds what is new in `said`. `are_complete` says that none of the `known` messages has been dropped."""
    said = [next(same) for _, same in groupby(said, key=lambda each: each.identity)]
    identities = {each.identity for each in known}
    missed = _before_the_first(said, known, from_start) if are_complete else []
    noted = [*(each for each in missed if each.identity not in identities), *known]
    for message in said[_already_noted(said, noted, from_start) :]:
        if not message.is_reply:
            noted.append(message)
        elif not _is_latest_reply(message, noted):
            noted = [*(each for each in noted if each != message), message]
    return noted


def _before_the_first(said: list[UserMessage], noted: list[UserMessage], from_start: bool) -> list[UserMessage]:
    """ctxd may hear of a later message, or of a reply, before it sees the history."""
    first, told = next((each.identity for each in noted if not each.is_reply), None), [each.identity for each in said]
    if first is None:
        return [each for each in said[:1] if not each.is_reply]
    return said[: told.index(first)] if from_start and first in told else []


def _is_latest_reply(reply: UserMessage, noted: list[UserMessage]) -> bool:
    """To its question. The user may change their mind, and change it back."""
    same = (each for each in reversed(noted) if (each.question, each.refused) == (reply.question, reply.refused))
    return next((each.identity for each in same), None) == reply.identity


def _already_noted(said: list[UserMessage], noted: list[UserMessage], from_start: bool) -> int:
    """Where the new part begins. Two messages mark the place better than one, which may be any "ok".

    Replies mark nothing, since a stream tells of them apart from the messages.
    """
    places = [at for at, each in enumerate(said, 1) if not each.is_reply]
    told, known = ([each.identity for each in messages if not each.is_reply] for messages in (said, noted))
    for mark in (known[-2:], known[-1:]):
        for end in range(len(told), len(mark) - 1, -1):
            if mark and told[end - len(mark) : end] == mark:
                return places[end - 1]
    # The history was rewound or compacted. Its last message is news, unless that is the opening one.
    earlier, before_last = set(known), told[: max(from_start, len(told) - 1)]
    return max((places[at] for at, identity in enumerate(before_last) if identity in earlier), default=0)
