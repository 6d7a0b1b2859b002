"""Prices one agent's model calls twice, without ctxd and with it, in tokens at the base price.

One side was really sent, and is priced from its usage. The other is modelled: it has other sizes, but its cache is as
warm or as cold as the usage shows, call by call. So the two are equal until ctxd changes something.
"""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.lifetimes import MINUTE_S, lifetime_s
from ctxd.config import ModelRule
from ctxd.report.prices import PRICES, charges_for_writes, step_of
from ctxd.report.story import BILL_PARTS, BillPart, PriceStep, Story
from ctxd.session.ledger import ModelCall

_BREAK_S = 5 * MINUTE_S  # where a cache's lifetime is longer or unknown, it may still end after this
_BLOCK_TOKENS = 1024  # a cache holds whole blocks, so it misses a prompt's last few tokens every time


class _Charge(Struct, frozen=True):
    tokens: int
    read: int
    rest: float  # the cost of all that was not read


class _Side:
    def __init__(self) -> None:
        self.parts: dict[BillPart, float] = dict.fromkeys(BILL_PARTS, 0.0)
        self.totals: list[float] = []  # at the end of each turn
        self.held = 0  # the tokens of the last prompt
        self.edited_by: BillPart | None = None  # since then
        self.fetched_held = self.fetched_since = 0

    def old(self, tokens: int) -> int:
        """How much of a prompt of this size was in the last."""
        return min(self.held, tokens)

    def enter(self, charge: _Charge, new: int, missed_by: BillPart) -> None:
        unread = charge.tokens - charge.read
        new = unread if unread - new <= _BLOCK_TOKENS else new
        price = charge.rest / unread if unread else 0
        fetched_old, fetched_new = min(self.fetched_held, charge.read), min(self.fetched_since, new)
        self.parts["rereading"] += (charge.read - fetched_old) * PRICES.read
        self.parts["fetches"] += fetched_old * PRICES.read + fetched_new * price
        self.parts["new_text"] += (new - fetched_new) * price
        self.parts[missed_by] += (unread - new) * price
        self.hold(charge.tokens)

    def hold(self, tokens: int) -> None:
        self.held, self.edited_by = tokens, None
        self.fetched_held, self.fetched_since = self.fetched_held + self.fetched_since, 0

    def edit(self, cause: BillPart) -> None:
        self.edited_by, self.fetched_held = cause, 0

    def results(self) -> tuple[dict[BillPart, int], list[int]]:
        """The parts and the turns, rounded so that both have the same sum. What follows the last turn joins it."""
        parts = {part: round(cost) for part, cost in self.parts.items()}
        whole = sum(parts.values())
        totals = [*(min(whole, round(total)) for total in self.totals[:-1]), whole] if self.totals else []
        return parts, [total - earlier for total, earlier in zip(totals, [0, *totals], strict=False)]


class Biller:
    """Takes what happened in order. A replay's usage is that without ctxd, and a live session's that with it."""

    def __init__(self, story: Story, rules: Mapping[str, ModelRule]) -> None:
        self.fixed_tokens: int | None = None  # the system prompt and the tools, which stay cached through a cut
        self._story, self._rules = story, rules
        self._before, self._after = _Side(), _Side()
        self._sent, self._modelled = (self._before, self._after) if story.source else (self._after, self._before)
        self._at: float | None = None
        self.stated_lifetime_s: int | None = None
        self._write_price = 1.0
        self._has_cache = self._has_paused = self._is_cut_after_break = False

    @property
    def fetched_tokens(self) -> int:
        """The fetched tokens that the history still holds."""
        return self._after.fetched_held + self._after.fetched_since

    def has_missed(self, call: ModelCall) -> bool:
        """Whether the next call found most of the history gone from the cache, or does not say."""
        old, head = self._sent.old(call.tokens), self.fixed_tokens or 0
        return (call.cached_tokens or 0) <= (old + min(head, old)) / 2

    def add_call(self, call: ModelCall, modelled_tokens: int, *, only_fetches: bool = False) -> None:
        """A call with no cache counts is assumed to find its cache warm, unless that has had time to expire.

        `only_fetches` says that a live call brought nothing but what was fetched, so that it was ctxd's doing.
        """
        sent, modelled = self._sent, self._modelled
        idle_s = call.at - self._at if call.at is not None and self._at is not None else 0
        lasts_s = self._lifetime_s(call.model)
        if call.cached_tokens is None:
            call = self._assumed(call, has_expired=lasts_s is not None and idle_s > lasts_s)
        has_paused = idle_s > min(lasts_s or _BREAK_S, _BREAK_S)
        # A hook tells of a turn's last call only at the next prompt, so the pause then seems to come one call early.
        is_break = self._is_cut_after_break or ((has_paused or self._has_paused) and self.has_missed(call))
        self._has_paused, self._is_cut_after_break = has_paused and not is_break and not self._story.source, False
        if is_break and self._has_cache and self._story.turns + 1 not in self._story.breaks[-1:]:
            self._story.breaks.append(self._story.turns + 1)
        real = self._charge(call)
        if only_fetches:
            sent.parts["fetches"] += real.read * PRICES.read + real.rest
            sent.hold(call.tokens)
            return
        read = min(modelled_tokens, self._modelled_read(real, modelled_tokens, is_break))
        charges = {sent: real, modelled: _Charge(modelled_tokens, read, self._rest(call, real, modelled_tokens - read))}
        growth = {side: each.tokens - side.old(each.tokens) for side, each in charges.items() if not side.edited_by}
        for side, charge in charges.items():
            new = growth.get(side, max(growth.values(), default=0))
            side.enter(charge, new, self._cause_of_miss(side, is_break))

    def end_turn(self) -> None:
        for side in self._before, self._after:
            side.totals.append(sum(side.parts.values()))

    def see_cut(self, reason: str) -> None:
        self._after.edit("cuts")
        self._is_cut_after_break = reason == "break"

    def see_compaction(self) -> None:
        for side in self._before, self._after:
            side.edit("compactions")

    def add_summarising(self, call: ModelCall) -> None:
        """The call that wrote the agent's own summary."""
        cost = (call.cached_tokens or 0) * PRICES.read + _cost_of_unread(call)
        for side in self._before, self._after:
            side.parts["compactions"] += cost

    def imagine_compaction(self) -> None:
        """Without ctxd the window would be full, and the agent would read it all once more for a summary."""
        self._before.parts["compactions"] += self._before.held * self._price_of_old
        self._before.edit("compactions")

    def see_fetch(self, tokens: int) -> None:
        self._after.fetched_since += tokens

    def imagine_fetch(self, tokens: int) -> None:
        """Bills one more call, which brings this many tokens back."""
        after = self._after
        after.parts["fetches"] += after.held * self._price_of_old + tokens * self._write_price
        after.fetched_since += tokens
        after.hold(after.held + tokens)

    def add_notes(self, tokens: int) -> None:
        """The agent's own model is sent its last prompt again. A delegate is sent less, which no cache holds."""
        old = self._after.held if tokens >= self._after.held else 0
        self._after.parts["notes"] += old * self._price_of_old + tokens - old

    def imagine_notes(self) -> None:
        self.add_notes(self._after.held)

    def finish(self) -> None:
        story = self._story
        story.bill_parts_before, story.turn_bills_before = self._before.results()
        story.bill_parts_after, story.turn_bills_after = self._after.results()
        story.bill_before, story.bill_after = sum(story.turn_bills_before), sum(story.turn_bills_after)
        story.price_steps = _price_steps(story)

    @property
    def _price_of_old(self) -> float:
        return PRICES.read if self._has_cache else 1

    def _lifetime_s(self, model: str | None) -> float | None:
        return lifetime_s(model or self._story.model or "", self._rules, [self.stated_lifetime_s])

    def _assumed(self, call: ModelCall, has_expired: bool) -> ModelCall:
        self._story.bill_assumed_calls += 1
        is_cold = has_expired or self._sent.edited_by or self._is_cut_after_break
        read = 0 if is_cold else self._sent.old(call.tokens)
        written = call.tokens - read if charges_for_writes(call.model or self._story.model) else 0
        return replace(call, cached_tokens=read, written_tokens=written)

    def _charge(self, call: ModelCall) -> _Charge:
        """Prices a real call, and learns from it how the provider's cache works."""
        self._at, self.stated_lifetime_s = call.at, call.cache_s or self.stated_lifetime_s
        self._has_cache |= bool(call.cached_tokens or call.written_tokens)
        if call.written_tokens:
            self._write_price = _cost_of_writes(call) / call.written_tokens
        if not self._story.source:
            self.fixed_tokens = min(self.fixed_tokens or call.tokens, call.tokens)
        return _Charge(call.tokens, call.cached_tokens or 0, _cost_of_unread(call))

    def _modelled_read(self, real: _Charge, tokens: int, is_break: bool) -> int:
        sent, modelled, head = self._sent, self._modelled, min(real.read, self.fixed_tokens or 0)
        sent_old, old = sent.old(real.tokens), modelled.old(tokens)
        if modelled.edited_by:
            return real.read if modelled.edited_by == sent.edited_by else head
        if sent.edited_by:  # the cut's own miss says nothing of the cache
            return old if self._has_cache and not is_break else head
        if real.read >= sent_old:
            return old + real.read - sent_old
        head = min(head, old)
        return head + (real.read - head) * (old - head) // (sent_old - head)

    def _rest(self, call: ModelCall, real: _Charge, unread: int) -> float:
        """The cost of a modelled call's unread tokens. As many bypass the cache as really did; the rest are written."""
        if unread == real.tokens - real.read:
            return real.rest
        plain = min(unread, real.tokens - real.read - (call.written_tokens or 0))
        return plain + (unread - plain) * self._write_price

    def _cause_of_miss(self, side: _Side, is_break: bool) -> BillPart:
        if not self._has_cache:
            return "rereading"
        if is_break and side.edited_by != "compactions":
            return "breaks"
        return side.edited_by or "cache_misses"


def _cost_of_writes(call: ModelCall) -> float:
    lasting = (call.written_tokens or 0) - call.short_lived_tokens
    return lasting * PRICES.of_write(call.cache_s) + call.short_lived_tokens * PRICES.write


def _cost_of_unread(call: ModelCall) -> float:
    return call.tokens - (call.cached_tokens or 0) - (call.written_tokens or 0) + _cost_of_writes(call)


def _price_steps(story: Story) -> list[PriceStep]:
    if not (step := step_of(story.model)):
        return []
    before, after = (
        [bill for tokens, bill in zip(sizes, bills, strict=True) if tokens > step.tokens]
        for sizes, bills in (
            (story.tokens_before, story.turn_bills_before),
            (story.tokens_after, story.turn_bills_after),
        )
    )
    return [
        PriceStep(
            model=story.model or "",
            tokens=step.tokens,
            factor=step.factor,
            turns_before=len(before),
            turns_after=len(after),
            extra_before=round(sum(before) * (step.factor - 1)),
            extra_after=round(sum(after) * (step.factor - 1)),
        )
    ]
