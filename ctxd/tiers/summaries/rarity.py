"""Prefers the lines that break an output's routine, and keeps one example of each routine."""

import math
from collections import Counter, defaultdict
from itertools import compress, count, islice, repeat
from operator import eq

from ctxd.tiers.summaries.alarms import has_passed
from ctxd.tiers.summaries.columns import odd_rows
from ctxd.tiers.summaries.output import RULE, Output, indent_of, once
from ctxd.tiers.summaries.selection import Selection
from ctxd.tiers.summaries.variants import families

_SHORT_BYTES = 3500
_MAX_RARE = 200
_MAX_ROUTINES = 8
_MAX_VARIANTS = 40
_MAX_PLACED = 12
_RECORD_LINES = 30
_ODD_ENOUGH = 0.58  # below this a value is one of many rare ones, and so just a name
_MAX_COMPARED = 20_000
_FIELDS = bytes.maketrans(b'",=[]()|{}<>', b" " * 12)


def rare_lines(output: Output) -> list[int]:
    """A line is rare if its punctuation is, or if its words are in a template whose words seldom vary."""
    sizes = output.skeleton_counts
    total = sizes.total()
    skeletons, times = output.skeletons, output.shape_counts
    firsts = {shape: at for shape, at in output.first_of_shape.items() if shape}
    variety = Counter(map(skeletons.__getitem__, firsts.values()))
    few = max(2, total // 200)
    most_times = {
        skeleton: math.inf if sizes[skeleton] <= few else min(few, sizes[skeleton] / shapes / 5)
        for skeleton, shapes in variety.items()
    }
    return sorted(at for shape, at in firsts.items() if times[shape] <= most_times[skeletons[at]])


def choose_rare(output: Output, selection: Selection, scale: float) -> None:
    rare = rare_lines(output)
    surprise = (1 - len(rare) / max(1, output.skeleton_counts.total())) ** 3 / (1 + len(rare) / 100)
    lines = ((at, output.lines[at][:400]) for at in rare[:: len(rare) // _MAX_RARE + 1])
    telling = [at for at, line in lines if line.strip(RULE) and not has_passed(line)]
    ranked = selection.varied((scale * (0.12 + 0.42 * surprise), at) for at in _fold(output, selection, telling))
    for worth, at in ranked:
        selection.want(at, worth)
    if len(ranked) <= _MAX_PLACED:
        for worth, at in ranked:
            _place(output, selection, at, worth)


def _fold(output: Output, selection: Selection, rare: list[int]) -> list[int]:
    """Of the sentences that are rare only by a name, one stands for all."""
    sentences = {
        output.shapes[at]: at
        for at in rare
        if len(output.lines[at]) > 50 and output.skeleton_counts[output.skeletons[at]] >= 20
    }
    folded: set[int] = set()
    for family in families(sentences):
        if len(family) > 3:
            members = [sentences[shape] for shape in family]
            selection.alike(members)
            folded.update(members[1:])
    return [at for at in rare if at not in folded]


def _place(output: Output, selection: Selection, at: int, worth: float) -> None:
    """An odd field needs the start of its record: the less indented line above, or what follows a blank or a rule."""
    if len(output.lines[at]) > 80:
        return
    depth = indent_of(output.lines[at])
    for above in range(at - 1, max(at - _RECORD_LINES, -1), -1):
        line = output.lines[above]
        is_edge = not line or b"---" in line
        if is_edge or indent_of(line) < depth:
            start = above + is_edge
            if start < at and output.shape_counts[output.shapes[above]] >= 8:
                selection.want(start, 0.9 * worth, at)
            return


def keep_if_short(output: Output, selection: Selection) -> None:
    """Names cannot be guessed, so a short list of them is worth more than the bytes that cutting it saves."""
    if len(output.text) <= _SHORT_BYTES and len(output.shape_counts) >= 0.7 * len(output.lines):
        selection.spend = 12
        selection.want_run(range(len(output.lines)), 0.3, 1)


def choose_routines(output: Output, selection: Selection) -> None:
    """An example of each common line with its count."""
    common = [shape for shape, times in output.shape_counts.most_common(_MAX_VARIANTS) if shape and times > 2]
    for family in families(common)[:_MAX_ROUTINES]:
        if sum(map(output.shape_counts.__getitem__, family)) >= max(5, len(output.lines) // 25):
            members = list(compress(count(), map(set(family).__contains__, output.shapes)))
            selection.want(members[0], 0.22)
            selection.alike(members)


def choose_odd_fields(output: Output, selection: Selection) -> None:
    """Treats the `key: value` lines of each key as a column, to find the record with an odd value."""
    by_key: dict[bytes, dict[int, bytes]] = defaultdict(dict)
    for at, line in enumerate(output.lines[:_MAX_COMPARED]):
        key, colon, value = line.partition(b": ")
        if colon:
            by_key[key][at] = value.strip()
    for values in by_key.values():
        places = list(values)
        for row, worth in odd_rows([list(values.values())]).items():
            selection.want(places[row], worth)


def choose_odd_values(output: Output, selection: Selection) -> None:
    for at, worth in _odd_values(output):
        selection.want(at, worth)
        _place(output, selection, at, worth)


@once
def _odd_values(output: Output) -> list[tuple[int, float]]:
    """Treats the lines of each common template as a table, to find an odd word, number or word count."""
    found: list[tuple[int, float]] = []
    for skeleton, times in output.skeleton_counts.most_common(_MAX_ROUTINES):
        if times < max(20, len(output.lines) // 25):
            break
        by_width = defaultdict(list)
        for at in islice(compress(count(), map(eq, output.skeletons, repeat(skeleton))), _MAX_COMPARED):
            fields = output.lines[at][:600].translate(_FIELDS).split()
            by_width[len(fields)].append((at, fields))
        strays = [rows[0][0] for rows in by_width.values() if len(rows) == 1]
        odd = dict.fromkeys(strays, 0.75) if len(strays) <= 3 and times >= 50 else {}
        for rows in by_width.values():
            if len(rows) >= 20 and not has_passed(output.lines[rows[0][0]][:400]):
                columns = zip(*(fields for _, fields in rows), strict=True)
                odd |= {rows[row][0]: worth for row, worth in odd_rows(columns).items()}
        for at, worth in odd.items():
            if worth >= _ODD_ENOUGH and not has_passed(output.lines[at][:400]):
                found.append((at, 0.55 * worth))
    return found
