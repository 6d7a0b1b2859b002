"""The sentences that the text and the page share."""

from collections import Counter

from ctxd.agents import TITLES
from ctxd.cli.terminal import counted, size
from ctxd.report.story import Cost, Counts, Cut, Story, Total

LOWER_BOUND = "This is a lower bound: what the agent read without quoting leaves no trace."
CUT_REASONS = {
    "threshold": "the window was nearly full",
    "overflow": "it had overflowed",
    "break": "the prompt cache had expired",
    "request": "it was asked for",
}


def name(story: Story) -> str:
    return f"{story.session} / {story.agent}" if story.agent else story.session


def facts(story: Story) -> list[str]:
    known = [
        TITLES.get(story.source or ""),
        story.model,
        counted(story.turns, "turn"),
        counted(story.calls, "tool call"),
    ]
    return list(filter(None, known))


def share(part: float, whole: float) -> str:
    percent = 100 * part / whole if whole else 0
    return "<1%" if 0 < percent < 0.5 else f"{percent:.0f}%"


def arrival(counts: Counts) -> str:
    if not counts.changed:
        return f"No output was changed, of {counts.calls:,} with {size(counts.bytes_before)} in all."
    saved = share(counts.bytes_before - counts.bytes_after, counts.bytes_before)
    return (
        f"{counts.changed:,} of {counted(counts.calls, 'output')} changed. Tool output went from "
        f"{size(counts.bytes_before)} to {size(counts.bytes_after)}, {saved} less."
    )


def copied(total: Total) -> str:
    turns = counted(total.copied_turns, "turn")
    return f"The total leaves out {turns} that forks copied from other sessions." if total.copied_turns else ""


def left_whole(story: Story) -> list[tuple[str, int]]:
    return Counter(output.reason for output in story.outputs if output.form == "whole").most_common()


def window(story: Story) -> str:
    peaks = f"At its fullest it holds {story.peak_before:,} tokens without ctxd, and {story.peak_after:,} with it."
    if story.tokens_estimated:
        peaks += " Both are estimated from bytes."
    if story.tokens_left_out:
        peaks += f" Both leave out {story.tokens_left_out:,} of system prompt and tools, which alone would fill it."
    if not story.window:
        return f"{peaks} Its size is not known{', so nothing is cut; give --window' if story.source else ''}."
    if story.first_overflow:
        return f"{peaks} Without ctxd it overflows {story.window:,} at turn {story.first_overflow}."
    return f"{peaks} It has room for {story.window:,}."


def cut(each: Cut) -> str:
    sizes = f"from {each.before:,} to {each.after:,} tokens{' with notes' if each.has_notes else ''}"
    return f"{sizes}, as {CUT_REASONS.get(each.reason, each.reason)}"


def notes(counts: Counts) -> str:
    calls = f"{counted(counts.notes_asked, 'call')} asked a model for notes, and {counts.notes_written:,} got them."
    if not counts.notes_tokens:
        return calls
    read, wrote = counts.notes_input_tokens, counts.notes_output_tokens
    tokens = f"{read:,} tokens of input, cached or not, and {wrote:,} of output"
    return f"{calls} That took {tokens}. The bill counts their input."


def fetched(counts: Counts) -> str:
    if not counts.fetches:
        return "Nothing was fetched back."
    fetches = counted(counts.fetches, "fetch", "fetches")
    return f"{fetches} read {size(counts.fetched_bytes)} back, which leaves {size(counts.net_bytes)} saved on arrival."


def missed(counts: Counts) -> str:
    if not counts.missed_turns_at_least:
        return "Nothing that the agent went on to quote would have been hidden."
    turns = f"{counts.missed_turns_at_least:,} of {counted(counts.turns, 'turn')}"
    return f"In at least {turns} the agent used something that it would have had to fetch back."


def cost(each: Cost) -> str:
    parts = [
        each.fetches and counted(each.fetches, "fetch", "fetches"),
        each.reruns and counted(each.reruns, "rerun"),
        each.misses and f"{each.misses:,} hid something that was used",
    ]
    return ", ".join([counted(each.excerpts, "excerpt"), *(part for part in parts if isinstance(part, str))])
