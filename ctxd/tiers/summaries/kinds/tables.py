"""CSV and drawn or aligned tables: the header, what the columns hold, the first rows and the odd ones."""

import csv
import re
from collections import Counter
from collections.abc import Callable

from ctxd.tiers.summaries.columns import describe, odd_rows
from ctxd.tiers.summaries.failures import list_alarms
from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.progress import is_dull
from ctxd.tiers.summaries.rarity import keep_if_short
from ctxd.tiers.summaries.selection import Selection

Splitter = Callable[[bytes], list[bytes]]

_MAX_CELLS = 1_000_000
_MAX_COLUMNS = 100
_MAX_FILLER_ROWS = 600
_NOTE_CHARACTERS = 300
_LOG_SHARE = 0.75  # of the lines tell of progress in a log, however well they line up
_NO_NAME = re.compile(rb"(?<![\w.])\d|\w{4}\.(?: |$)")  # a number, or the end of a sentence
_WIDE_SPACE = re.compile(rb"  +")


def choose(output: Output) -> Selection | None:
    found = None if output.failed or len(output.sample) < 10 else _layout(output)
    if not found or (output.purpose == "job" and output.share(is_dull) >= _LOG_SHARE):
        return None
    split, header, names = found
    rows, strays = {}, []
    for at in range(header + 1, min(len(output.lines), _MAX_CELLS // len(names))):
        if len(cells := split(output.lines[at])) == len(names):
            rows[at] = cells
        elif output.lines[at].strip(b"+-=| "):
            strays.append(at)
    places = list(rows)
    columns = list(zip(*rows.values(), strict=True))
    selection = Selection.of(output, headed=False)
    selection.needs = lambda at: [header] if at > header else []
    list_alarms(output, selection)
    keep_if_short(output, selection)
    selection.want(header, 1)
    described = "; ".join(filter(None, map(describe, names, columns)))
    if described and output.bounds[-1] * len(names) <= _MAX_CELLS and not output.is_partial:
        cut = described if len(described) <= _NOTE_CHARACTERS else described[:_NOTE_CHARACTERS].rpartition("; ")[0]
        selection.notes[header] = f"{len(rows)} rows; {cut}"
    selection.want_run(places[:3], 0.75, 0.95)  # in a sorted table they are the answer
    selection.want_run(places, 0.45, 0.93)
    selection.want_run(places[:_MAX_FILLER_ROWS], 0.1, 1)
    selection.want_run(reversed(places), 0.3, 0.5)
    selection.want_run([*range(header), *strays], 0.5, 0.9)
    for row, worth in odd_rows(columns).items():
        selection.want(places[row], worth)
    selection.is_table = True
    return selection


def _layout(output: Output) -> tuple[Splitter, int, list[bytes]] | None:
    """How to split a row, where the header is, and its names."""
    for split in (_commas, _at(b"\t"), _at(b"|"), _at("│".encode()), _at(b";"), _aligned):
        width, times = Counter(map(len, map(split, output.sample[::3]))).most_common(1)[0]
        if 2 <= width <= _MAX_COLUMNS and times >= 0.75 * len(output.sample[::3]):
            for at, line in enumerate(output.lines[:8]):
                if len(names := split(line)) == width and line.strip(b"+-=| "):
                    if not _NO_NAME.search(line) and _are_names(names, split(output.sample[len(output.sample) // 2])):
                        return split, at, names
                    break
    return None


def _are_names(cells: list[bytes], row: list[bytes]) -> bool:
    if cells[0].endswith(b":"):
        return False  # a record's first field, with its value set off by spaces
    return len(set(cells)) >= len(cells) - 1 and max(map(len, cells)) <= 60 and not any(filter(row.__contains__, cells))


def _at(delimiter: bytes) -> Splitter:
    return lambda line: list(map(bytes.strip, line.split(delimiter, _MAX_COLUMNS)))


def _commas(line: bytes) -> list[bytes]:
    if b'"' not in line or b"," not in line or len(line) > 10_000:
        return line.split(b",", _MAX_COLUMNS)
    return [cell.encode("latin-1") for cell in next(csv.reader([line.decode("latin-1")]))]


def _aligned(line: bytes) -> list[bytes]:
    return _WIDE_SPACE.split(line.strip(), _MAX_COLUMNS)
