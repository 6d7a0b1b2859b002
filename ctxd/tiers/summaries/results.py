"""The answer within a log: lines that share a form but differ in their names, such as coverage or benchmarks."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress, count, islice, takewhile
from operator import itemgetter
from typing import NamedTuple

from ctxd.tiers.summaries.output import RED, RULE, Output, indent_of, once
from ctxd.tiers.summaries.progress import dull_shapes, is_dull
from ctxd.tiers.summaries.selection import Selection

_MIN_ROWS = 6
_ROWS_A_NAME = 8  # lines with fewer names than one in so many repeat each other
_MAX_UNNAMED_ROWS = 300  # of a table whose rows differ only in their numbers
_MAX_LIST_BYTES = 40_000  # too little of a longer list would fit to be of use
_WHOLE_LIST_BYTES = 9000  # a list adds to the room only if it can then be shown whole
_MAX_SHAPES = 3000  # the last ones, since results come at the end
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
_ACTIVITY = re.compile(
    rb"(?:\W*+(?:\[[^\]]*+\]|#?\d\S*+) )*+\W*+"  # after a level, a counter or a time
    rb"(?:[A-Za-z]+(?:ing|ed)|[Bb]uilt|Task|Step|CC|CXX|LD|AR|GEN|g?cc|[gc]\+\+|clang\S*|libtool|make\S*|npm|go)[ :]"
    rb"|.*?(?:[Ww]arn|WARN|ing(?: \w+)?\.\.\.)"
)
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
        if (rows := sum(map(output.shape_counts.__getitem__, shapes))) < _MIN_ROWS:
            continue
        places = list(map(output.first_of_shape.__getitem__, shapes))
        example = output.lines[places[0]][:_MAX_ROW_BYTES].strip()
        is_named = len(shapes) >= max(_MIN_ROWS, rows / _ROWS_A_NAME)
        cells = len(_CELL.findall(example))
        if cells >= 2 and (is_named or rows <= _MAX_UNNAMED_ROWS):
            measured.update(shapes)
        elif is_named and not _tells_of_activity(output, places):
            if cells or _MEASURE.search(example):
                measured.update(shapes)
            elif _is_a_list(output, places):
                listed += places
    table = list(compress(count(), map(measured.__contains__, output.shapes))) if measured else []
    ranked = [*_borders(output, table), *_with_details(output, _lowest_coverage_first(output, table))]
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


def _tells_of_activity(output: Output, places: list[int]) -> bool:
    """`Copying a`, `CC a.o` and warnings name things too, but answer nothing."""
    sample = places[:: len(places) // _SAMPLE_ROWS + 1]
    return 2 * sum(bool(_ACTIVITY.match(output.lines[at], 0, 200)) for at in sample) >= len(sample)


def _is_a_list(output: Output, places: list[int]) -> bool:
    """Most of its lines have the same punctuation. Not so plain sentences, such as the titles of passed tests."""
    words = output.lines[places[0]].split()[:_FORM_WORDS]
    if len(words) > 1 and all(map(bytes.isalpha, words)):
        return False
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
    for at in rows[:_MAX_SHAPES]:
        yield at
        for below in range(at + 1, min(len(lines), at + 1 + _MAX_DETAIL_LINES)):
            if indent_of(lines[below]) <= indent_of(lines[at]) + 1 or is_dull(lines[below][:_MAX_ROW_BYTES]):
                break
            yield below


def _lowest_coverage_first(output: Output, rows: list[int]) -> list[int]:
    def coverage(at: int) -> float:
        line = output.lines[at][:_MAX_ROW_BYTES]
        share = _PERCENTAGE.search(line) or _CELL.search(line)
        return float(number[0]) if share and (number := _NUMBER.match(share[1])) else 100

    is_coverage = rows and (b"over" in output.text or "cov" in (output.focus.command or ""))
    return sorted(rows, key=coverage) if is_coverage else rows
