"""Turns a ledger into a story, and adds stories up."""

import glob
import json
from collections.abc import Iterable, Mapping
from copy import deepcopy

from msgspec.structs import replace

from ctxd.budget.gauge import BYTES_PER_TOKEN
from ctxd.config import ModelRule
from ctxd.report.bill import Biller
from ctxd.report.kinds import kind_of
from ctxd.report.story import Cost, Counts, Cut, Fetch, Miss, OutputRow, Story, Total
from ctxd.session import ledger
from ctxd.tiers import naming

LARGEST = 5
MAX_COSTS = 200
_RERUN_WITHIN_CALLS = 3
_SUMMARY_TOKENS = 5000  # what an agent is taken to keep of a history that it compacts
MAX_PRICE_STEPS = 20
_SUMMED = [name for name in Counts.__struct_fields__ if isinstance(getattr(Counts(), name), int)]
# For each list of rows, the field that tells them apart, and then those that add up.
_SUMMED_ROWS = {
    "costs": ("rule", "excerpts", "fetches", "reruns", "misses"),
    "smaller": ("max_tokens", "bill_after", "cuts", "missed_turns_at_least"),
    "price_steps": ("model", "turns_before", "turns_after", "extra_before", "extra_after"),
}


class ReportBuilder:
    """Takes one agent's entries in order."""

    def __init__(self, story: Story, rules: Mapping[str, ModelRule]) -> None:
        self.story = story
        self.biller = Biller(story, rules)
        self.shown: dict[int, str] = {}  # what the model saw of each changed output, by its place
        self.cut_keys: list[str | None] = []  # of each cut in the store
        self._costs: dict[str, Cost] = {}
        self._latest_with_ref: dict[str | None, OutputRow] = {}
        self._tokens_removed = 0.0  # that the window would also hold without ctxd
        self._tokens_unbilled = 0  # of the size without ctxd: compacted away by now, or never there
        self._arrived: list[ledger.Output] = []  # since the last call
        self._sizes: list[tuple[int, int]] = []  # the bytes so far at each output, before and after

    def add(self, entry: ledger.Entry) -> None:
        story, next_turn = self.story, self.story.turns + 1
        match entry:
            case ledger.Output():
                self._add_output(entry)
            case ledger.Words():
                story.fills["words"] += entry.size
            case ledger.ModelCall():
                self._add_call(entry)
            case ledger.Fetch():
                self._add_fetch(entry)
            case ledger.Cut(reason=reason, before=before, after=after, anchor=anchor, has_notes=has_notes):
                cut = Cut(turn=next_turn, reason=reason, before=before, after=after, anchor=anchor, has_notes=has_notes)
                story.cut_list.append(cut)
                self.cut_keys.append(entry.key)
                self._tokens_removed += before - after
                self.biller.see_cut(reason)
            case ledger.NotesAsked():
                story.notes_asked += 1
            case ledger.NotesAnswered():
                story.notes_written += entry.size > 0
                story.notes_input_tokens += entry.input_tokens
                story.notes_output_tokens += entry.output_tokens
                self.biller.add_notes(entry.input_tokens)
            # An agent may carry out ctxd's cut as a compaction of its own.
            case ledger.Compaction() if not (story.cut_list and story.cut_list[-1].turn == next_turn):
                story.compactions.append(next_turn)
                self._tokens_removed = self._tokens_unbilled = 0
                self.biller.see_compaction()

    def add_turn(self, tokens_before: int, tokens_after: int) -> None:
        self.story.turns += 1
        self.story.tokens_before.append(tokens_before)
        self.story.tokens_after.append(tokens_after)
        self.biller.end_turn()

    def add_misses(self, misses: list[Miss]) -> None:
        self.story.missed_turns_at_least += bool(misses)
        counted = {miss.output for miss in self.story.misses if miss.hidden_by == "excerpt"}
        for place in {miss.output for miss in misses if miss.hidden_by == "excerpt"} - counted:
            self._cost_of(self.story.outputs[place]).misses += 1
        self.story.misses += misses

    def mark_as_copied(self) -> None:
        """All so far happened in another conversation, of which this one is a fork."""
        so_far = deepcopy(self).finish()
        self.story.copied = Counts(**{name: getattr(so_far, name) for name in Counts.__struct_fields__})

    def finish(self) -> Story:
        story = self.story
        story.calls, story.changed = len(story.outputs), len(self.shown)
        story.fetches, story.cuts = len(story.fetch_list), len(story.cut_list)
        story.net_bytes = story.bytes_before - story.bytes_after - story.fetched_bytes
        story.costs = _ranked(self._costs.values())
        if not story.turns:  # nothing reported the model's calls, so each output stands for one
            story.tokens_estimated = True
            for output, (before, after) in zip(story.outputs, self._sizes, strict=True):
                self.add_turn(int(before / BYTES_PER_TOKEN), int(after / BYTES_PER_TOKEN))
                output.turn = story.turns
        story.peak_before, story.peak_after = max(story.tokens_before, default=0), max(story.tokens_after, default=0)
        self.biller.finish()
        return story

    def _add_call(self, call: ledger.ModelCall) -> None:
        removed, window = round(self._tokens_removed), self.story.window
        for cut in self.story.cut_list[-1:]:
            if cut.turn == self.story.turns + 1:  # the size that it left was an estimate, and is now known
                self._tokens_unbilled += min(call.tokens, cut.before) - cut.after
        if window and call.tokens <= window < call.tokens + removed - self._tokens_unbilled:
            self.biller.imagine_compaction()
            left = min((self.biller.fixed_tokens or 0) + _SUMMARY_TOKENS, window // 2)
            self._tokens_unbilled = call.tokens + removed - left
        only_fetches = bool(self._arrived) and all(output.fetched for output in self._arrived)
        self.biller.add_call(call, max(0, call.tokens + removed - self._tokens_unbilled), only_fetches=only_fetches)
        self.add_turn(max(0, call.tokens + removed), call.tokens)
        self._arrived = []

    def _add_output(self, entry: ledger.Output) -> None:
        story = self.story
        output = OutputRow(
            turn=story.turns,
            tool=entry.tool,
            command=entry.command,
            path=entry.path,
            kind=kind_of(entry),
            failed=entry.failed,
            bytes_before=entry.size,
            bytes_after=entry.sent,
            tier=entry.tier,
            form="excerpt" if entry.is_excerpt else "folded" if entry.shown else "whole",
            reason=entry.reason,
            ref=entry.ref,
        )
        if entry.shown:
            self.shown[len(story.outputs)] = entry.shown
            self._latest_with_ref[entry.ref] = output
        if entry.is_excerpt:
            self._cost_of(output).excerpts += 1
        if story.source is None and (earlier := self._rerun_of(output)):  # a recorded agent saw no excerpt
            earlier.rerun = True
            self._cost_of(earlier).reruns += 1
        story.outputs.append(output)
        self._arrived.append(entry)
        story.bytes_before += entry.size
        story.bytes_after += entry.sent
        story.fills[output.kind] += entry.size + entry.argument_bytes
        self._tokens_removed += (entry.size - entry.sent) / BYTES_PER_TOKEN
        filled = sum(story.fills.values())
        self._sizes.append((filled, filled - story.bytes_before + story.bytes_after))

    def _rerun_of(self, output: OutputRow) -> OutputRow | None:
        """The excerpt whose command this call runs again, perhaps through another filter, with no write between."""
        for earlier in reversed(self.story.outputs[-_RERUN_WITHIN_CALLS:]):
            if earlier.kind == "writes":
                break
            if earlier.form == "excerpt" and not earlier.rerun and _is_same_call(earlier, output):
                return earlier
        return None

    def _add_fetch(self, entry: ledger.Fetch) -> None:
        fetch = Fetch(turn=self.story.turns, route=entry.route, ref=entry.ref, part=entry.part, bytes=entry.size)
        self.story.fetch_list.append(fetch)
        self.story.fetched_bytes += entry.size
        self._tokens_removed -= entry.size / BYTES_PER_TOKEN
        if self.story.source is None:  # in a replay, it is part of what was recorded
            self.biller.see_fetch(round(entry.size / BYTES_PER_TOKEN))
        if entry.route != "ctxd search" and (output := self._latest_with_ref.get(entry.ref)):
            output.fetches += 1
            if output.form == "excerpt":
                self._cost_of(output).fetches += 1

    def _cost_of(self, output: OutputRow) -> Cost:
        name = naming.name_of(output.tool, output.command)
        is_command = bool(naming.main_command(output.command or ""))
        table, pattern = ("commands", f"{glob.escape(name)}*") if is_command else ("tools", glob.escape(name) or "*")
        rule = f"[{table}.{json.dumps(pattern, ensure_ascii=False)}]\nlossless = true"
        return self._costs.setdefault(rule, Cost(name=name, rule=rule))


def tell(story: Story, entries: list[ledger.Entry], rules: Mapping[str, ModelRule]) -> ReportBuilder:
    """The story of one agent, from its whole session's ledger."""
    recounted = {entry.id for entry in entries if isinstance(entry, ledger.Recounted)}
    builder = ReportBuilder(story, rules)
    for entry in _each_call_once([entry for entry in entries if entry.agent == story.agent]):
        if not (isinstance(entry, ledger.Fetch) and entry.id in recounted):
            builder.add(entry)
    builder.finish()
    return builder


def _each_call_once(entries: list[ledger.Entry]) -> list[ledger.Entry]:
    """A call is entered again if its cache counts come late, or if a hook repeats it to a restarted daemon."""
    kept: list[ledger.Entry] = []
    place, tokens = 0, None  # of the latest call
    for entry in entries:
        if not isinstance(entry, ledger.ModelCall):
            kept.append(entry)
        elif entry.tokens == tokens and not entry.is_resent:
            kept[place] = entry
        else:
            place, tokens = len(kept), entry.tokens
            kept.append(entry)
    return kept


def add_up(total: Total, story: Story) -> None:
    copied_turns = story.copied.turns if story.copied else 0
    total.sessions += 1
    total.copied_turns += copied_turns
    own_outputs = (output for output in story.outputs if not copied_turns or output.turn >= copied_turns)
    total.largest = largest([*total.largest, *own_outputs])
    _add_counts(total, story, sign=1)
    if story.copied:
        _add_counts(total, story.copied, sign=-1)
    total.costs, total.price_steps = _ranked(total.costs), total.price_steps[:MAX_PRICE_STEPS]


def _add_counts(total: Total, counts: Counts, sign: int) -> None:
    for name in _SUMMED:
        setattr(total, name, getattr(total, name) + sign * getattr(counts, name))
    for name in ("fills", "bill_parts_before", "bill_parts_after"):
        for key, number in getattr(counts, name).items():
            getattr(total, name)[key] += sign * number
    for name, (key, *summed) in _SUMMED_ROWS.items():
        rows = {getattr(row, key): row for row in getattr(total, name)}
        for row in getattr(counts, name):
            if known := rows.get(getattr(row, key)):
                row = replace(known, **{each: getattr(known, each) + sign * getattr(row, each) for each in summed})
            rows[getattr(row, key)] = row
        setattr(total, name, list(rows.values()))


def largest(outputs: list[OutputRow]) -> list[OutputRow]:
    return sorted(outputs, key=lambda output: output.bytes_before, reverse=True)[:LARGEST]


def _ranked(costs: Iterable[Cost]) -> list[Cost]:
    return sorted((cost for cost in costs if cost.turns > 0), key=lambda cost: cost.turns, reverse=True)[:MAX_COSTS]


def _is_same_call(earlier: OutputRow, later: OutputRow) -> bool:
    if earlier.command and later.command:
        return naming.main_command(earlier.command) == naming.main_command(later.command)
    return earlier.ref == later.ref
