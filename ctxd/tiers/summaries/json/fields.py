"""What a field of a record is worth to a reader, and which columns of some tables fit in a given room."""

import re
from collections.abc import Collection
from math import log2
from typing import NamedTuple

from ctxd.tiers.summaries.clipping import CURSOR, MAX_OPAQUE_BYTES
from ctxd.tiers.summaries.json.grid import Grid, usual_cell
from ctxd.tiers.summaries.vocabulary import FAILURE_WORDS

ESSENTIAL, USEFUL, MINOR = 0.8, 0.5, 0.3
EMPTY = frozenset([b"", b"null", b"[]", b"{}", b'""', b"false", b"0"])

_SAMPLE_ROWS = 60
_WIDTHS = ((100, 0.0), (300, 0.2), (1500, 0.4))  # how much of a long text is shown, and what that is marked down by
_NESTED = 0.05  # is taken off for each level, up to three
_INNER_TABLE = 0.85
_CHEAP_BYTES, _PER_DOUBLING = 12, 0.06  # a wider column is marked down so much for each doubling
_TRIFLE_BYTES = 70  # a column that costs no more is shown regardless,
_TRIFLES_SHARE = 0.06  # within this share of the room
_HOPELESS = 3  # past so many times the room, fewer rows with more columns serve better
_WORDS = re.compile(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])")
_NAMING = frozenset(
    {"id", "key", "number", "name", "title", "login", "path", "filename", "sha", "symbol"}
    | {"status", "state", "subject", "line", "row", "code"}
)
_PROSE = frozenset(["body", "text", "content", "comment", "message", "msg", "description", "summary", "output", "note"])
_TROUBLE = frozenset([*FAILURE_WORDS, "reason", "stderr", "longrepr", "warning", "warnings"])
_MACHINE = frozenset(["node", "etag", "gravatar", "avatar", "hash", "checksum", "signature", "payload", "icon"])
_LINKS = frozenset(["url", "html_url", "link", "href", "web_url", "uri"])
_TIME = re.compile(rb'"\d{4}-\d\d-\d\d[T ]\d')


class _Step(NamedTuple):
    priority: float
    is_essential: bool
    cost: float
    grid: Grid
    name: str
    width: int


def words_of(name: str) -> list[str]:
    """Of the field's own key, without those of the objects around it."""
    leaf = next((part for part in reversed(name.split("/")) if not part.isdigit()), "")
    return [word.lower() for word in _WORDS.findall(leaf)] or [""]


def tells_of_trouble(name: str) -> bool:
    return not _TROUBLE.isdisjoint(words_of(name))


def is_prose(name: str) -> bool:
    return words_of(name)[-1] in _PROSE


def is_a_name(name: str) -> bool:
    return words_of(name)[-1] in ("name", "title", "nodeid", "key")


def is_opaque(cell: bytes) -> bool:
    """An id, a link or a cursor, which is of no use unless it is whole."""
    return len(cell) <= MAX_OPAQUE_BYTES and b" " not in cell and b"\\n" not in cell and cell.startswith(b'"')


def is_cursor(name: str, cell: bytes) -> bool:
    return is_opaque(cell) and bool(CURSOR.search(name.rpartition("/")[2].encode()))


def worth_of(name: str, cells: list[bytes], asked: Collection[bytes]) -> float:
    """`cells` is a sample of the field's values, and `asked` the terms of the call and the request."""
    words, cell = words_of(name), max(cells, key=len, default=b"")
    if EMPTY.issuperset(cells):
        return 0.2
    if tells_of_trouble(name):
        return 1.0
    nesting = _NESTED * min(3, name.count("/"))
    if cell.startswith(b'"http'):
        is_own = name in _LINKS and not (b"//api." in cell or b"/api/" in cell)
        address, _, query = cell.partition(b"{")[0].partition(b"?")
        return 0.75 if is_own or len(query) > 40 or (query and len(address) >= 30) else 0.25 - nesting
    if not _MACHINE.isdisjoint(words) and (b" " not in cell or "payload" in words) and len(cell) > 12:
        return 0.2
    if is_prose(name):
        return 0.92
    if any(word.removesuffix("s").encode() in asked or word.encode() in asked for word in words if len(word) > 3):
        return 0.9 - nesting
    if words[-1] == "id" and (len(words) > 1 or nesting):
        return 0.6 - 2 * nesting + 0.25 * (not nesting and len(set(cells)) == len(cells))
    if words[-1] in _NAMING:
        return 0.97 - nesting
    if b"\\n" in cell:
        return 0.45 - nesting
    return (0.6 if _TIME.match(cell) else 0.72) - nesting


def worths_of(grid: Grid, asked: Collection[bytes]) -> dict[str, float]:
    """A column that repeats another, or is the same wherever it is present, says next to nothing."""
    worths: dict[str, float] = {}
    seen: list[list[bytes]] = []
    for name, column in grid.columns.items():
        present = list(filter(None, column))
        sample = present[:: len(present) // _SAMPLE_ROWS + 1]
        worth = worth_of(name, sample if not EMPTY.issuperset(sample) else list(dict.fromkeys(present))[:9], asked)
        if len(set(sample)) == 1 and 3 < len(present) == present.count(sample[0]) < len(column):
            worth = worth if tells_of_trouble(name) else min(worth, 0.25)
        if len(set(sample)) > 2 and column in seen:
            worth = 0
        if worth >= USEFUL:
            seen.append(column)
        worths[name] = worth
    if grid.owners and any(name != "id" and worth >= ESSENTIAL for name, worth in worths.items()) and "id" in worths:
        worths["id"] = min(worths["id"], USEFUL)  # the row's pointer and its other fields name it
    _mark_down_synonyms(grid, worths)
    if not grid.owners and not any(
        worth >= ESSENTIAL and identifies(grid.columns[name]) for name, worth in worths.items()
    ):
        keys = [name for name, worth in worths.items() if worth >= USEFUL and identifies(grid.columns[name])]
        worths |= dict.fromkeys(keys[:1], ESSENTIAL)
    return worths


def _mark_down_synonyms(grid: Grid, worths: dict[str, float]) -> None:
    """Of columns that sort the rows into the same few classes, such as a label's name, id and colour, one will do."""
    seen: set[tuple[int, ...]] = set()
    for name in sorted(worths, key=lambda name: -worths[name]):
        cells = grid.columns[name][: 4 * _SAMPLE_ROWS]
        classes = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
        if 2 < len(classes) <= len(cells) // 3 and not tells_of_trouble(name):
            partition = tuple(map(classes.__getitem__, cells))
            worths[name] *= 0.5 if partition in seen else 1
            seen.add(partition)


def identifies(column: list[bytes]) -> bool:
    first = column[:_SAMPLE_ROWS]
    return first[0].startswith(b'"') and not _TIME.match(first[0]) and len(set(first)) >= 0.9 * len(first)


def fitting_widths(worths: dict[Grid, dict[str, float]], room: int) -> tuple[dict[Grid, dict[str, int]], int]:
    """For each table, the columns to show and how wide; and the room that is left.

    Every row with few columns beats few rows with every column.
    """
    steps = [step for grid, named in worths.items() for name in named for step in _steps(grid, name, named[name])]
    spent = sum(len(grid.labels) * (len(grid.labels[-1]) + 1) for grid in worths if not grid.owners)
    is_hopeless = spent + sum(step.cost for step in steps if step.is_essential) > _HOPELESS * room
    for_trifles = _TRIFLES_SHARE * room
    widths: dict[Grid, dict[str, int]] = {grid: {} for grid in worths}
    for step in sorted(steps, key=lambda step: (not step.is_essential, -step.priority)):
        own = widths[step.grid]
        labels = len(step.grid.labels) * (len(step.grid.labels[-1]) + 1) if step.grid.owners and not own else 0
        is_next = step.name in own or step.width == _WIDTHS[0][0]
        is_trifle = step.cost <= min(_TRIFLE_BYTES, for_trifles) and step.priority >= USEFUL and not step.grid.owners
        fits = is_trifle or spent + labels + step.cost <= room
        is_useful = step.priority >= USEFUL + 0.1 and step.width < _WIDTHS[-1][0]
        if is_next and (step.is_essential or fits or (is_hopeless and is_useful)):
            own[step.name] = step.width
            spent += labels + int(step.cost)
            for_trifles -= step.cost * is_trifle
    return widths, room - spent


def _is_content(name: str) -> bool:
    return is_prose(name) or tells_of_trouble(name)


def _steps(grid: Grid, name: str, worth: float) -> list[_Step]:
    """Showing the column, and showing more of each long text in it."""
    if not worth:
        return []
    column = grid.columns[name]
    usual = usual_cell(name, column)
    written = column if usual is None else [cell for cell in column if cell != usual]
    sample = written[:: len(written) // _SAMPLE_ROWS + 1]
    overhead = -1 if usual is None else len(name)  # a bar, less two quotes; or the name that an exception brings
    scale = _INNER_TABLE if grid.owners else 1
    steps: list[_Step] = []
    paid = 0.0
    for width, discount in _WIDTHS:
        sizes = (len(cell) if len(cell) <= width or is_opaque(cell) else width for cell in sample)
        cost = sum(max(1, size + overhead) for size in sizes) * len(written) / max(1, len(sample))
        cost += len(name) + 2 + min(len(usual or b""), width)
        if cost > paid:
            bulk = 0 if worth >= ESSENTIAL else _PER_DOUBLING * log2(max(0.1, cost / len(column) / _CHEAP_BYTES))
            is_essential = not steps and worth >= ESSENTIAL and (not grid.owners or _is_content(name))
            steps.append(_Step(scale * (worth - discount - bulk), is_essential, cost - paid, grid, name, width))
        paid = cost
    return steps
