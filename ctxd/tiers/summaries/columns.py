"""Finds the odd records among many alike, and says what their columns hold."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, count, islice
from math import isfinite

from ctxd.tiers.summaries.vocabulary import BAD_STATES

_MIN_ROWS = 8
_MAX_LABELS = 6
_SCALES = {b"k": 1e3, b"K": 1e3, b"M": 1e6, b"G": 1e9, b"T": 1e12}


def odd_rows(columns: Iterable[Sequence[bytes]]) -> dict[int, float]:
    """The worth of rows with a rare value, a bad state or an outlying number."""
    worth: dict[int, float] = {}
    for column in columns:
        if len(column) < _MIN_ROWS:
            continue
        counts = Counter(column)
        if len(counts) == 1:
            continue
        odd = _rare(counts, len(column)) | _outlying(counts, len(column))
        if len(counts) <= 50:
            odd |= {value: 0.85 for value in counts if value.strip(b'" ').lower() in BAD_STATES}
        repeats: Counter[bytes] = Counter()
        for row in islice(compress(count(), map(odd.__contains__, column)), 500):
            value = column[row]
            here = odd[value] / (1 + repeats[value] / 3)
            repeats[value] += 1
            worth[row] = min(0.95, max(here, worth[row]) + 0.05) if row in worth else here
    return worth


def describe(name: bytes, column: Sequence[bytes]) -> str | None:
    """The count of each value if there are few, else the range if they are numbers."""
    counts = Counter(column)
    label = _text(name)
    if 1 < len(counts) <= min(_MAX_LABELS, len(column) // 3) and max(map(len, counts)) <= 24:
        return f"{label}: " + ", ".join(f"{_text(value) or '(none)'} ×{times}" for value, times in counts.most_common())
    numbers = _numbers(counts)
    if len(numbers) > 1 and len(numbers) >= 0.9 * len(counts):
        return f"{label}: {_text(numbers[0][1])} to {_text(numbers[-1][1])}"
    return None


def _text(value: bytes) -> str:
    return value.strip(b'" \x01')[:40].decode(errors="ignore")


def _rare(counts: Counter[bytes], rows: int) -> dict[bytes, float]:
    """Rare values, in a column where being rare is itself rare."""
    if len(counts) > rows // 3:
        return {}
    usual = sum(times * times for times in counts.values()) / rows  # how often a typical row's value occurs
    rare = [value for value, times in counts.items() if times <= max(1, rows // 25) and times * 7 <= usual]
    if sum(map(counts.__getitem__, rare)) > max(2, rows // 8):
        return {}
    return dict.fromkeys(rare, 0.4 + 0.4 / (1 + len(rare) / 8))


def _outlying(counts: Counter[bytes], rows: int) -> dict[bytes, float]:
    numbers = _numbers(counts)
    if len(numbers) < _MIN_ROWS:
        return {}
    margin = max(1, len(numbers) // 20)
    low, high = numbers[margin][0], numbers[-1 - margin][0]
    reach = 2 * (high - low)
    ends = ((numbers[0], numbers[1]), (numbers[-1], numbers[-2])) if len(numbers) >= 30 else ()
    odd = {value: 0.6 for (number, value), (neighbour, _) in ends if abs(number - neighbour) > reach / 4}
    odd |= {value: 0.7 for number, value in numbers[-margin:][-3:] if number > high + reach}
    odd |= {value: 0.7 for number, value in numbers[:margin][:3] if number < low - reach or number < 0 <= low}
    if 0 < len(counts) - len(numbers) <= 3:
        others = counts.keys() - {value for _, value in numbers}
        odd |= {value: 0.6 for value in others if counts[value] <= max(1, rows // 25)}
    return odd


def _numbers(values: Iterable[bytes]) -> list[tuple[float, bytes]]:
    """The values that are numbers, in order; none if more than a few are not."""
    numbers, others = [], 0
    for value in values:
        try:
            digits = value.rstrip(b"ms%KMGTkiB")
            number = float(digits)
            if digits != value:
                number *= _SCALES.get(value[len(digits) :][:1], 1)
        except ValueError:
            number = float("nan")
        if isfinite(number):
            numbers.append((number, value))
        elif (others := others + 1) > 3:
            return []
    return sorted(numbers)
