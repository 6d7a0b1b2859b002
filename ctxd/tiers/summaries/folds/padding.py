"""A table without the spaces that align its columns and the length of its rules."""

import re
from collections import Counter
from itertools import repeat

_MIN_ROWS = 5
_ROWS_SHARE = 0.8
_PADDING = re.compile(rb"(?<=\S)  +")
_RULE = re.compile(r"(-|=|─){4,}".encode())
_ONLY_RULES = re.compile(r"(?:[-=+|: ]|[\xe2][\x94\x95].)+".encode("latin-1"), re.DOTALL)


def may_fold(sample: list[bytes]) -> bool:
    padded = [line for line in sample if b"  " in line.strip()]
    if not 2 * len(padded) >= len(sample) >= _MIN_ROWS:
        return False
    cells = (line.count(b"|") + line.count("│".encode()) or len(_PADDING.findall(line.strip())) for line in padded)
    return 3 * max(Counter(cells).values()) >= 2 * len(padded)


def fold(lines: list[bytes]) -> list[bytes] | None:
    filled = [line for line in lines if not _ONLY_RULES.fullmatch(line) and line.strip()]
    if len(filled) < _MIN_ROWS:
        return None
    for bar in (b"|", "│".encode()):
        bars, times = Counter(map(bytes.count, filled, repeat(bar))).most_common(1)[0]
        if bars >= 2 and not filled[0].startswith(b"#") and times >= _ROWS_SHARE * len(filled):
            return [_drawn(line, bar, bars) for line in lines]
    # Without bars, only its place shows which column a cell is in, so no row may lack one.
    gaps = (len(_PADDING.findall(line.strip())) for line in filled)
    first = next(gaps)
    return list(map(without_padding, lines)) if first and all(map(first.__eq__, gaps)) else None


def without_padding(line: bytes) -> bytes:
    return _PADDING.sub(b"  ", line.rstrip())


def _drawn(line: bytes, bar: bytes, bars: int) -> bytes:
    if _ONLY_RULES.fullmatch(line):
        return _RULE.sub(rb"\1\1\1", line)
    return bar.join(map(bytes.strip, line.split(bar))) if line.count(bar) == bars else line
