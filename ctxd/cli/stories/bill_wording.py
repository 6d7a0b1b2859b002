"""What the text and the page say of the bill. Each function gives nothing where there is nothing to say."""

from ctxd.cli.stories.wording import share
from ctxd.cli.terminal import counted
from ctxd.report.story import BillPart, Counts, PriceStep, Trial

_LABELS: dict[BillPart, str] = {
    "rereading": "rereading the history",
    "breaks": "rewriting it after breaks",
    "cache_misses": "other misses of the cache",
    "new_text": "new text",
    "cuts": "ctxd's cuts",
    "compactions": "the agent's compactions",
    "notes": "notes",
    "fetches": "fetches",
}
_WORTH_A_SETTING = 0.05  # of the bill


def sides(*, replayed: bool) -> tuple[str, str]:
    """The headings of the bill without ctxd, and with it."""
    return ("as recorded", "with ctxd, modelled") if replayed else ("without ctxd, modelled", "as sent")


def rows(counts: Counts) -> list[tuple[str, int, int]]:
    """Each part that cost anything, without ctxd and with it."""
    parts = ((label, counts.bill_parts_before[part], counts.bill_parts_after[part]) for part, label in _LABELS.items())
    return [row for row in parts if row[1] or row[2]]


def change(before: int, after: int) -> str:
    if after == before:
        return "the same"
    return f"{share(abs(after - before), before)} {'less' if after < before else 'more'}"


def verdict(counts: Counts, *, replayed: bool) -> str:
    if not counts.bill_before:
        return ""
    before, after = counts.bill_before, counts.bill_after
    if replayed:
        return f"The input cost {before:,} tokens at the base price. With ctxd it would cost {change(before, after)}."
    than = "as" if before == after else "than"
    return f"The input cost {after:,} tokens at the base price, {change(before, after)} {than} it would without ctxd."


def basis(counts: Counts, *, replayed: bool) -> str:
    """The price ratios, and what else the figures rest on."""
    prices = counts.prices
    sentences = [
        f"A token read from the prompt cache counts {prices.read:g}, one written to it {prices.write:g}"
        f" ({prices.long_write:g} for an hour or more), and any other 1."
    ]
    if counts.bill_assumed_calls:
        lacking = "usage" if replayed else "cache counts"
        calls = counted(counts.bill_assumed_calls, "call")
        sentences.append(f"{calls} had no {lacking}, so both sides assume a cache that is warm until it expires.")
    if counts.bill_uncached_calls:
        calls = counted(counts.bill_uncached_calls, "call")
        sentences.append(f"The usage of {calls} tells of no cache, so all their tokens count 1.")
    if not replayed and counts.bill_parts_before["breaks"]:
        sentences.append("A cut after a break is taken to have found the cache expired.")
    if replayed and counts.bill_parts_after["fetches"]:
        sentences.append("A turn that used something hidden counts as one more call, which fetches it.")
    if replayed and counts.bill_parts_after["notes"]:
        sentences.append("Each cut of a full window counts one call for notes.")
    return " ".join(sentences)


def price_step(step: PriceStep) -> str:
    rule = f"{step.model} costs {step.factor:g} times as much for a request of over {step.tokens:,} tokens."
    if not (step.turns_before or step.turns_after):
        return f"{rule} None was that large."
    return (
        f"{rule} Without ctxd that adds {step.extra_before:,} to this bill, in {counted(step.turns_before, 'turn')},"
        f" and with ctxd {step.extra_after:,}, in {step.turns_after:,}."
    )


def trials_that_matter(counts: Counts) -> list[Trial]:
    """The trials that would change the bill or the number of cuts."""
    return [each for each in counts.smaller if (each.bill_after, each.cuts) != (counts.bill_after, counts.cuts)]


def advice(counts: Counts) -> str:
    """On `history.max_tokens`: the largest size that gives most of what can be saved."""
    if not counts.smaller:
        return ""
    if not (trials := trials_that_matter(counts)):
        return f"Even `max_tokens = {counts.smaller[-1].max_tokens}` under `[history]` would change nothing here."
    enough = _WORTH_A_SETTING * counts.bill_before
    cheapest = min(each.bill_after for each in trials)
    if counts.bill_after - cheapest < enough:
        return "A smaller history would save little or nothing, so leave `max_tokens` as it is."
    best = next(each for each in trials if each.bill_after - cheapest < enough)
    return f"To pay less and hide more, set `max_tokens = {best.max_tokens}` under `[history]` in config.toml."
