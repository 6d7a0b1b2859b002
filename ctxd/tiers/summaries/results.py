"""The answer within a log: lines that share a form but differ in their names, such as coverage or benchmarks."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, count, islice, takewhile
from operator import itemgetter
from typing import Literal, NamedTuple

from ctxd.tiers.summaries.output import RED, RULE, Output, indent_of, once
from ctxd.tiers.summaries.progress import dull_shapes, is_a_meter, is_activity, is_dull
from ctxd.tiers.summaries.selection import Selection

_MIN_ROWS = 6
_ROWS_A_NAME = 8  # lines with fewer names than one in so many repeat each other
_MAX_UNNAMED_ROWS = 300  # of a table whose rows differ only in their numbers
_MAX_ROWS_OF_FEW_NAMES = 2000  # or that gives each name many times
_MAX_LIST_BYTES = 40_000  # too little of a longer list would fit to be of use
_WHOLE_LIST_BYTES = 9000  # a list adds to the room only if it can then be shown whole
_MAX_SHAPES = 3000  # the last ones, since results come at the end
_MAX_ROWS = 3000
_MAX_ROW_BYTES = 400
_WIDE_ROW_BYTES = 100  # wider rows lose their padding, if they would not all fit
_FORM_WORDS = 4
_SAMPLE_ROWS = 12
_BORDER_LINES = 3  # a title, a header and a rule above a table; a rule and a total below it
_MAX_DETAIL_LINES = 8
_WORD_STARTS = (string.ascii_letters + "_./@").encode()
_TO_FORM = bytes.maketrans(_WORD_STARTS + string.digits.encode(), b"w" * len(_WORD_STARTS) + b"0" * 10)
_INITIAL = itemgetter(0)
_CELL = re.compile(rb"(?:\t|  |[|\x82] ?)(\d[\d.]*+)")  # 0x82 ends a drawn bar
_MEASURE = re.compile(rb"\d(?: ?(?:%|(?:[num]|\xc2\xb5)?s\b|sec|[kKMG]i?B\b)|\t|  )|(?<!\S)\d+\.\d+,?(?!\S)")
_TIME_OF_DAY = re.compile(rb":\d\d:\d\d")
_PERCENTAGE = re.compile(rb"(\d++(?:\.\d+)?) ?%")
_NUMBER = re.compile(rb"\d+(?:\.\d+)?")


class Results(NamedTuple):
    measured: list[int]  # rows that give a count, a size, a time or a share, the most needed first
    listed: list[int]  # other lines of one form, each with a name of its own
    size: int  # in bytes, of those that add to a log's room


def choose(output: Output, selection: Selection, room: int) -> None:
    """Gives the results all the room that is left."""
    found = of(output)
    selection.rest = found.measured if selection.has_failed or selection.is_table else found.measured + found.listed
    selection.results_bytes = found.size
    if selection.is_log and found.size > max(room, _WIDE_ROW_BYTES * len(found.measured)):
        selection.unpadded = set(found.measured)
        selection.narrow |= selection.unpadded


@once
def of(output: Output) -> Results:
    if output.failed and output.has_steps:
        return Results([], [], 0)  # the cause is what is wanted of it
    measured: set[bytes] = set()
    listed: list[int] = []
    for shapes in _families(output):
        sort = _sort_of(output, shapes)
        if sort == "measured":
            measured.update(shapes)
        elif sort == "listed":
            listed += map(output.first_of_shape.__getitem__, shapes)
    table = list(compress(count(), map(measured.__contains__, output.shapes))) if measured else []
    ranked = [*_borders(output, table), *_with_details(output, _most_needed_first(output, table))]
    size, list_size = (sum(len(output.lines[at]) + 1 for at in each) for each in (table, listed))
    may_be_complete = list_size <= _WHOLE_LIST_BYTES and not output.failed
    return Results(list(dict.fromkeys(ranked)), sorted(listed), size + list_size * may_be_complete)


def _families(output: Output) -> Iterable[list[bytes]]:
    """The shapes of each form. A form says which of a line's first words are names, numbers or signs."""
    families: dict[bytes, list[bytes]] = defaultdict(list)
    lines, dull = output.lines, dull_shapes(output)
    for shape, at in islice(output.first_of_shape.items(), _MAX_SHAPES):
        if shape and shape not in dull and not _TIME_OF_DAY.search(lines[at], 0, 60):
            words = lines[at][:_MAX_ROW_BYTES].translate(_TO_FORM, RED).split(None, _FORM_WORDS)
            families[bytes(map(_INITIAL, words[:_FORM_WORDS]))].append(shape)
    return families.values()


def _sort_of(output: Output, shapes: list[bytes]) -> Literal["measured", "listed"] | None:
    """What sort of result the lines of one form are, if any."""
    rows = sum(map(output.shape_counts.__getitem__, shapes))
    is_named = len(shapes) >= max(_MIN_ROWS, rows / _ROWS_A_NAME)
    most_rows = _MAX_ROWS_OF_FEW_NAMES if len(shapes) >= _MIN_ROWS else _MAX_UNNAMED_ROWS
    if rows < _MIN_ROWS or (rows > most_rows and not is_named):
        return None
    places = list(map(output.first_of_shape.__getitem__, shapes))
    sample = [output.lines[at][:_MAX_ROW_BYTES].strip() for at in places[:: len(places) // _SAMPLE_ROWS + 1]]
    if _most(_is_aligned, sample):
        return None if _most(is_a_meter, sample) else "measured"
    if not is_named or _most(is_activity, sample):
        return None
    if _most(lambda line: _CELL.search(line) or _MEASURE.search(line), sample):
        return "measured"
    return "listed" if not _most(_is_a_sentence, sample) and _is_a_list(output, places) else None


def _most(test: Callable[[bytes], object], sample: list[bytes]) -> bool:
    return 2 * len(list(filter(test, sample))) >= len(sample)


def _is_aligned(line: bytes) -> bool:
    return len(_CELL.findall(line)) >= 2


def _is_a_sentence(line: bytes) -> bool:
    """Such as the title of a test that passed."""
    words = line.split()[:_FORM_WORDS]
    return len(words) > 1 and all(map(bytes.isalpha, words))


def _is_a_list(output: Output, places: list[int]) -> bool:
    """Most of its lines have the same punctuation, and it is not too long."""
    marks = Counter(output.skeletons[at].translate(None, b"./") for at in places)
    return 2 * max(marks.values()) >= len(places) and sum(len(output.lines[at]) for at in places) <= _MAX_LIST_BYTES


def _borders(output: Output, rows: list[int]) -> Iterator[int]:
    """The lines around each run of rows, which hold its header, its total, and any row of another form."""
    inside = set(rows)

    def is_border(at: int) -> bool:
        return 0 <= at < len(output.lines) and at not in inside and bool(output.lines[at].strip())

    for at in rows:
        for step in (-1, 1):
            if at + step not in inside and inside.issuperset((at - step, at - 2 * step)):
                for border in takewhile(is_border, range(at + step, at + step * (1 + _BORDER_LINES), step)):
                    if output.lines[border].strip(RULE) and not is_dull(output.lines[border][:_MAX_ROW_BYTES]):
                        yield border


def _with_details(output: Output, rows: list[int]) -> Iterator[int]:
    """Each row, and the lines that are indented under it."""
    lines = output.lines
    for at in rows[:_MAX_ROWS]:
        yield at
        for below in range(at + 1, min(len(lines), at + 1 + _MAX_DETAIL_LINES)):
            if indent_of(lines[below]) <= indent_of(lines[at]) + 1 or is_dull(lines[below][:_MAX_ROW_BYTES]):
                break
            yield below


def _most_needed_first(output: Output, rows: list[int]) -> list[int]:
    """The lowest coverage. In any other table, one row of each name comes before its repeats."""
    if rows and (b"overage" in output.text or b"Cover" in output.text or "cov" in (output.focus.command or "")):
        return sorted(rows, key=lambda at: _coverage(output.lines[at][:_MAX_ROW_BYTES]))
    names = {at: _CELL.split(output.lines[at][:_MAX_ROW_BYTES], 1)[0].strip() or at for at in rows[:_MAX_ROWS]}
    firsts = {name: at for at, name in reversed(names.items())}
    return sorted(names, key=lambda at: firsts[names[at]] != at)


def _coverage(row: bytes) -> float:
    share = _PERCENTAGE.search(row) or _CELL.search(row)
    return float(number[0]) if share and (number := _NUMBER.match(share[1])) else 100
