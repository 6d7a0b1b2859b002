"""JSON records as a table. A nested field is a column named by its pointer, and a nested list a table too."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress, count
from typing import Any

import msgspec

from ctxd.tiers.summaries.lazy import lazy

encode = msgspec.json.encode

_MIN_ROWS = 3
_MIN_KEYED_ROWS = 6
_MAX_DEPTH = 8
_MAX_COLUMNS = 400
_MAX_CELLS = 3_000_000
_FEW_KEYS = 30
# A large object that only some records have gets a table of its own, since its columns would be mostly empty.
_VARIANT_SHARE, _VARIANT_BYTES = 0.6, 100
_MOSTLY_ONE = 1.4  # records in a list, on average
_EXCEPTIONS_SHARE = 0.2  # of the rows may differ from a column's usual value
_MIN_COPY_BYTES = 200
_EMPTY_CELL_BYTES = 3  # it takes one, but is hard to read
_ABSENT = msgspec.Raw(b"")
_ODD_KEY = re.compile(r"[|=\x00-\x1f]|^[\d\[{]*$|^[\[{#]")
_ODD_LABEL = re.compile(r'[|/~\x00-\x1f]|^$|^[\[{"]')
_QUOTED_LABEL = re.compile(r'^"(?:[^"\\]|\\.)*"')
# A string needs no quotes unless it could pass for another type, or has an escape, a bar or a space at its edge.
_BARE = re.compile(rb'"(?![\s\[{"]|(?:-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null)")[^|\\]*+(?<! ")(?<=")')


class Grid:
    """`columns` holds each cell as JSON, and nothing where the record lacks the field."""

    def __init__(self, path: str, labels: Sequence[str], records: list[Any], owners: Sequence[int], depth: int) -> None:
        self.path = path  # from the outermost table, with `#` for each row's number
        self.labels = labels  # each row's pointer from there, except that an odd key is quoted
        self.owners = owners  # for each row, the row of the enclosing table
        self.is_keyed = False
        self.columns: dict[str, list[bytes]] = {}
        self.children: list[Grid] = []
        self._max_columns = min(_MAX_COLUMNS, max(_FEW_KEYS, _MAX_CELLS // len(records)))
        self._add("", records, depth)

    def family(self) -> Iterator["Grid"]:
        yield self
        for child in self.children:
            yield from child.family()

    def pointer_of(self, row: int) -> str:
        return _QUOTED_LABEL.sub(lambda key: token(msgspec.json.decode(key[0])), self.labels[row])

    def in_order(self, rows: Sequence[int] | None = None) -> Iterator[tuple["Grid", int]]:
        """Each row, followed by the rows that it holds."""
        for row in range(len(self.labels)) if rows is None else rows:
            yield self, row
            for child in self.children:
                yield from child.in_order(child.rows_by_owner.get(row, ()))

    @lazy
    def rows_by_owner(self) -> dict[int, list[int]]:
        rows: dict[int, list[int]] = {}
        for row, owner in enumerate(self.owners):
            rows.setdefault(owner, []).append(row)
        return rows

    def _add(self, name: str, cells: list[Any], depth: int) -> None:
        types = set(map(type, cells))
        if depth < _MAX_DEPTH and dict in types:
            cells = self._spread(name, cells, depth)
        if depth < _MAX_DEPTH and list in types:
            cells = self._nest(name, cells, depth)
        column = list(map(encode, cells))
        if any(column):
            self.columns[name[1:] or "#value"] = column

    def _spread(self, name: str, cells: list[Any], depth: int) -> list[Any]:
        """Gives each field of the objects a column, and returns the other cells."""
        objects = [cell if type(cell) is dict else {} for cell in cells]
        keys = dict.fromkeys(chain.from_iterable(objects))
        are_data = len(keys) > max(_FEW_KEYS, 3 * max(map(len, objects)))
        if not keys or are_data or len(self.columns) + len(keys) > self._max_columns or any(map(_ODD_KEY.search, keys)):
            return cells
        owners = list(compress(count(), objects))
        if len(owners) > _VARIANT_SHARE * len(cells) or len(encode(objects[owners[0]])) < _VARIANT_BYTES:
            for key in keys:
                self._add(f"{name}/{token(key)}", [each.get(key, _ABSENT) for each in objects], depth + 1)
        elif len(owners) >= _MIN_ROWS:
            labels = [self.labels[row] + name for row in owners]
            self.children.append(Grid(self.path + name, labels, list(filter(None, objects)), owners, depth + 1))
        else:
            return cells
        return [_ABSENT if each else cell for cell, each in zip(cells, objects, strict=True)]

    def _nest(self, name: str, cells: list[Any], depth: int) -> list[Any]:
        """Lays out the lists of records, and returns the other cells."""
        lists = [cell if type(cell) is list and _are_records(cell) else [] for cell in cells]
        total, holders = sum(map(len, lists)), sum(map(bool, lists))
        if not total:
            return cells
        first = int(total <= _MOSTLY_ONE * holders)  # then the first record is as good as a field
        if first:
            self._add(f"{name}/0", [each[0] if each else _ABSENT for each in lists], depth + 1)
        if places := [(row, at) for row, each in enumerate(lists) for at in range(first, len(each))]:
            labels = [f"{self.labels[row]}{name}/{at}" for row, at in places]
            records, owners = [lists[row][at] for row, at in places], [row for row, _ in places]
            self.children.append(Grid(f"{self.path}{name}/#", labels, records, owners, depth + 1))
        return [_ABSENT if each else cell for cell, each in zip(cells, lists, strict=True)]


def grid_of(value: Any) -> Grid | None:
    if type(value) is list and len(value) >= _MIN_ROWS:
        if _are_records(value) or all(type(each) is list and _are_records(each) for each in value):
            return Grid("#", list(map(str, range(len(value)))), value, (), 0)
    elif type(value) is dict and len(value) >= _MIN_KEYED_ROWS and _are_records(records := list(value.values())):
        holders = Counter(chain.from_iterable(records))
        are_alike = len(holders) * len(records) <= 4 * holders.total() or max(holders.values()) >= 0.9 * len(records)
        if are_alike:
            grid = Grid("#", [encode(key).decode() if _ODD_LABEL.search(key) else key for key in value], records, (), 0)
            grid.is_keyed = True
            return grid
    return None


class Layout:
    """Some columns of a grid as text. A column that seldom varies is stated once, and a row names its exceptions."""

    def __init__(self, grid: Grid, names: list[str]) -> None:
        self.grid = grid
        self.usual = {name: cell for name in names if (cell := usual_cell(name, grid.columns[name])) is not None}
        self.named: list[str] = []
        self.copies: dict[str, str] = {}  # columns that repeat an earlier one
        firsts: dict[tuple[bytes, ...], str] = {}
        for name in (name for name in names if name not in self.usual):
            column = grid.columns[name]
            first = firsts.setdefault(tuple(column[:_FEW_KEYS]), name)
            if first != name and grid.columns[first] == column and sum(map(len, column)) > _MIN_COPY_BYTES:
                self.copies[name] = first
            else:
                self.named.append(name)

    def header(self, pointer: str, write: Callable[[str, bytes], bytes] = lambda _, cell: bare(cell)) -> list[bytes]:
        grid = self.grid
        rows = f"{len(grid.labels)} {'keyed ' * grid.is_keyed}rows at {pointer}/{grid.path}"
        lines = [f"[{rows}: {'|'.join(['#', *self.named])}]".encode()]
        if stated := [name.encode() + b"=" + write(name, cell) for name, cell in self.usual.items() if cell]:
            lines.append(b"[unless a row says otherwise: %s]" % b"|".join(stated))
        if self.copies:
            lines.append(f"[in every row: {'|'.join(map(' equals '.join, self.copies.items()))}]".encode())
        return lines

    def row(self, row: int, write: Callable[[str, bytes], bytes] = lambda _, cell: bare(cell)) -> bytes:
        columns = self.grid.columns
        cells = [self.grid.labels[row].encode(), *(write(name, columns[name][row]) for name in self.named)]
        for name, usual in self.usual.items():
            if columns[name][row] != usual:
                cells.append(name.encode() + b"=" + write(name, columns[name][row]))
        return b"|".join(cells)


def usual_cell(name: str, column: list[bytes]) -> bytes | None:
    """The value, or the absence, that is shorter to state once than in every row."""
    cell, times = Counter(column).most_common(1)[0]
    others = len(column) - times
    if cell and others > _EXCEPTIONS_SHARE * len(column):
        return None
    return cell if others * (len(name) + 1) < (times - 1) * (len(cell) + 1 if cell else _EMPTY_CELL_BYTES) else None


def bare(cell: bytes) -> bytes:
    return cell[1:-1] if cell[:1] == b'"' and _BARE.fullmatch(cell) else cell


def token(key: str | int) -> str:
    """A key as it stands in a JSON pointer."""
    return str(key).replace("~", "~0").replace("/", "~1")


def at_pointer(pointer: str, text: bytes) -> bytes:
    return pointer.encode() + b": " + text if pointer else text


def _are_records(values: list[Any]) -> bool:
    return set(map(type, values)) == {dict} and all(values)
