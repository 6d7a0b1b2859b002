"""An answer of no known kind: its outline, its odd fields, its end, and its top while that says something new."""

from itertools import compress, count
from operator import not_

from ctxd.tiers.summaries import routine
from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.rarity import choose_odd_fields
from ctxd.tiers.summaries.selection import Selection

_FILLER = 0.2
_OUTLINE, _MAX_OUTLINE_LINES = 0.55, 200
_FIRST_LINES = 30
_MAX_FILLER_LINES = 1000


def add(output: Output, selection: Selection) -> None:
    """Adds to what the output's lines would be worth in a log."""
    choose_odd_fields(output, selection)
    if len(outline := output.headings.outline()) <= _MAX_OUTLINE_LINES:
        selection.want_run(outline, _OUTLINE, 0.9995)
    selection.want_run(range(len(output.lines))[:-_FIRST_LINES:-1], 2.2 * _FILLER, 0.99)
    selection.want_run(range(min(_FIRST_LINES, len(output.lines))), 2 * _FILLER, 0.99)
    others = list(compress(count(), map(not_, routine.flags(output))))
    selection.want_run(others[:_MAX_FILLER_LINES], 2 * _FILLER, 0.999)
    # Each hit of a search was asked for, however much it is like the others.
    data = range(len(output.lines)) if output.purpose == "search" else others
    selection.rest = [*selection.rest, *data[:_MAX_FILLER_LINES]]
