"""An excerpt of JSON: its small values by pointer, and its records as tables with the columns that matter most."""

from collections.abc import Iterator
from itertools import islice, takewhile
from operator import eq
from typing import Any

from ctxd.text import plain
from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries import removals
from ctxd.tiers.summaries.clipping import clip
from ctxd.tiers.summaries.columns import odd_rows
from ctxd.tiers.summaries.json import fields, rows
from ctxd.tiers.summaries.json.grid import Grid, at_pointer, encode, token
from ctxd.tiers.summaries.json.source import Source
from ctxd.tiers.summaries.json.tables import LINE_BYTES, TEXT_BYTES, TOP, Line, Table, Tables, without_noise
from ctxd.tiers.summaries.kinds import logs
from ctxd.tiers.summaries.matches import Terms
from ctxd.tiers.summaries.output import HOLE, read_lines
from ctxd.tiers.summaries.selection import Selection
from ctxd.tiers.summaries.vocabulary import ANY_FAILURE

_MIN_TEXT_LINES = 6
_SHORT_POINTER_CHARS = 16
_MAX_DEPTH = 12
_MAX_LINES = 20_000
_MAX_TABLES = 40
_VALUES_SHARE = 0.35  # of the room is kept for the values outside tables, if they need it
_CURSOR = 1.6
_ITEM = 0.3  # of a plain list; its first items are worth twice that
_SHORT_NAME, _SHORT_NAME_BYTES = 0.9, 32  # such an item is cheap: a version, a tag
_NAMES_BYTES = 4000  # so far into a list, it is worth half as much
_LONG = 30  # members


def choose(source: Source, terms: Terms, room: int) -> Selection:
    parts = [Line(line, TOP, f"line {at + 1}") for at, line in enumerate(source.before)]
    parts += [Line(caption, TOP, "the top") for caption in source.captions]
    walked = [*parts, *islice(_Walk(source, terms).parts("", source.value, TOP, 0), _MAX_LINES)]
    first_after = source.line_count - len(source.after) + 1
    walked += [Line(line, TOP, f"line {first_after + at}") for at, line in enumerate(source.after)]
    values = [part for part in walked if isinstance(part, Line)]
    matched = {id(values[at]): worth for worth, at in terms.best_lines([line.text for line in values])}
    kept = min(_VALUES_SHARE * room, sum(len(line.text) for line in values if line.worth >= fields.MINOR))
    grids = [part.grid for part in walked if isinstance(part, Table)]
    removed = [name for top in grids for grid in top.family() for name in rows.removals(grid)]
    kept += min(room // 2, sum(len(name) + 2 for name in removed))
    tables = Tables(grids, terms, int(room - kept))
    lines = [line for part in walked for line in (tables.lines(part) if isinstance(part, Table) else [part])]

    def span(start: int, stop: int) -> str:
        first, last = lines[start].first, lines[stop - 1].last or lines[stop - 1].first
        shared = last.rfind("/", 0, sum(takewhile(bool, map(eq, first, last))))
        until = f"…{last[shared:]}" if shared > _SHORT_POINTER_CHARS else last
        return plain(first[-80:] if first == last else f"{first[-80:]} to {until[-80:]}").replace("\n", " ")

    places = {id(line): at for at, line in enumerate(lines)}
    selection = Selection([line.text for line in lines], span, "--pointer /a/0")
    selection.needs = lambda at: [places[id(heading)] for heading in lines[at].under]
    selection.worth = {at: max(line.worth, matched.get(id(line), 0)) for at, line in enumerate(lines) if line.worth}
    selection.unclipped = {at for at in selection.worth if len(lines[at].text) <= room // 2}
    selection.keeps_ends = False
    if removed:
        removals.list_names(f"{len(removed)} rows tell of a removal", removed, selection, room)
    return selection


class _Walk:
    """Sets a value out as lines, and as tables whose lines are chosen once all of them are known."""

    def __init__(self, source: Source, terms: Terms) -> None:
        self._source, self._terms = source, terms
        self._tables = 0

    def parts(self, pointer: str, value: Any, worth: float, depth: int) -> Iterator[Line | Table]:
        pointer = pointer if pointer.isprintable() else ascii(pointer)[1:-1]
        if isinstance(value, str) and value.count("\n") >= _MIN_TEXT_LINES and len(value) > TEXT_BYTES:
            yield from _text(pointer, value, worth, self._terms)
        elif not isinstance(value, dict | list) or depth == _MAX_DEPTH:
            yield self._scalar(pointer, encode(value), worth)
        elif self._tables < _MAX_TABLES and (grid := self._source.grid(value) or _grid_of_arrays(value)):
            self._tables += 1
            yield Table(pointer, grid)
        else:
            yield from self._members(pointer, value, worth, depth)

    def _scalar(self, pointer: str, cell: bytes, worth: float) -> Line:
        if fields.is_opaque(cell):
            worth = _CURSOR if fields.is_cursor(pointer, cell) else max(worth, 0.7 * (b"?" in cell))
        else:
            cell = clip(without_noise(cell), TEXT_BYTES if worth >= fields.USEFUL else LINE_BYTES, self._terms.pattern)
        return Line(at_pointer(pointer, cell), worth, pointer or "the top")

    def _members(self, pointer: str, value: Any, worth: float, depth: int) -> Iterator[Line | Table]:
        """Small members of like worth share a line. Each large one is set out by itself."""
        is_object = isinstance(value, dict)
        keys = list(value) if is_object else range(len(value))
        cells = list(map(encode, value.values() if is_object else value))
        if sum(map(len, cells)) > 8 * LINE_BYTES and (len(keys) > 8 or not is_object):
            listed = f"keys: {', '.join(map(str, keys[:200]))}" if is_object else "items"
            overview = clip(f"[{len(keys)} {plain(listed)}]".replace("\n", " ").encode(), TEXT_BYTES // (1 + depth))
            yield Line(at_pointer(pointer, overview), worth, pointer or "the top")
        odd = odd_rows([cells]) if len(cells) > _LONG else {}
        run: list[int] = []
        run_worth = size = 0.0
        for at, (key, cell) in enumerate(zip(keys, cells, strict=True)):
            inward = min(at, len(cells) - 1 - at) if len(cells) > _LONG else at  # the newest may be at either end
            if is_object:
                share = self._share(key, cell) / (1 + inward / 400)
            elif len(cell) <= _SHORT_NAME_BYTES and cell.startswith(b'"'):
                share = _SHORT_NAME / (1 + inward * len(cell) / _NAMES_BYTES)
            else:
                share = _ITEM * (1 + 1 / (1 + (inward if cell.startswith(b'"') else at) / 10))
            here = worth * max(share, odd.get(at, 0))
            if run and (size + len(cell) > LINE_BYTES or (here < fields.MINOR) != (run_worth < fields.MINOR)):
                yield _run(pointer, [keys[each] for each in run], [cells[each] for each in run], run_worth)
                run, run_worth, size = [], 0, 0
            if len(cell) > LINE_BYTES:
                inner = max(here, 0.93 * worth) if cell[0] in b"[{" and is_object else here
                yield from self.parts(f"{pointer}/{token(key)}", value[key], inner, depth + 1)
            else:
                is_cursor = is_object and fields.is_cursor(str(key), cell)
                run, run_worth = [*run, at], max(run_worth, _CURSOR if is_cursor else here)
                size += len(cell) + len(str(key))
        if run:
            yield _run(pointer, [keys[each] for each in run], [cells[each] for each in run], run_worth)

    def _share(self, key: Any, cell: bytes) -> float:
        if len(cell) <= LINE_BYTES and ANY_FAILURE.search(cell):
            return 1.0
        return (
            fields.worth_of(token(key), [cell[:LINE_BYTES]], self._terms.weights)
            if cell not in (b"false", b"0")
            else 0.6
        )


def _run(pointer: str, keys: list[Any], cells: list[bytes], worth: float) -> Line:
    first, last = (f"{pointer}/{token(key)}" for key in (keys[0], keys[-1]))
    if isinstance(keys[0], str):
        members = b",".join(encode(key) + b":" + cell for key, cell in zip(keys, cells, strict=True))
        return Line(at_pointer(pointer, b"{%s}" % members), worth, first, last)
    return Line(at_pointer(first if first == last else f"{first} to {keys[-1]}", b",".join(cells)), worth, first, last)


def _grid_of_arrays(value: Any) -> Grid | None:
    """Arrays of one length, as databases and data frames give their rows."""
    widths = {len(row) if type(row) is list else 0 for row in value} if type(value) is list else {0}
    if len(value) < 8 or len(widths) != 1 or not 0 < (width := widths.pop()) <= 100:
        return None
    grid = Grid("#", list(map(str, range(len(value)))), [None] * len(value), (), 0)
    grid.columns = {str(at): [encode(row[at]) for row in value] for at in range(width)}
    return grid


def _text(pointer: str, value: str, worth: float, terms: Terms) -> Iterator[Line]:
    """A string that holds a log or a file is chosen from like any output."""
    output = read_lines(value.encode(), Focus())
    selection = logs.choose(output)
    selection.want_run(range(len(output.lines)), 0.45, 0.995)
    caption = Line(at_pointer(pointer, b"[text of %d lines]" % len(output.lines)), worth, pointer)
    yield caption
    wanted = selection.worth | {at: each for each, at in terms.best_lines(output.lines)}
    places = sorted({above for at in wanted for above in (at, *selection.needs(at))})
    made: dict[int, Line] = {}
    for previous, at in zip([-1, *places], [*places, len(output.lines)], strict=True):
        if at > previous + 1:
            yield Line(HOLE, 0, f"{pointer} line {previous + 2}", f"{pointer} line {at}")
        if at < len(output.lines):
            under = (caption, *(made[above] for above in selection.needs(at) if above in made))
            text, here = clip(output.lines[at], 2 * LINE_BYTES), worth * min(1, 1.2 * wanted.get(at, 0))
            made[at] = Line(text, here, f"{pointer} line {at + 1}", under=under)
            yield made[at]
