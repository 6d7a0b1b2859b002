"""Runs a saved transcript through the real engine, on a scratch store, with no delegate and no remote."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate

from msgspec.structs import replace

from ctxd.agents.recording import RecordedCall, Transcript
from ctxd.apis import MESSAGES
from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.gauge import Gauge, window_of
from ctxd.budget.goal import LEAST_TOKENS_AFTER_BREAK
from ctxd.budget.limit import limit_of
from ctxd.config import Config, DelegateSettings, ModelRule, StoreSettings
from ctxd.engine.engine import Engine
from ctxd.events import Compacted, Event, ModelSeen, Outcome, Prompt, Said, ToolCall, ToolResult, Usage
from ctxd.formats.fields import Json
from ctxd.framing import jsontext
from ctxd.history import History
from ctxd.report import cut_contents, sizes
from ctxd.report.cut_contents import CutContents
from ctxd.report.hindsight import Hindsight, strings_in
from ctxd.report.replay_bill import ReplayBill
from ctxd.report.report_builder import ReportBuilder
from ctxd.report.sizes import Size
from ctxd.report.story import Counts, Story, Texts, Trial
from ctxd.session import ledger
from ctxd.session.masking import mask_keys
from ctxd.store.scratch import ScratchStore

SMALLER_SIZES = (200_000, 100_000, 60_000)  # the same for all sessions, so that their trials add up
_SESSION = "replay"


async def replay(
    transcript: Transcript, config: Config, window: int | None, progress: Callable[[float], None], copied: int
) -> tuple[Story, dict[int, Texts], list[CutContents]]:
    """The story, its changed outputs' texts by their place, and its cuts.

    `window` beats the model's own. The first `copied` calls were made in another conversation.
    """
    window = window or _own_window(transcript, config)
    sizes_to_try = [size for size in SMALLER_SIZES if size < (config.history.max_tokens or size + 1)]
    runs = 1 + len(sizes_to_try)
    run = await _replayed(transcript, config, window, copied, lambda share: progress(share / runs))
    story = run.builder.story
    for done, size in enumerate(sizes_to_try if config.history.enabled else (), 2):
        tried = story
        if story.peak_after >= config.history.at * size and size < (window or size + 1):
            smaller = replace(config, history=replace(config.history, max_tokens=size))
            tried = (await _replayed(transcript, smaller, window, copied, lambda _: None, is_trial=True)).builder.story
        if tried.tokens_left_out > story.tokens_left_out:  # the system prompt and the tools alone would fill that size
            tried = story
        story.smaller.append(_trial(size, tried))
        if story.copied and tried.copied:
            story.copied.smaller.append(_trial(size, tried.copied))
        progress(done / runs)
    return story, run.texts, run.cuts


async def _replayed(
    transcript: Transcript,
    config: Config,
    window: int | None,
    copied: int,
    progress: Callable[[float], None],
    *,
    is_trial: bool = False,
) -> "_Run":
    with tempfile.TemporaryDirectory(prefix="ctxd-replay-") as scratch:
        config = replace(config, store=StoreSettings(dir=scratch), delegate=DelegateSettings())
        run = _Run(transcript, config, window, is_trial=is_trial)
        with closing(run.engine):
            await run.play(copied, progress)
    run.builder.finish()
    return run


def _trial(size: int, counts: Counts) -> Trial:
    missed = counts.missed_turns_at_least
    return Trial(max_tokens=size, bill_after=counts.bill_after, cuts=counts.cuts, missed_turns_at_least=missed)


def _own_window(transcript: Transcript, config: Config) -> int | None:
    gauge = Gauge(model=transcript.model, stated_window=transcript.window)
    window = window_of(gauge, gauge, config)
    largest = max(call.tokens for call in transcript.calls)
    if window is None or (window.source != "config" and largest > window.tokens):  # it had a larger one
        return None
    return window.tokens


class _Run:
    def __init__(self, transcript: Transcript, config: Config, window: int | None, *, is_trial: bool) -> None:
        """Of a trial only the counts are wanted."""
        story = Story(
            session=ledger.label(transcript.session) or "",
            agent=ledger.label(transcript.agent),
            source=transcript.source,
            request=ledger.label(mask_keys(transcript.request or "")),
            model=ledger.label(transcript.model),
            window=window,
        )
        self.builder = ReportBuilder(story, config.models)
        self._bill = ReplayBill(self.builder.biller, story, transcript)
        self.texts: dict[int, Texts] = {}
        rules = {glob: replace(rule, window=window) for glob, rule in ({"*": ModelRule()} | config.models).items()}
        config = replace(config, models=rules)
        self.cuts: list[CutContents] = []
        self._store = ScratchStore(config.store)
        self.engine = Engine(config, partial(_enter, self.builder, config.history.notes), store=self._store)
        self._transcript, self._is_trial = transcript, is_trial
        usable = limit_of(window, None, TokenEstimator(), config.history)
        self._cut_at = config.history.at * usable.tokens if usable and config.history.enabled else None
        self._sent: list[bytes] = []
        self._hindsight = Hindsight()

    async def play(self, copied: int, progress: Callable[[float], None]) -> None:
        stretches, done = list(_stretches(self._transcript.calls)), 0
        recorded = [_recorded(stretch) for stretch in stretches]
        credible = sizes.are_credible([pair for pairs in recorded for pair in pairs])
        self.builder.story.tokens_estimated = not credible
        await self._submit(ModelSeen(model=self._transcript.model))
        for stretch, pairs in zip(stretches, recorded, strict=True):
            if stretch[0].after_compaction:
                await self._submit(Compacted())
                self._bill.see_compaction(stretch[0])
            self._sent, self._hindsight = [], Hindsight()
            measured = sizes.sizes_of(pairs if credible else [(size, 0) for size, _ in pairs])
            self.builder.biller.fixed_tokens = measured[0].fixed_tokens
            left_out = 0
            if self._cut_at and measured[0].fixed_tokens >= self._cut_at:  # no cut could help, or show anything
                self.builder.story.tokens_left_out = left_out = measured[0].fixed_tokens
                measured = [size.without_fixed() for size in measured]
            for call, size in zip(stretch, measured, strict=True):
                await self._give(call)
                if call.answer:
                    await self._cut_if_due(call, size)
                self._bill.add_calls(call, size.tokens + left_out, self._tokens(size) + left_out)
                if call.answer:
                    await self._answer(call, size)
                done += 1
                if done == copied:
                    self.builder.mark_as_copied()
                progress(done / len(self._transcript.calls))

    async def _give(self, call: RecordedCall) -> None:
        shown: list[Prompt | ToolResult] = []
        for event in call.given:
            place = len(self.builder.story.outputs)
            replacement = (await self._submit(event)).replacement
            shown.append(replace(event, text=replacement) if replacement else event)
            if isinstance(event, Prompt):
                self._hindsight.see_words(event.text)
            elif outputs := self.builder.story.outputs[place:]:
                self._hindsight.see_result(place, event.text, replacement if outputs[0].form == "excerpt" else None)
                if replacement:
                    self.texts[place] = Texts(replacement, event.text)
        self._sent += _message("user", shown)

    async def _cut_if_due(self, call: RecordedCall, size: Size) -> None:
        """The engine sees a history only when it may cut it, since fitting every one would take time for nothing."""
        tokens, idle_s = self._tokens(size), self._bill.break_before(call)
        is_full = self._cut_at is not None and tokens >= self._cut_at
        if not (is_full or (idle_s and tokens > LEAST_TOKENS_AFTER_BREAK)):
            return
        await self._submit(Usage(input_tokens=tokens, may_repeat=False))
        history = History(
            shape=MESSAGES,
            messages=[*self._sent],
            other_bytes=round(size.fixed_tokens * sizes.BYTES_PER_TOKEN),
            want="cut" if is_full else "break",
            idle_s=idle_s or 0,
            cache_s=self.builder.biller.stated_lifetime_s,
            results_seen=True,
        )
        if (fitted := (await self._submit(history)).messages) is not None:
            self._sent = [self._sent[each] if isinstance(each, int) else each for each in fitted]
            self._hindsight.see_cut("\n".join(strings_in(json.loads(message))) for message in self._sent)
        # Read now, since a store keeps only the latest accounts.
        if not self._is_trial and self.builder.cut_keys[len(self.cuts) :]:
            cut, key = self.builder.story.cut_list[-1], self.builder.cut_keys[-1]
            self.cuts.append(cut_contents.read(self._store, _SESSION, cut, key, is_live=False))

    async def _answer(self, call: RecordedCall, size: Size) -> None:
        misses = self._hindsight.see_answer(call.answer, self.builder.story.turns + 1)
        self._bill.add_fetches(misses)
        self.builder.add_turn(size.tokens, self._tokens(size))
        self.builder.add_misses(misses)
        for event in call.answer:
            await self._submit(event)
        self._sent += _message("assistant", call.answer)

    def _tokens(self, size: Size) -> int:
        return size.tokens_for(sum(map(len, self._sent)))

    async def _submit(self, event: Event) -> Outcome:
        return await self.engine.submit(replace(event, cwd=self._transcript.cwd), _SESSION)


def _enter(builder: ReportBuilder, takes_notes: bool, entry: ledger.Entry) -> None:
    if takes_notes and isinstance(entry, ledger.Cut) and entry.reason != "break":
        builder.biller.imagine_notes()
    if not isinstance(entry, ledger.ModelCall):  # the transcript knows its size without ctxd too
        builder.add(entry)


def _stretches(calls: list[RecordedCall]) -> Iterator[list[RecordedCall]]:
    """The runs of calls between the agent's own compactions."""
    starts = [at for at, call in enumerate(calls) if at == 0 or call.after_compaction]
    for start, stop in zip(starts, [*starts[1:], len(calls)], strict=True):
        yield calls[start:stop]


def _recorded(stretch: list[RecordedCall]) -> list[tuple[int, int]]:
    """The bytes and tokens that each model call was sent."""
    given = [sum(map(len, _message("user", call.given))) for call in stretch]
    answers = [0, *(sum(map(len, _message("assistant", call.answer))) for call in stretch)]
    totals = accumulate(new + answer for new, answer in zip(given, answers, strict=False))
    return [(size, call.tokens) for size, call in zip(totals, stretch, strict=True)]


def _message(role: str, events: list[Prompt | ToolResult] | list[Said | ToolCall]) -> list[bytes]:
    """In Anthropic's shape; none for no events."""
    return [jsontext.encode({"role": role, "content": [_block(event) for event in events]})] if events else []


def _block(event: Prompt | ToolResult | Said | ToolCall) -> Json:
    if isinstance(event, ToolCall):
        return {"type": "tool_use", "id": event.id, "name": event.tool, "input": event.input or {}}
    if isinstance(event, ToolResult):
        return {"type": "tool_result", "tool_use_id": event.id, "content": event.text, "is_error": event.has_failed}
    return {"type": "text", "text": event.text}
