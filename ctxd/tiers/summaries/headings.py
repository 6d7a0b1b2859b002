"""The headings that a line stands under. An excerpt shows them with it, so that it is never taken for another's."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import compress, count, pairwise, repeat

from ctxd.tiers.summaries.lazy import lazy

_BLANK = 255  # the indentation of a line that has no text
_MAX_PARENTS = 6
_MAX_TITLE_BYTES = 200
_NAME_LINES = 40
# Each group is a style of banner. Of two styles, the one that comes first in an output heads the other.
_STYLES = (
    r"(={2,}>? ?[^=\s])|(_+ [^_\s].*_$|_{3,} [^_\s])|(-{3,} ?[^-\s])|(\*{3,} ?[^*\s])|(>{3,} \S)"
    r"|(# \S)|(## \S)|(#{3,} \S)|((?:─|━|═|⎯){2,} ?[\w\[ ])|(\[[\w ./:-]{1,60}+\]$)"
    r"|(\$ \S|##\[group\]Run )|(diff -|commit [0-9a-f]{7})|(@@ )|(TASK \[|PLAY \[)"
    r"|( {0,2}(?:FAIL|PASS)\b|ERROR: \w+ \()|( {0,4}(?:● |\d{1,3}\) |not ok ))"
    r"|([\w./-]{1,200}+:$)"
).encode()
# Most lines fail this test at their first byte, which is far quicker than trying every style.
_MAY_BE_BANNER = (
    rb"[=_*>#$@]|---|\xe2[\x94\x95\x8e]|\[[^\]\n]*+\]$|[TPE][A-Z]|diff |commit "
    rb"| *+(?:FAIL|PASS|\xe2\x97|\d++\)|not ok)|[\w./-]++:$"
)
_BANNER = re.compile(rb"\n(?=%s)(?:%s)" % (_MAY_BE_BANNER, _STYLES), re.MULTILINE)
_RULE = re.compile(rb"(?:-{3,}|={3,})\s*$")
_FIRST_WORD = re.compile(rb"[A-Za-z][\w-]{1,30}:? +(?=\S)")
_NAME = re.compile(rb"[\s-]*+\"?(?:name|Name|id|title)\"?:")


def _is_one_word(line: bytes) -> bool:
    return bool(line) and line.find(b" ") < 0


def numbered(pattern: re.Pattern[bytes], text: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Each match with the index of its line. The pattern starts with the newline before that line."""
    text = b"\n" + text + b"\n"
    at, done = -1, 0
    for found in pattern.finditer(text):
        at, done = at + text.count(b"\n", done, found.start() + 1), found.start() + 1
        yield at, found


def nearest_above(levels: Iterable[list[int]], at: int) -> list[int]:
    """Of each level's places the nearest, unless a section of a higher level has begun since."""
    found: list[int] = []
    for places in levels:
        index = bisect_right(places, at)
        if index and (not found or places[index - 1] > found[-1]):
            found.append(places[index - 1])
    return found


class Headings:
    def __init__(self, text: bytes, lines: list[bytes]) -> None:
        self._text, self._lines = text, lines

    def above(self, at: int) -> list[int]:
        """The less indented lines above this one, the name of its record, and the banners of its sections."""
        parents = self.parents(at)
        names = [name for start in (at, *parents) if (name := self._name_of(start)) is not None]
        return [*parents[:_MAX_PARENTS], *parents[-1:], *names, *self.banners(at)]

    def outline(self) -> list[int]:
        """The lines that open the output's records or paragraphs, or else those that head indented ones."""
        depths = list(pairwise(self._indents))
        paragraphs = [at + 1 for at, (above, depth) in enumerate(depths) if above == _BLANK and depth == 0]
        heads = [at for at, (depth, below) in enumerate(depths) if depth == 0 < below < _BLANK]
        return self._records() or (paragraphs if 2 * len(paragraphs) > len(heads) else heads)

    def parents(self, at: int) -> list[int]:
        """The less indented lines above this one, nearest first."""
        found = []
        while self._lines[at][:1].isspace() and (depth := self._indents[at]) != _BLANK:
            below, at = at, -1
            for less in self._depths[: bisect_left(self._depths, depth)]:
                at = max(at, self._indents.rfind(less, at + 1, below))
            if at < 0:
                break
            found.append(at)
        return found

    def banners(self, at: int) -> list[int]:
        return nearest_above(self._styles, at)

    @lazy
    def _indents(self) -> bytes:
        return bytes(
            [
                (depth if (depth := len(line) - len(text)) < _BLANK else _BLANK - 1) if text else _BLANK
                for line, text in zip(self._lines, map(bytes.lstrip, self._lines), strict=True)
            ]
        )

    @lazy
    def _depths(self) -> list[int]:
        return sorted(set(self._indents))

    @lazy
    def _styles(self) -> list[list[int]]:
        """The places of the banners of each style, the highest style first."""
        styles: dict[int | None, list[int]] = {0: self._records()}
        for at, banner in numbered(_BANNER, self._text):
            line = self._lines[at]
            if len(line) <= _MAX_TITLE_BYTES or line.endswith(b" _"):  # a test's name may be of any length
                styles.setdefault(banner.lastindex, []).append(at)
        styles[None] = self._ruled()
        return sorted(filter(None, styles.values()))

    def _ruled(self) -> list[int]:
        """Titles that are set between two rules, or underlined."""
        if b"---\n" not in self._text and b"===\n" not in self._text:
            return []
        rules = compress(count(), map(_RULE.match, self._lines))
        lines = self._lines
        return [
            at - 1
            for at in rules
            if at and lines[at - 1].strip() and (at == 1 or not lines[at - 2].strip() or _RULE.match(lines[at - 2]))
        ]

    def _records(self) -> list[int]:
        """Lines like the first, where that opens one of several records: `Name: web`, `Checking web` or just `web`."""
        first = next((line for line in self._lines[:3] if line.strip()), b"")
        if not first or len(first) > _MAX_TITLE_BYTES // 2 or first[:1].isspace():
            return []
        if word := _FIRST_WORD.match(first):
            alike = map(bytes.startswith, self._lines, repeat(word[0].rstrip() + b" "))
        elif b" " not in first:
            alike = map(_is_one_word, self._lines)
        else:
            return []
        places = list(compress(count(), alike))
        return places if 2 <= len(places) <= len(self._lines) // 3 else []

    def _name_of(self, at: int) -> int | None:
        """The line that names the YAML item, YAML document or JSON object that starts here or holds this top line."""
        line = self._lines[at].strip()
        if not self._lines[at][:1].isspace() and (index := bisect_left(self._documents, at)):
            at = self._documents[index - 1]
        elif not (line == b"{" or (line.startswith(b"- ") and b": " in line[:60])):
            return None
        depth = self._indents[at]
        for below in range(at, min(at + _NAME_LINES, len(self._lines))):
            if below > at and depth >= self._indents[below] and self._lines[at] != b"---":
                break
            if _NAME.match(self._lines[below]):
                return below
        return None

    @lazy
    def _documents(self) -> list[int]:
        return list(compress(count(), map(b"---".__eq__, self._lines))) if b"\n---\n" in self._text else []
