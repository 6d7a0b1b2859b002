"""Which rows of a table stand out: those asked for, those that failed or belong to a failure, and the odd ones."""

import re
from collections import Counter
from itertools import compress, count, islice

from ctxd.tiers.summaries.columns import odd_rows
from ctxd.tiers.summaries.json.fields import EMPTY, MINOR, identifies, tells_of_trouble, words_of
from ctxd.tiers.summaries.json.grid import Grid, bare
from ctxd.tiers.summaries.matches import Terms
from ctxd.tiers.summaries.vocabulary import ANY_FAILURE, BAD_STATES

IN_FULL = 0.65  # a row that is worth this much is shown with all its fields
ASKED_FOR = 1.15  # and one that is worth this much is what the request names

_FAILED, _RELATED, _MENTIONS, _ODD = 1.1, 0.9, 0.7, 0.84
_TELLING = 0.6  # an odd value in a column that is worth less does not make its row odd
_MAX_FAILED = 200
_MAX_ODD = 30
_MAX_RELATED = 30  # rows that share a value, for that value to name one thing, such as a test or a request
_MAX_STATES = 50
_MAX_COMPARED = 50_000
_MAX_SEARCHED_BYTES = 1 << 18
_ACTIONS = frozenset(["action", "actions", "op", "operation", "change"])
_REMOVES = re.compile(rb'(?i)"(?:delete|destroy|remove|replace|prune|drop)"')


def notable_rows(grid: Grid, worths: dict[str, float], terms: Terms) -> dict[int, float]:
    columns = {name: column for name, column in grid.columns.items() if worths[name] >= MINOR}
    odd = odd_rows(column[:_MAX_COMPARED] for name, column in columns.items() if worths[name] >= _TELLING)
    oddest = sorted(odd, key=lambda row: -odd[row])[:_MAX_ODD]
    notable = {row: _ODD * (0.4 + 0.6 * odd[row]) / (1 + place / 60) for place, row in enumerate(oddest)}
    cells = [[label.encode() for label in grid.labels]] if grid.is_keyed else []
    texts = list(map(b"|".join, zip(*cells, *columns.values(), strict=True)))
    if sum(map(len, texts)) <= _MAX_SEARCHED_BYTES:
        mentions = list(compress(count(), map(ANY_FAILURE.search, texts)))
        notable |= dict.fromkeys(mentions, _MENTIONS) if len(mentions) * 10 <= len(texts) else {}
    failed = _failed(grid)[:_MAX_FAILED]
    notable |= dict.fromkeys(_related(columns, failed), _RELATED)
    notable |= {row: _FAILED - 0.2 * place / _MAX_FAILED for place, row in enumerate(failed)}
    for worth, row in terms.best_lines(texts):
        notable[row] = max(worth, notable.get(row, 0))
    return notable


def removals(grid: Grid) -> list[str]:
    """The names of the rows whose action, in a plan, is to remove something."""
    actions = [column for name, column in grid.columns.items() if words_of(name)[-1] in _ACTIONS]
    removing = {cell for column in actions for cell in set(column) if _REMOVES.search(cell)}
    if not removing:
        return []
    rows = sorted({row for column in actions for row in compress(count(), map(removing.__contains__, column))})
    naming = (column for column in grid.columns.values() if identifies(column))
    names = [label.encode() for label in grid.labels] if grid.is_keyed else next(naming, None)
    return [bare(names[row][:300]).decode(errors="ignore") if names else grid.labels[row] for row in rows]


def _failed(grid: Grid) -> list[int]:
    rows: set[int] = set()
    for name, column in grid.columns.items():
        values = set(column)
        if tells_of_trouble(name) and 2 * sum(map(EMPTY.__contains__, column)) >= len(column):
            bad = values - EMPTY
        elif len(values) <= _MAX_STATES:
            bad = {value for value in values if value.strip(b'"').lower() in BAD_STATES}
        else:
            continue
        rows.update(compress(count(), map(bad.__contains__, column)) if bad else ())
    return sorted(rows) if len(rows) <= max(_MAX_ODD, len(grid.labels) // 2) else []  # else failure is the routine


def _related(columns: dict[str, list[bytes]], failed: list[int]) -> list[int]:
    """In a stream of events, the other events of what failed."""
    for column in columns.values() if failed else ():
        times = Counter(column)
        names = {
            column[row] for row in failed if column[row].startswith(b'"') and 1 < times[column[row]] <= _MAX_RELATED
        }
        names = {name for name in names if name.strip(b'"').lower() not in BAD_STATES}
        if names and len(times) > len(column) // _MAX_RELATED + 4 and 2 * len(times) <= len(column):
            return list(islice(compress(count(), map(names.__contains__, column)), _MAX_FAILED))
    return []
