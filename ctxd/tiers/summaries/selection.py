"""What a kind of summary hands to the renderer."""

import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ctxd.tiers.summaries.output import Output
from ctxd.tiers.summaries.overview import Overview, files_line, items_line

_OPTIONS = {"line": "--lines A:B", "byte": "--bytes A:B"}
_NAMES_SHARE = 0.6
_NEW_WORDS = 4  # so many make any line new
_TO_WORDS = bytes.maketrans((string.punctuation + string.digits).encode(), b" " * len(string.punctuation) + b"0" * 10)
_DIGIT = ord("0")  # `in` is far quicker with a number than with bytes


class Selection:
    """Lines, and what each is worth from 0 to 1. A line worth 0.5 may be added until the usual budget is spent."""

    def __init__(self, lines: Sequence[bytes], span: Callable[[int, int], str], option: str) -> None:
        self.lines = lines
        self.span = span
        self.option = option  # the `ctxd get` option that reads what `span` names
        self.spend = 1.0  # scales the usual budget
        self.worth: dict[int, float] = {}
        self.rest: Sequence[int] = ()  # data, which takes all the room that is then left; the most needed first
        self.explains: dict[int, int] = {}  # a line that is of no use without another
        self.notes: dict[int, str] = {}  # shown in brackets under the line
        self.groups: dict[int, Sequence[int]] = {}
        self.needs: Callable[[int], Sequence[int]] = lambda _: ()  # what a line would mislead without
        self.overview: list[Overview] = []
        self.unclipped: set[int] = set()
        self.owed: set[int] = set()  # lines that are no routine however they repeat, and that add to a log's room
        self.narrow: set[int] = set()  # lines of which there are too many to give each its full width
        self.unpadded: set[int] = set()  # rows of a table that is too large to keep its alignment
        self.asked: re.Pattern[bytes] | None = None  # a long line is clipped around this
        self.matched_bytes = self.results_bytes = 0  # these add to a log's room
        self.is_ranked = False  # every line has a fair worth, which only a clear match should upset
        self.keeps_ends = True
        self.names_every_removal = True
        self.is_log = False
        self.has_failed = False  # by its exit code, or by its last lines
        self.is_table = False
        self.is_document = False
        self.alarms: dict[int, float] = {}

    @classmethod
    def of(cls, output: Output, *, headed: bool = True) -> "Selection":
        selection = cls(output.lines, output.span, _OPTIONS[output.unit])
        if headed and output.unit == "line":
            selection.needs = output.headings.above
        return selection

    def count_files(self, title: str, counts: Counter[bytes]) -> None:
        self.overview.append(lambda room: files_line(title, counts, room))

    def list_first(self, title: str, items: list[str], share: float) -> None:
        """Has the excerpt open with these items, in at most this share of its room."""
        self.overview.append(lambda room: items_line(title, items, int(share * room)))

    def list_unless_quoted(self, title: str, items: list[str], quoted_bytes: int) -> None:
        """As `list_first`, but only if the room cannot give each item the `quoted_bytes` that its own lines take."""
        needed = len(items) * quoted_bytes
        self.overview.append(lambda room: items_line(title, items, int(_NAMES_SHARE * room)) if needed > room else "")

    def want(self, at: int, worth: float, explains: int | None = None) -> None:
        if worth > self.worth.get(at, 0):
            self.worth[at] = worth
            if explains is None:
                self.explains.pop(at, None)
            else:
                self.explains[at] = explains

    def want_run(self, run: Iterable[int], worth: float, fading: float) -> None:
        """The lines of `run` that are not blank, each worth less than the one before."""
        for at in run:
            if worth < 0.08:
                break
            if self.lines[at].strip():
                self.want(at, worth)
                worth *= fading

    def alike(self, members: Sequence[int]) -> None:
        """Has the first of these lines say how many of them were left out."""
        self.groups.setdefault(members[0], members)

    def varied(self, ranked: Iterable[tuple[float, int]]) -> list[tuple[float, int]]:
        """The lines ranked anew, marking down those that add few words to the lines before them."""
        seen: set[bytes] = set()
        stale = 0.0
        marked = []
        for worth, at in ranked:
            words = {word for word in self.lines[at][:300].translate(_TO_WORDS).split() if _DIGIT not in word}
            if (new := len(words - seen)) < _NEW_WORDS:
                staleness = 1 - min(1, new / max(1, min(_NEW_WORDS, len(words) / 2)))
                stale += staleness
                worth *= 1 - staleness * min(0.55, stale / 12)
            seen |= words
            marked.append((worth, at))
        return best_first(marked)


def best_first(ranked: Iterable[tuple[float, int]]) -> list[tuple[float, int]]:
    return sorted(ranked, key=lambda pair: (-pair[0], pair[1]))
