"""Which parts of a huge output are read at all. This bounds the time and memory of everything after it."""

import re
from itertools import islice

from ctxd.tiers.summaries.vocabulary import FAILURE_STEMS, FAILURE_WORDS, TROUBLE_WORDS, WARNING_WORDS, stems

MAX_READ_BYTES = 8 << 20
_MAX_PIECED_BYTES = 2 << 20
_MAX_READ_LINES = 500_000
_END_BYTES = 256 << 10
_SLICES = 48
_BEFORE_BYTES, _AFTER_BYTES = 500, 1500
_MAX_FILES = 1000
_MAX_AROUND = 12  # for each slice
# "error:" is looked for apart from "error", so that a routine "0 errors" does not hide it.
_STEMS = [
    *(f"{word}:".encode() for word in FAILURE_WORDS),
    *FAILURE_STEMS,
    *stems(TROUBLE_WORDS),
    *stems(WARNING_WORDS),
]
_LOWER_STEMS = {stem.lower() for stem in _STEMS}


def stretches(data: bytes, *, whole_lines: bool) -> list[tuple[int, int]]:
    """All of `data` if that is affordable; else its ends, and the surroundings of failures from all over the rest."""
    size = len(data)
    limit = MAX_READ_BYTES if whole_lines else _MAX_PIECED_BYTES
    if size <= 2 * _END_BYTES or (size <= limit and data.count(b"\n") <= _MAX_READ_LINES):
        return [(0, size)]
    wanted = [(0, _END_BYTES), (size - _END_BYTES, size)]
    step = size // _SLICES + 1
    for start in range(0, size, step):
        hits = _failures(data, start, start + step + _AFTER_BYTES)
        wanted += [(max(0, hit - _BEFORE_BYTES), min(size, hit + _AFTER_BYTES)) for hit in hits]
    if whole_lines:  # so that one huge file in a diff hides no other
        files = islice(re.finditer(rb"\ndiff --git ", data), _MAX_FILES)
        wanted += [(file.end(), min(size, file.end() + _AFTER_BYTES)) for file in files]
    merged: list[tuple[int, int]] = []
    done = 0
    for start, stop in sorted(wanted):
        if stop <= done:
            continue
        if whole_lines:
            start = data.rfind(b"\n", done, max(start, done)) + 1
            stop = end if (end := data.find(b"\n", stop)) >= 0 else size
        if merged and start <= done + 1:
            start = merged.pop()[0]
        merged.append((start, stop))
        done = stop
    return merged


def _failures(data: bytes, start: int, stop: int) -> list[int]:
    """Where each word of failure first occurs. Most words are absent, which the distinct lines show much sooner."""
    distinct = b"\n".join(set(data[start:stop].translate(None, b"0123456789").split(b"\n")))
    present = set(filter(distinct.lower().__contains__, _LOWER_STEMS))
    hits = (data.find(stem, start, stop) for stem in _STEMS if stem.lower() in present)
    return [hit for hit in hits if hit >= 0][:_MAX_AROUND]
