"""Whether a request comes after a break, in which the provider's prompt cache has expired.

A conversation is known by a digest of its opening. Its rewinds, and its forks within the session, have the same one.
"""

import math

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget import cache, lifetimes
from ctxd.budget.cache import Gap, Prefix, Use
from ctxd.events import Failure, Usage
from ctxd.history import History
from ctxd.recent import Recent, remember
from ctxd.session.requests import MAX_AWAITED
from ctxd.session.room import Room

MAX_CONVERSATIONS = 32  # of a session, with its sub-agents
_TURNED_AWAY = (401, 402, 403, 429, 529)


class _Awaited(Struct):
    """A request whose usage has yet to come."""

    opening: str
    told_within_s: float  # a hook may tell of it only at the next prompt, which is no use of the cache
    replaced: tuple[Use, Use] | None = None  # the conversation's last use before it, and its own
    gap: Gap | None = None
    prefix: Prefix | None = None  # where there is a gap


class Breaks:
    def __init__(self, room: Room) -> None:
        self._room = room
        self._awaited = Recent[_Awaited](MAX_AWAITED)

    def see_request(self, history: History, opening: str, steps: int) -> Gap | None:
        """The gap before the request, if the cache should have expired in that."""
        last, config = self._uses.get(opening), self._room.config
        asked_s, billed_s = (last.asked_s, last.billed_s) if last else (None, None)
        idle_s = cache.idle_s(last, steps, self._now, history.idle_s)
        assumed_s = lifetimes.lifetime_s(self._room.model or "", config.models, (history.cache_s, asked_s, billed_s))
        awaited = _Awaited(opening, (assumed_s or 0) if history.results_seen else math.inf)
        if history.want == "fit":  # else the agent sends its requests without ctxd
            remember(self._uses, opening, use := Use(self._now, steps, history.cache_s, billed_s), MAX_CONVERSATIONS)
            awaited.replaced = (last, use) if last else None
        is_on = config.history.cuts_after_break
        if is_on and assumed_s and idle_s and cache.has_expired(idle_s, assumed_s):
            awaited.gap = Gap(idle_s, assumed_s)
        self._awaited.put(history.branch, awaited)
        return awaited.gap

    def is_cold(self, gap: Gap | None) -> bool:
        return gap is not None and cache.has_expired(gap.idle_s, self._room.lesson(self._key(gap)) or 0)

    def see_sent(self, branch: str | None, prefix: Prefix) -> None:
        """Notes how the request after a gap was sent, for `see_usage` to learn from."""
        if awaited := self._awaited.get(branch):
            awaited.prefix = prefix

    def renew(self, opening: str) -> None:
        """Something else has used the cache, such as a request for notes."""
        if last := self._uses.get(opening):
            self._uses[opening] = replace(last, at=self._now)

    def see_usage(self, usage: Usage) -> None:
        """Learns from the usage of a call that has not been told of before."""
        if not (awaited := self._awaited.get(usage.branch)):
            return
        if last := self._uses.get(awaited.opening):
            self._uses[awaited.opening] = replace(last, billed_s=usage.cache_s or last.billed_s)
            if not usage.may_repeat or self._now - last.at < awaited.told_within_s:
                self.renew(awaited.opening)
        if awaited.gap and awaited.prefix and usage.cached_tokens is not None:
            self._learn(awaited.gap, awaited.prefix.was_warm(usage.input_tokens, usage.cached_tokens))
            awaited.gap = None
        if usage.ending != "running":
            self._awaited.pop(usage.branch)

    def see_failure(self, failure: Failure) -> None:
        """A request that was turned away has not used the cache, as when someone retries at a usage limit."""
        awaited = self._awaited.pop(failure.branch) if failure.status in _TURNED_AWAY else None
        if awaited and awaited.replaced and self._uses.get(awaited.opening) is awaited.replaced[1]:
            self._uses[awaited.opening] = awaited.replaced[0]

    @property
    def _uses(self) -> dict[str, Use]:
        return (self._room.main or self._room).record.cache_uses

    @property
    def _now(self) -> float:
        return self._room.record.active_at

    def _learn(self, gap: Gap, was_warm: bool | None) -> None:
        room, key = self._room, self._key(gap)
        if was_warm is not None and (lifetime_s := gap.lesson_s(was_warm=was_warm, learnt_s=room.lesson(key))):
            room.learn(key, math.ceil(lifetime_s))

    def _key(self, gap: Gap) -> str:
        """A change to the lifetime that is set or asked for leaves the lesson behind."""
        return f"cache {gap.assumed_s:g} {self._room.served_model}"
