"""Stories as plain text. Whatever came from a session is clipped, and its control characters are spelled out."""

import textwrap
from collections.abc import Iterator

from ctxd.cli.stories import bill_wording, cut_wording, wording
from ctxd.cli.terminal import counted, printable, size
from ctxd.report.report_builder import largest
from ctxd.report.story import Counts, OutputRow, Story, Total, Trial

WIDTH = 100
_BAR_CELLS, _CHART_CELLS = 30, 72
_LEVELS = "▁▂▃▄▅▆▇█"
_MAX_LISTED = 12
_MAX_RULES = 5

HEADINGS = (
    f"{'SESSION':30} {'CALLS':>6} {'CHANGED':>7} {'BEFORE':>9} {'AFTER':>9} {'PEAK':>8} {'WITH':>8} {'CUTS':>4}"
    f" {'BILL':>5} {'COST':>4}  MOSTLY"
)


def row(story: Story) -> str:
    name = f"{story.session[:12]} / {story.agent}" if story.agent else story.session
    kind, whole = max(story.fills, key=story.fills.__getitem__), sum(story.fills.values())
    mostly = f"  {kind} {wording.share(story.fills[kind], whole)}" if whole else ""
    cost = story.fetches + story.missed_turns_at_least + sum(output.rerun for output in story.outputs)
    extra = story.bill_after - story.bill_before
    bill = f"{extra / story.bill_before:+.0%}" if extra and story.bill_before else ""
    return (
        f"{fitted(name, 30):30} {story.calls:6,} {story.changed:7,} {size(story.bytes_before):>9}"
        f" {size(story.bytes_after):>9} {story.peak_before:8,} {story.peak_after:8,}"
        f" {story.cuts:4} {bill:>5} {cost:4}{mostly}"
    )


def legend(replayed: bool) -> str:
    cost = "turns that used something hidden" if replayed else "fetches and reruns"
    return (
        f"PEAK and WITH are the most tokens without and with ctxd. COST counts {cost}.\n"
        "BILL is the modelled change that ctxd makes to the cost of the input."
    )


def details(story: Story, *, replayed: bool, alone: bool = False) -> Iterator[str]:
    yield printable(f"Session {wording.name(story)}")
    yield printable("  " + ", ".join(wording.facts(story)))
    if story.request:
        yield f'  "{fitted(story.request, WIDTH - 4)}"'
    yield from _fills(story, largest(story.outputs))
    yield from section("On arrival", wording.arrival(story))
    yield from _outputs(story, every_output=not replayed)
    if story.turns:
        yield from _window(story)
    yield from _bill(story, replayed=replayed)
    yield from _notes(story)
    yield from _harm(story, replayed=replayed)
    for fetch in story.fetch_list:
        what = fitted(f"{fetch.ref or ''} {fetch.part or ''}", 60)
        yield f"  turn {fetch.turn:<4} {size(fetch.bytes):>9}  {fetch.route:11}  {what}"
    yield from _misses(story)
    yield from _smaller(story)
    yield from _next_steps(story.source) if replayed and alone else ()
    yield from _costs(story)


def in_all(total: Total, *, replayed: bool) -> Iterator[str]:
    yield f"In all: {counted(total.sessions, 'session')}, {counted(total.turns, 'turn')}, {counted(total.cuts, 'cut')}"
    yield from wrapped(wording.copied(total))
    yield from _fills(total, total.largest)
    yield from section("On arrival", wording.arrival(total))
    yield from _bill(total, replayed=replayed)
    yield from _notes(total)
    yield from _harm(total, replayed=replayed)
    yield from _smaller(total)
    yield from _next_steps(None) if replayed else ()
    yield from _costs(total)


def section(title: str, sentences: str = "") -> list[str]:
    return ["", title, *wrapped(sentences)]


def wrapped(sentences: str) -> list[str]:
    return textwrap.wrap(sentences, WIDTH, initial_indent="  ", subsequent_indent="  ")


def _fills(counts: Counts, outputs: list[OutputRow]) -> Iterator[str]:
    if not (whole := sum(counts.fills.values())):
        return
    yield from section("What fills the window")
    for kind, part in sorted(counts.fills.items(), key=lambda item: -item[1]):
        if part:
            bar = "█" * round(_BAR_CELLS * part / max(counts.fills.values())) or "▏"
            yield f"  {kind:9}{wording.share(part, whole):>4} {size(part):>9}  {bar}"
    yield from section("Largest outputs") if outputs else ()
    for output in outputs:
        yield f"  {size(output.bytes_before):>9}  {output.form:7}  {fitted(output.label, WIDTH - 22)}"


def _outputs(story: Story, every_output: bool) -> Iterator[str]:
    listed = [output for output in story.outputs if every_output or output.form != "whole"]
    if listed:
        yield f"  {'TURN':>4} TIER {'BEFORE':>9} {'AFTER':>9}  {'CALL':36}  WHY"
    for output in listed:
        after = size(output.bytes_after) if output.form != "whole" else "same"
        sizes = f"{size(output.bytes_before):>9} {after:>9}"
        yield f"  {output.turn:4} {output.tier:4} {sizes}  {fitted(output.label, 36):36}  {printable(output.reason)}"
    if not every_output and (reasons := wording.left_whole(story)):
        whole = "; ".join(f"{printable(reason)} ({count:,})" for reason, count in reasons)
        yield from wrapped(f"Left whole: {whole}.")


def _window(story: Story) -> Iterator[str]:
    yield from section("The window", wording.window(story))
    top, cells = max(1, story.peak_before, story.peak_after), min(_CHART_CELLS, story.turns)
    spans = [slice(story.turns * cell // cells, story.turns * (cell + 1) // cells) for cell in range(cells)]
    for label, tokens in (("without", story.tokens_before), ("with", story.tokens_after)) if cells > 1 else ():
        yield f"  {label:8}" + "".join(_LEVELS[(len(_LEVELS) - 1) * max(tokens[span]) // top] for span in spans)
    for number, cut in enumerate(story.cut_list, 1):
        yield f"  Cut {number}, before turn {cut.turn}, {printable(wording.cut(cut))}."
    if story.cuts:
        yield printable(f"  {cut_wording.how_to_print(story, 1)} to see what the first cut did.")
    if story.compactions:
        yield f"  The agent compacted by itself before turn {', '.join(map(str, story.compactions))}."


def _bill(counts: Counts, *, replayed: bool) -> Iterator[str]:
    if not counts.bill_before:
        return
    yield from section("The bill", bill_wording.verdict(counts, replayed=replayed))
    without, with_ctxd = bill_wording.sides(replayed=replayed)
    yield f"  {'':26}{without:>24}{with_ctxd:>24}"
    for label, before, after in [*bill_wording.rows(counts), ("in all", counts.bill_before, counts.bill_after)]:
        shares = wording.share(before, counts.bill_before), wording.share(after, counts.bill_after)
        yield f"  {label:26}{before:19,}{shares[0]:>5}{after:19,}{shares[1]:>5}"
    yield from wrapped(bill_wording.basis(counts, replayed=replayed))
    for step in counts.price_steps:
        yield from wrapped(printable(bill_wording.price_step(step)))


def _smaller(counts: Counts) -> Iterator[str]:
    if not counts.smaller:
        return
    yield from section("With a smaller history, modelled")
    if trials := bill_wording.trials_that_matter(counts):
        yield f"  {'max_tokens':>10} {'BILL':>14} {'':10} {'CUTS':>6}  TURNS THAT USED SOMETHING HIDDEN, AT LEAST"
    rows: list[tuple[str, Counts | Trial]] = [(str(trial.max_tokens), trial) for trial in trials]
    for label, each in [("as it is", counts), *rows] if trials else ():
        change = bill_wording.change(counts.bill_before, each.bill_after)
        missed = f"{each.missed_turns_at_least:,} of {counts.turns:,}"
        yield f"  {label:>10} {each.bill_after:14,} {change:>10} {each.cuts:6,}  {missed}"
    yield from wrapped(bill_wording.advice(counts))


def _next_steps(agent: str | None) -> list[str]:
    return section(
        "What next",
        f"Add `--html page.html` to see each change. `ctxd install {agent or 'AGENT'}` plugs ctxd in,"
        " and `ctxd report` then shows the bill of your live sessions.",
    )


def _notes(counts: Counts) -> list[str]:
    return section("Notes", wording.notes(counts)) if counts.notes_asked else []


def _harm(counts: Counts, *, replayed: bool) -> list[str]:
    if not replayed:
        return section("Fetched back", wording.fetched(counts))
    fetched = wording.fetched(counts) if counts.fetches else ""  # the session ran with ctxd
    return section("Hidden, and then used", f"{wording.missed(counts)} {wording.LOWER_BOUND} {fetched}")


def _misses(story: Story) -> Iterator[str]:
    first_of_each_turn = list({miss.turn: miss for miss in reversed(story.misses)}.values())[::-1]
    for miss in first_of_each_turn[:_MAX_LISTED]:
        source = fitted(story.outputs[miss.output].label, 36)
        yield f"  turn {miss.turn:<4} {fitted(miss.fact, 34):34}  {miss.hidden_by} of {source}"
    if len(first_of_each_turn) > _MAX_LISTED:
        yield f"  and {len(first_of_each_turn) - _MAX_LISTED:,} more, in --json and --html"


def _costs(counts: Counts) -> Iterator[str]:
    if counts.costs:
        yield from section("Excerpts that cost a turn, and the rule for config.toml that would stop them")
    for cost in counts.costs[:_MAX_RULES]:
        yield printable(f"  # {cost.name}: {wording.cost(cost)}")
        yield from (f"  {printable(line)}" for line in cost.rule.splitlines())


def fitted(text: str, width: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"
