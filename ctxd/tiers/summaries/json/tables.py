"""The lines of an excerpt's tables: which columns, which rows, and which of those in full."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ctxd.tiers.summaries.clipping import clip, mark
from ctxd.tiers.summaries.columns import describe
from ctxd.tiers.summaries.json import fields
from ctxd.tiers.summaries.json.grid import Grid, Layout, bare
from ctxd.tiers.summaries.json.rows import ASKED_FOR, IN_FULL, notable_rows
from ctxd.tiers.summaries.matches import Terms
from ctxd.tiers.summaries.output import HOLE

LINE_BYTES = 240  # small values share a line of about this size
TEXT_BYTES = 1500
TOP = 0.95  # the worth of what stands at the top of a document

_COLOUR = re.compile(rb"\\u001b\[[\d;]*m")
_OUTER_FRAMES = re.compile(rb'(\\n(?: +|\\t)at [^\\"]*+)((?:\\n(?: +|\\t)at [^\\"]*+){2,})')
_FEW_ASKED, _FIRST_INNER_ROWS, _MOST_INNER_ROWS = 4, 8, 300
_SAMPLE_ROWS, _LEAST_ROW_BYTES = 20, 14
_MANY_ROWS = 100  # from here on, a table says what its columns hold
_MAX_LISTED_BYTES = 400
_TABLES_SHARE = 0.92  # of the room is planned with, since sizes are estimates
_ROW, _INNER_ROW, _HELD = 0.5, 0.45, 0.64


class Line(NamedTuple):
    text: bytes
    worth: float
    first: str  # the first and the last place that the line stands for
    last: str = ""
    under: tuple["Line", ...] = ()  # the lines without which it cannot be read


class Table(NamedTuple):
    pointer: str
    grid: Grid


class Tables:
    """All the tables of a document, which share its room."""

    def __init__(self, grids: list[Grid], terms: Terms, room: int) -> None:
        self._terms, self._room = terms, room
        self._worths = {grid: fields.worths_of(grid, terms.weights) for top in grids for grid in top.family()}
        self._notable = {grid: notable_rows(grid, worths, terms) for grid, worths in self._worths.items()}
        in_full = sum(worth >= IN_FULL for rows in self._notable.values() for worth in rows.values())
        self._full_bytes = max(LINE_BYTES * 3 // 4, min(2 * TEXT_BYTES, room // 2 // max(1, in_full)))
        self._asked: set[tuple[Grid, int]] = set()
        by_grid = {grid: [row for row in rows if rows[row] >= ASKED_FOR] for grid, rows in self._notable.items()}
        asked = [(grid, row) for grid, rows in by_grid.items() if len(rows) <= _FEW_ASKED for row in rows]
        self._asked_bytes = max(self._full_bytes, min(2 * TEXT_BYTES, room // 2 // max(1, len(asked))))
        for grid, row in asked:
            self._want_in_full(grid, row)
        reserved = (
            min(room // 5, in_full * LINE_BYTES) + _MAX_LISTED_BYTES * len(grids) + LINE_BYTES // 3 * len(self._worths)
        )
        self._widths, self._spare = fields.fitting_widths(self._worths, int(_TABLES_SHARE * room) - reserved)

    def _want_in_full(self, grid: Grid, row: int) -> None:
        """With the rows that it holds, such as an issue's comments."""
        self._asked.add((grid, row))
        for child in grid.children:
            notable = self._notable[child]
            for place, inner in enumerate(child.rows_by_owner.get(row, [])[:_MOST_INNER_ROWS]):
                is_first = place < _FIRST_INNER_ROWS
                notable[inner] = max(notable.get(inner, 0), 1.0 if is_first else _HELD)
                if is_first:
                    self._want_in_full(child, inner)

    def lines(self, table: Table) -> Iterator[Line]:
        pointer, top = table
        layouts = {
            grid: Layout(grid, [name for name in grid.columns if name in self._widths[grid]])
            for grid in top.family()
            if grid is top or self._is_shown(grid)
        }
        headers = {grid: self._header(pointer, layout) for grid, layout in layouts.items()}
        yield from (line for lines in headers.values() for line in lines)
        order = [(grid, row) for grid, row in top.in_order() if grid in layouts]
        worths = self._row_worths(top, order)
        owners: dict[Grid, Line] = {}  # the latest row of each table
        outer = {child: grid for grid in layouts for child in grid.children}
        places = sorted(worths)
        for previous, place in zip([-1, *places], [*places, len(order)], strict=True):
            if place > previous + 1:
                first, last = (
                    f"{pointer}/{grid.pointer_of(row)}" for grid, row in (order[previous + 1], order[place - 1])
                )
                yield Line(HOLE, 0, first, last)
            if place < len(order):
                grid, row = order[place]
                owner = (owners[outer[grid]], *owners[outer[grid]].under) if grid in outer else ()
                text = self._row(layouts[grid], row, worths[place] >= IN_FULL)
                owners[grid] = Line(
                    text, worths[place], f"{pointer}/{grid.pointer_of(row)}", "", (*headers[grid], *owner)
                )
                yield owners[grid]

    def _row_worths(self, top: Grid, order: list[tuple[Grid, int]]) -> dict[int, float]:
        """By place in `order`: the first rows, the last, the notable ones, and the rows that hold any of these."""
        outer = {child: grid for grid in top.family() for child in grid.children}
        wanted: dict[tuple[Grid, int], float] = {(top, len(top.labels) - 1): _ROW}
        for grid in top.family():
            if self._widths[grid] or grid is top:
                base = _ROW if grid is top or self._has_prose(grid) else _INNER_ROW
                wanted |= {(grid, row): base * (1 + 0.4 / (1 + row)) for row in range(self._most_rows(grid))}
            for row, worth in self._notable[grid].items():
                if worth > TOP or self._widths[grid]:
                    wanted[grid, row] = max(worth, wanted.get((grid, row), 0))
        for grid, row in list(wanted):
            while grid in outer:
                grid, row = outer[grid], grid.owners[row]
                wanted.setdefault((grid, row), fields.MINOR)
        return {place: wanted[each] for place, each in enumerate(order) if each in wanted}

    def _most_rows(self, grid: Grid) -> int:
        """More than could fit, going by the first rows."""
        first = [column[:_SAMPLE_ROWS] for name, column in grid.columns.items() if name in self._widths[grid]]
        least = sum(min(map(len, cells)) // 2 for cells in first if len(set(cells)) > 2)
        return min(len(grid.labels), self._room // min(LINE_BYTES // 4, _LEAST_ROW_BYTES + least))

    def _is_shown(self, inner: Grid) -> bool:
        return any(self._widths[grid] or max(self._notable[grid].values(), default=0) > TOP for grid in inner.family())

    def _has_prose(self, grid: Grid) -> bool:
        return any(map(fields.is_prose, self._widths[grid]))

    def _header(self, pointer: str, layout: Layout) -> list[Line]:
        grid, widths, worths = layout.grid, self._widths[layout.grid], self._worths[layout.grid]
        lines = layout.header(pointer, lambda name, cell: self._cell(cell, widths[name]))
        left_out = sorted((name for name in grid.columns if name not in widths), key=lambda name: -worths[name])
        inner = [child.path.removeprefix(grid.path).strip("/#") for child in grid.children if not self._is_shown(child)]
        if inner or (left_out and (not grid.owners or worths[left_out[0]] >= fields.USEFUL)):
            names = ", ".join(dict.fromkeys([*inner, *(_outermost(name, widths) for name in left_out)]))
            lines.append(b"[fields left out: %s]" % clip(names.encode(), _MAX_LISTED_BYTES // 2))
        if len(grid.labels) > _MANY_ROWS:
            described = (
                describe(name.encode(), grid.columns[name]) for name in worths if worths[name] >= fields.USEFUL
            )
            if summary := "; ".join(islice(filter(None, described), 5)):
                lines.append(b"[%s]" % clip(summary.encode(), _MAX_LISTED_BYTES))
        return [Line(b"\n".join(lines), TOP if not grid.owners else _ROW, f"{pointer}/{grid.path}")]

    def _row(self, layout: Layout, row: int, in_full: bool) -> bytes:
        grid, widths = layout.grid, self._widths[layout.grid]
        if not in_full:
            return layout.row(row, lambda name, cell: self._cell(cell, self._widened(name, cell, widths[name])))
        room = self._asked_bytes if (grid, row) in self._asked else self._full_bytes
        worths = self._worths[grid]
        cells = {
            name: column[row]
            for name, column in grid.columns.items()
            if name in widths or worths[name] >= fields.USEFUL
        }
        width = max(LINE_BYTES // 2, room // max(1, sum(len(cell) > LINE_BYTES for cell in cells.values())))

        def written(name: str, cell: bytes) -> bytes:
            least = LINE_BYTES if fields.tells_of_trouble(name) else 0
            return self._cell(cell, max(width, least, widths.get(name, 0)))

        text = layout.row(row, written)
        is_named = any(map(fields.is_a_name, widths))
        for name in sorted(cells, key=lambda name: -worths[name]):
            is_its_name = not is_named and fields.is_a_name(name)
            if name not in widths and cells[name] not in fields.EMPTY and (len(text) < room or is_its_name):
                text += b"|%s=%s" % (name.encode(), written(name, cells[name]))
                is_named |= is_its_name
        return text

    def _widened(self, name: str, cell: bytes, width: int) -> int:
        """Room that no whole column could use goes to the prose of the first rows."""
        if 0 < len(cell) - width <= self._spare and len(cell) <= 2 * TEXT_BYTES and fields.is_prose(name):
            self._spare -= len(cell) - width
            return len(cell)
        return width

    def _cell(self, cell: bytes, width: int) -> bytes:
        if len(cell) <= width or fields.is_opaque(cell):
            return bare(cell)
        return clip(without_noise(cell), width, self._terms.pattern, opaque=width > LINE_BYTES)


def without_noise(cell: bytes) -> bytes:
    """A long string without its colours, and with only the innermost frame of each stack."""
    return _OUTER_FRAMES.sub(lambda stack: stack[1] + mark(len(stack[2])), _COLOUR.sub(b"", cell))


def _outermost(name: str, shown: dict[str, int]) -> str:
    """The widest object around a field of which no part is shown."""
    parts = name.split("/")
    prefixes = ("/".join(parts[:length]) for length in range(1, len(parts)))
    return next((prefix for prefix in prefixes if not any(each.startswith(f"{prefix}/") for each in shown)), name)
