"""JSON without its padding, and its lists of records as tables."""

from typing import Any

from ctxd.tiers.summaries.json.grid import Layout, at_pointer, encode, token
from ctxd.tiers.summaries.json.source import Source

_MAX_DEPTH = 12
_MIN_BYTES = 300  # a smaller value gains nothing from a table
_TABLE_SHARE = 0.9  # JSON is the more familiar, so a table must be clearly shorter


class _TooLarge(Exception):
    pass


def fold(source: Source, max_bytes: int) -> list[bytes] | None:
    """None as soon as one table is plainly over `max_bytes`."""
    try:
        return [*source.before, *source.captions, *_lines(source, "", source.value, 0, max_bytes), *source.after]
    except _TooLarge:
        return None


def _lines(source: Source, pointer: str, value: Any, depth: int, max_bytes: int) -> list[bytes]:
    encoded = encode(value)
    plain = [at_pointer(pointer, encoded)]
    if len(encoded) < _MIN_BYTES or depth == _MAX_DEPTH or not isinstance(value, dict | list):
        return plain
    if grid := source.grid(value):
        layouts = {each: Layout(each, list(each.columns)) for each in grid.family()}
        cells = (layout.grid.columns[name] for layout in layouts.values() for name in layout.named)
        if sum(sum(map(len, column)) - len(column) for column in cells) > max_bytes:
            raise _TooLarge
        lines = [line for layout in layouts.values() for line in layout.header(pointer)]
        lines += [layouts[each].row(row) for each, row in grid.in_order()]
    elif isinstance(value, dict) and all(key.isprintable() and ": " not in key for key in value):
        lines = _members(source, pointer, value, depth, max_bytes)
    elif isinstance(value, list) and all(isinstance(member, dict | list) for member in value):
        lines = [at_pointer(pointer, b"[%d items]" % len(value))]
        lines += [
            line
            for at, member in enumerate(value)
            for line in _lines(source, f"{pointer}/{at}", member, depth + 1, max_bytes)
        ]
    else:
        return plain
    return lines if sum(map(len, lines)) + len(lines) < _TABLE_SHARE * len(encoded) else plain


def _members(source: Source, pointer: str, value: dict[str, Any], depth: int, max_bytes: int) -> list[bytes]:
    """One line for the members that hold no table, and then the others."""
    laid_out = {
        key: _lines(source, f"{pointer}/{token(key)}", member, depth + 1, max_bytes) for key, member in value.items()
    }
    rest = {key: value[key] for key, lines in laid_out.items() if len(lines) == 1}
    others = [line for lines in laid_out.values() if len(lines) > 1 for line in lines]
    return [at_pointer(pointer, encode(rest)), *others] if rest else others
