"""Spends a budget on the lines worth most, and writes them in order with every gap marked."""

from bisect import bisect_left
from collections import defaultdict
from heapq import heapify, heappop, heappush
from itertools import pairwise

from ctxd.tiers.summaries.clipping import clip
from ctxd.tiers.summaries.folds.padding import without_padding
from ctxd.tiers.summaries.output import HOLE, RED
from ctxd.tiers.summaries.selection import Selection

_MAX_MISSES = 12
_SHORT_BYTES = 36  # a gap of no more than this is shown rather than marked
_HOLE_BYTES = 60
_PLAIN_BYTES = 120  # a longer line is marked down
_NARROW_BYTES, _MINOR_BYTES, _WIDE_BYTES = 130, 260, 520  # what a line is clipped to
_ONE_OF_MANY_BYTES = 170
_MAJOR = 0.5  # a line that is worth this much gets the full width
_REPEAT = 0.6  # what is left of a line's worth once its like is shown
_MAX_BULK_BYTES, _BULK_OF_CONTEXT, _BULK_OF_EVENT = 420, 400, 1000
_COUNT_BYTES = len("[+1000000 similar]\n")
_MIN_OVERVIEW_ROOM = 1000


def render(selection: Selection, usual_bytes: int, max_bytes: int, *, keep_ends: bool) -> str:
    """A line of worth w is added only while the page is within 2w times `usual_bytes`, so filler stops early."""
    opening = ""
    for overview in selection.overview if max_bytes >= _MIN_OVERVIEW_ROOM else ():
        opening += overview(max_bytes - len(opening.encode()))
    max_bytes -= len(opening.encode())
    page = _Page(selection, max_bytes)
    for at in _ends(selection) if keep_ends and selection.keeps_ends else ():
        page.fit(at, selection.worth.get(at, 0), max_bytes)
    _spend(page, selection, usual_bytes, max_bytes)
    page.close_holes(max_bytes)
    _fill(page, selection, max_bytes)
    # Quoted text must not pass for the edge of a summary.
    return (opening + page.write()).replace("[ctxd: ", "(ctxd: ")


def _spend(page: "_Page", selection: Selection, usual_bytes: int, max_bytes: int) -> None:
    lines = selection.lines
    queue = [
        (-worth if len(lines[at]) <= _PLAIN_BYTES else -worth / _bulk(selection, at), at, False)
        for at, worth in selection.worth.items()
    ]
    heapify(queue)
    waiting = defaultdict(list)
    seen = set()
    misses = 0
    while queue and misses < _MAX_MISSES:
        priority, at, repeated = entry = heappop(queue)
        line, explained = lines[at], selection.explains.get(at)
        if at in page.shown or line == HOLE:
            continue
        if explained is not None and explained not in page.shown:
            waiting[explained].append(entry)
        elif len(line) > _SHORT_BYTES and not repeated and line.strip() in seen:
            heappush(queue, (priority * _REPEAT, at, True))
        elif page.fit(at, -priority, min(max_bytes, int(-2 * priority * usual_bytes))):
            seen.add(line.strip())
            for entry in waiting.pop(at, ()):
                heappush(queue, entry)
        else:
            misses += 1


def _fill(page: "_Page", selection: Selection, max_bytes: int) -> None:
    misses = 0
    for at in selection.rest:
        misses += selection.lines[at] != HOLE and not page.fit(at, _MAJOR, max_bytes)
        if misses == _MAX_MISSES:
            break


def _bulk(selection: Selection, at: int) -> float:
    """How far a long line is marked down: further if it only explains another."""
    if at in selection.unclipped or at in selection.narrow:
        return 1
    excess = min(len(selection.lines[at]), _MAX_BULK_BYTES) - _PLAIN_BYTES
    return 1 + excess / (_BULK_OF_CONTEXT if at in selection.explains else _BULK_OF_EVENT)


def _ends(selection: Selection) -> list[int]:
    """The last and the first line that are not blank."""
    lines = selection.lines
    runs = (range(len(lines) - 1, -1, -1), range(len(lines)))
    found = (next((at for at in run if lines[at].strip(RED + b" \t")), None) for run in runs)
    return [at for at in dict.fromkeys(found) if at is not None and lines[at] != HOLE]


class _Page:
    """The chosen lines and the gaps between them, whose size it always knows."""

    def __init__(self, selection: Selection, max_bytes: int) -> None:
        self.selection = selection
        self.max_bytes = max_bytes
        self.ceiling = -1  # nothing may go above a line that is shown without its headings
        self.shown: dict[int, bytes] = {}
        self.order = [-1, len(selection.lines)]
        self.gaps = {-1: self._gap(0, len(selection.lines))}  # by the line that they follow
        self.size = len(self.gaps[-1])

    def fit(self, at: int, worth: float, limit: int) -> bool:
        """Adds the line and those that it needs, clipped further if need be, if the page stays within `limit`."""
        if at in self.shown:
            return True
        needed = self._needed(at)
        if self.ceiling >= 0 and min([at, *needed]) < self.ceiling:
            return False
        width = min(_WIDE_BYTES if worth >= _MAJOR else _MINOR_BYTES, max(_NARROW_BYTES, self.max_bytes // 2))
        others = {each: self._text(each, min(width, _MINOR_BYTES)) for each in needed}
        line = self.selection.lines[at]
        if self._add_all({at: self._text(at, width)} | others, limit):
            return True
        narrow = (
            clip(line, _NARROW_BYTES, self.selection.asked, opaque=False) if len(line) > 1.5 * _NARROW_BYTES else None
        )
        is_tiny = self.max_bytes < _MIN_OVERVIEW_ROOM
        if narrow and (is_tiny or at not in self.selection.unclipped) and self._add_all({at: narrow, **others}, limit):
            return True
        if is_tiny and not self.shown and self._add_all({at: narrow or self._text(at, width)}, limit):
            self.ceiling = at
            return True
        return False

    def _needed(self, at: int) -> list[int]:
        if not (needed := set(self.selection.needs(at)).difference(self.shown)):
            return []
        return [each for each in sorted(needed) if each != at and self.selection.lines[each] != HOLE]

    def _text(self, at: int, width: int) -> bytes:
        line = self.selection.lines[at]
        line = without_padding(line) if at in self.selection.unpadded else line
        width = min(width, _ONE_OF_MANY_BYTES) if at in self.selection.narrow else width
        return clip(line, len(line) if at in self.selection.unclipped else width, self.selection.asked)

    def _add_all(self, texts: dict[int, bytes], limit: int) -> bool:
        """All of the lines or none."""
        size = self.size
        gaps: dict[int, bytes] = {}
        for at, text in texts.items():
            previous = self.order[bisect_left(self.order, at) - 1]
            gaps.setdefault(previous, self.gaps[previous])
            self._add(at, text)
        if self.size <= limit:
            return True
        self.gaps |= gaps
        for at in texts:
            del self.order[bisect_left(self.order, at)], self.shown[at], self.gaps[at]
        self.size = size
        return False

    def close_holes(self, limit: int) -> None:
        """Within an explanation, a mark for one short line saves little and costs the reader a look-up."""
        for previous, following in list(pairwise(self.order)):
            if following - previous == 2 and following in self.selection.explains:
                line = self.selection.lines[previous + 1]
                if _SHORT_BYTES < len(line) <= _HOLE_BYTES:
                    self.fit(previous + 1, _MAJOR, limit)

    def _add(self, at: int, text: bytes) -> None:
        note = self.selection.notes.get(at)
        text += f"\n[{note}]\n".encode() if note else b"\n"
        place = bisect_left(self.order, at)
        previous, following = self.order[place - 1], self.order[place]
        before, after = self._gap(previous + 1, at), self._gap(at + 1, following)
        size = self.size + len(before) + len(text) + len(after) - len(self.gaps[previous])
        size += _COUNT_BYTES * (at in self.selection.groups)
        self.order.insert(place, at)
        self.shown[at], self.gaps[previous], self.gaps[at], self.size = text, before, after, size

    def _gap(self, start: int, stop: int) -> bytes:
        """A mark for these lines, or the lines themselves where they are hardly longer."""
        if start == stop:
            return b""
        if stop - start <= 4 and sum(map(len, lines := self.selection.lines[start:stop])) <= _SHORT_BYTES:
            return b"".join(line.replace(RED, b"").rstrip() + b"\n" for line in lines)
        return f"[… {self.selection.span(start, stop)}]\n".encode()

    def write(self) -> str:
        parts = [self.gaps[-1]]
        for at in self.order[1:-1]:
            parts.append(self.shown[at])
            members = () if at in self.selection.explains else self.selection.groups.get(at, ())
            if members and (others := len(members) - sum(map(self.shown.__contains__, members))) > 1:
                parts.append(b"[+%d similar]\n" % others)
            parts.append(self.gaps[at])
        return b"".join(parts).decode(errors="ignore")
