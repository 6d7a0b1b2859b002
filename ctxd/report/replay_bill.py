"""Tells a Biller of a transcript's calls, and of the fetches that its agent would have had to make."""

from msgspec.structs import replace

from ctxd.agents.recording import RecordedCall, Transcript
from ctxd.events import Prompt, Usage
from ctxd.refs import PAGE_BYTES
from ctxd.report.bill import Biller
from ctxd.report.sizes import BYTES_PER_TOKEN
from ctxd.report.story import Miss, Story
from ctxd.session import ledger


class ReplayBill:
    def __init__(self, biller: Biller, story: Story, transcript: Transcript) -> None:
        self._biller, self._story = biller, story
        self._has_usage = any(call.usages for call in transcript.calls)
        self._at: float | None = None  # of the last answer
        self._fetched: set[int] = set()  # the outputs that are back in the history

    def see_compaction(self, call: RecordedCall) -> None:
        if call.summarising:
            self._biller.add_summarising(_call(call.summarising, None))

    def break_before(self, call: RecordedCall) -> float | None:
        """The idle seconds before a user's message, unless the usage shows that the cache stayed warm.

        A break in the middle of a turn is passed over, since a cut there would drop most models' signed thinking.
        """
        is_users_turn = any(isinstance(event, Prompt) and not event.author for event in call.given)
        if not is_users_turn or call.at is None or self._at is None:
            return None
        is_warm = call.usages and not self._biller.has_missed(_call(call.usages[0], None))
        return None if is_warm else max(0, call.at - self._at)

    def add_calls(self, call: RecordedCall, tokens_before: int, tokens_after: int) -> None:
        """Where a transcript has usage, a call without any cost nothing, as when the user interrupted it."""
        at = self._at = call.at or self._at
        if self._has_usage:
            billed = [_call(usage, at) for usage in call.usages]
            self._story.bill_uncached_calls += sum(usage.cached_tokens is None for usage in call.usages)
        else:
            billed = [ledger.ModelCall(tokens=tokens_before, at=at)] if call.answer else []
        for each in billed:
            # The two agree unless the sizes are estimates, and then the smaller saving is taken.
            tokens = max(each.tokens - tokens_before + tokens_after, each.tokens * tokens_after // tokens_before)
            self._biller.add_call(each, tokens + self._biller.fetched_tokens)

    def add_fetches(self, misses: list[Miss]) -> None:
        """One call reads back all the outputs that hid something, up to a page of each."""
        if not self._biller.fetched_tokens:
            self._fetched.clear()
        if wanted := {miss.output for miss in misses} - self._fetched:
            self._fetched |= wanted
            size = sum(min(PAGE_BYTES, self._story.outputs[place].bytes_before) for place in wanted)
            self._biller.imagine_fetch(round(size / BYTES_PER_TOKEN))


def _call(usage: Usage, at: float | None) -> ledger.ModelCall:
    return replace(ledger.model_call(usage, usage.model, 0), cached_tokens=usage.cached_tokens or 0, at=at)
