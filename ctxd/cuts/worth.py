"""How much each byte of a history is likely to be missed. Only the ratios matter.

The numbers were chosen on recorded sessions, by how often agents went on to use what each kind of text held.
"""

import re
from collections.abc import Iterable, Mapping
from itertools import repeat

from ctxd.cuts.indexed import IndexedHistory, PairedResult, Spot
from ctxd.cuts.passages import Topic, words_in
from ctxd.cuts.stubs import Kind, Piece, long_strings
from ctxd.events import ToolResult
from ctxd.history import Called, Part, Result, Words, typed_in
from ctxd.refs import to_bytes

_BY_KIND: dict[Kind, float] = {
    "read": 1.2,
    "stub": 1.2,
    "written": 1.1,
    "request": 1.0,
    "report": 1.0,
    "output": 0.8,
    "failure": 0.6,
    "receipt": 0.5,
    "words": 0.35,
    "media": 0.2,
    "status": 0.001,
}
ESSENTIAL = 2.0  # a cut ends above its target rather than lose a paragraph of this worth
LEAST_IN_HAND, IN_HAND = 0.7, 2.5  # the best outputs of at least the first gain the second, to rank above the thread
ARRIVED = 10.0  # an image that the model has yet to see
SMALL_PARTS = 0.6  # what stays of a step once all else is set aside: calls, short results and words, bare stubs

# Factors on a text's worth.
GIST, PASSAGES = 4.0, 2.0
_OUTDATED = 0.1  # the same call was made again
_REPEATED = 0.1  # later texts hold all its lines
_FRESH_FAILURE = 4.0  # the model reasons from its latest failures, and quotes little of them
_NAMED_BY_USER = 2.0
_ON_TOPIC = 4.0  # at most: it holds many names that the user or the latest steps used
_SIZE_EXPONENT, _USUAL_BYTES = -0.3, 4000  # less of a larger text is used
_AGE_EXPONENT, _FRESH_STEPS = -0.6, 3

_TOPIC_STEPS = 8
_SOME_NAMES = 4  # this many shared names give half of `_ON_TOPIC`
_MENTION_STEPS = 3  # a text counts as this much older than the latest mention of its file
_NAME = re.compile(r"\b[A-Za-z]+(?:[a-z][A-Z]|_[A-Za-z0-9])\w*")
_FILE_NAME = re.compile(r"(?<![\w-])[\w-]{1,80}+\.[A-Za-z]{1,5}\b")
_MARGIN = "0123456789 \t→|:+-"  # line numbers, indentation and a diff's marks
_MAX_SCANNED_CHARS = 12_000  # of one message or call, for names
_MAX_FILES = 8  # of one call


def at_age(steps: float) -> float:
    return float((1 + steps / _FRESH_STEPS) ** _AGE_EXPONENT)


def not_outdated(exchanges: Mapping[Spot, PairedResult]) -> set[Spot]:
    """The results whose call was not made again."""
    return set({_question(exchange.result) or spot: spot for spot, exchange in exchanges.items()}.values())


class Appraisal:
    """Knows what is being worked on, and which texts later ones repeat or outdate."""

    def __init__(self, indexed: IndexedHistory, indexes: Iterable[int], exchanges: Mapping[Spot, PairedResult]) -> None:
        self._exchanges = exchanges
        self._mentioned: dict[str, int] = {}  # the age of each file's latest mention
        self._named_by_user: set[str] = set()
        self.topic = Topic()
        self._latest = not_outdated(exchanges)
        self._later_lines: set[str] = set()
        for index in indexes:
            for _, part in indexed.parts(index):
                if isinstance(part, Words | Called):
                    self._hear(part, indexed.age(index))

    def of(self, piece: Piece, age: int) -> float:
        """Ask for the newest piece first."""
        is_fresh_failure = age <= _FRESH_STEPS and piece.kind == "failure"
        size = sum(map(len, piece.originals)) or _USUAL_BYTES
        worth: float = _BY_KIND[piece.kind] * self._novelty(piece.part) * (size / _USUAL_BYTES) ** _SIZE_EXPONENT
        source = piece.part.call.path or piece.part.call.command if isinstance(piece.part, Called) else None
        if isinstance(piece.part, Result):
            result = self._exchanges[piece.spot].result
            source = result.path or result.command
            worth *= self._topicality(result.text)
            worth *= 1 if piece.spot in self._latest else _OUTDATED
        if piece.kind in ("read", "stub", "written", "receipt"):
            files = _files_in(source)[:_MAX_FILES]
            age = min([age, *(self._mentioned.get(name, age) + _MENTION_STEPS for name in files)])
            worth *= 1 if self._named_by_user.isdisjoint(files) else _NAMED_BY_USER
        return worth * at_age(age) * (_FRESH_FAILURE if is_fresh_failure else 1)

    def _hear(self, part: Words | Called, age: int) -> None:
        typed = typed_in(part.passages) if isinstance(part, Words) else ""
        files = _files_in(typed or part.text if isinstance(part, Words) else part.call.path or part.call.command)
        self._mentioned |= dict.fromkeys(files, age)
        if typed:
            self._named_by_user.update(files)
            self.topic.hear_request(typed)
        if typed or age < _TOPIC_STEPS:
            said = typed or part.text if isinstance(part, Words) else repr(part.call.input)
            self.topic.names.update(map(to_bytes, _NAME.findall(said, 0, _MAX_SCANNED_CHARS)))

    def _topicality(self, text: str) -> float:
        """1 for a text that shares some names with the topic."""
        shared = len(self.topic.names.intersection(words_in(text))) if self.topic.names else 0
        return (1 + _ON_TOPIC * shared / (shared + _SOME_NAMES)) / (1 + _ON_TOPIC / 2)

    def _novelty(self, part: Part) -> float:
        texts = [part.text] if isinstance(part, Result | Words) else []
        texts += long_strings(part.call.input) if isinstance(part, Called) else []
        lines = set(map(str.lstrip, "\n".join(texts).split("\n"), repeat(_MARGIN)))
        if not (size := sum(map(len, lines))):
            return 1
        new = lines - self._later_lines
        self._later_lines |= new
        return _REPEATED + (1 - _REPEATED) * (sum(map(len, new)) / size)


def _files_in(text: str | None) -> list[str]:
    return _FILE_NAME.findall(text, 0, _MAX_SCANNED_CHARS) if text else []


def _question(result: ToolResult) -> object:
    """What a later call would have to repeat to outdate this result."""
    asked = result.command if not result.path else repr(result.input)
    return asked and (result.tool, asked)
