"""Finds what ctxd would have hidden that a recorded agent went on to use.

A fact is a distinctive string that the agent wrote: a file name, an identifier, a long number, a quoted phrase, a line
copied into a call, or the line of a search hit that it went on to read. It is missed if a tool's output brought it,
nobody had written it before in any spelling, and it is nowhere in what the model would have been sent. What the agent
read without quoting leaves no trace, so this is a lower bound.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ctxd.events import Said, ToolCall
from ctxd.report.story import Miss

MAX_FACT_CHARS = 200
_MIN_NAME_CHARS, _MIN_LINE_CHARS = 5, 30
_RECENT_RESULTS = 4
_WORD = re.compile(r"\w+")
_NAME = re.compile(
    r"\w+(?:-\w+)*(?:\.(?:py|go|[jt]sx?|json|md|ya?ml|toml|txt|sh|c|h|cpp|rs|html|css|csv)\b|(?:\.\d+)+)?"
)
_DISTINCTIVE = re.compile(
    r"[^\W_][_.][^\W_]|[a-z][A-Z]|[A-Za-z]-?\d|\d-?[A-Za-z]|\w-\w+-\w|[^\x00-\u2e7f]{4}|^\d+[1-9]$"
)
_QUOTED = re.compile(r'"([^"\n]{12,80})"|(?<!\w)\'([^\'\n]{12,80})\'|\*\*([^*\n]{12,80})\*\*')
_NOISE = re.compile(r"\[(?:ctxd|…)[^\]\n]{0,500}\]|\x1b\[[\d;]*m|\\[nrt]")
_NOT_LETTERS = re.compile(r"[\W_]+")
_SED_RANGE = re.compile(r"sed -n ['\"]?(\d{1,9}),(\d{1,9})p['\"]? +['\"]?([^\s'\"|;]+)")


class _Result(Struct, frozen=True):
    place: int  # among the session's outputs
    original: str
    shown: str


class Hindsight:
    """Follows one stretch of a conversation, up to the agent's next compaction."""

    def __init__(self) -> None:
        self._visible: list[str] = []  # all that the model would be sent
        self._written = ""  # the letters of all that the user and the model wrote
        self._checked: set[str] = set()
        self._recent: list[_Result] = []
        self._whole: list[_Result] = []  # of which nothing is hidden yet
        self._hidden_by_word: dict[str, list[_Result]] = defaultdict(list)

    def see_words(self, text: str) -> None:
        self._visible.append(_plain(text))
        self._written += _letters(self._visible[-1])

    def see_result(self, place: int, original: str, excerpt: str | None) -> None:
        """`excerpt` is None where nothing was left out."""
        whole = _plain(original)
        result = _Result(place, whole, whole if excerpt is None else _plain(excerpt))
        self._visible.append(result.shown)
        self._recent = [*self._recent, result][-_RECENT_RESULTS:]
        if excerpt is None:
            self._whole.append(result)
        else:
            self._index(result)

    def see_cut(self, texts_left: Iterable[str]) -> None:
        self._visible = [_plain(text) for text in texts_left]
        for result in self._whole:
            self._index(result)
        self._whole = []

    def see_answer(self, answer: list[Said | ToolCall], turn: int) -> list[Miss]:
        texts = [each.text if isinstance(each, Said) else "\n".join(strings_in(each.input)) for each in answer]
        misses: list[Miss] = []
        for each, text in zip(answer, texts, strict=True) if self._hidden_by_word else ():
            facts = _facts(text, lines=isinstance(each, ToolCall)) - self._checked
            self._checked |= facts
            misses += filter(None, (self._missed(fact, turn) for fact in sorted(facts)))
            misses += self._missed_line(each, turn) if isinstance(each, ToolCall) else []
        for text in texts:
            self.see_words(text)
        return misses

    def _index(self, result: _Result) -> None:
        for word in set(_WORD.findall(result.original)):
            self._hidden_by_word[word].append(result)

    def _missed(self, fact: str, turn: int) -> Miss | None:
        candidates = min((self._hidden_by_word.get(word, []) for word in _WORD.findall(fact)), key=len, default=[])
        sources = [result for result in candidates if fact in result.original]
        if not sources or any(fact in text for text in reversed(self._visible)):
            return None
        if _letters(re.sub(r"\.[a-z]+$", "", fact)) in self._written:
            return None
        if cut := [result for result in sources if fact in result.shown]:
            return Miss(turn=turn, fact=fact[:MAX_FACT_CHARS], output=cut[-1].place, hidden_by="cut")
        return Miss(turn=turn, fact=fact[:MAX_FACT_CHARS], output=sources[-1].place, hidden_by="excerpt")

    def _missed_line(self, call: ToolCall, turn: int) -> list[Miss]:
        """A read of the middle of a file, just after a search whose hits there were all left out."""
        path, first, last = _span_read(call)
        file = path.rpartition("/")[2]
        found = [
            (result, number)
            for result in (self._recent if file and first > 1 else ())
            for number in re.findall(rf"{re.escape(file)}:(\d{{1,9}}):", result.original)
            if first <= int(number) <= last
        ]
        if not found or any(re.search(rf"(?<!\d){number}(?!\d)", result.shown) for result, number in found):
            return []
        return [Miss(turn=turn, fact=f"{file}:{found[0][1]}", output=found[0][0].place, hidden_by="excerpt")]


def strings_in(value: object) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield str(value)


def _plain(text: str) -> str:
    """Without ctxd's marks, colours, escapes or layout, so that a fact is found however it is set out."""
    return " ".join(_NOISE.sub(" ", text).replace("\\", "").split())


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).lower()


def _facts(text: str, *, lines: bool) -> set[str]:
    names = {name for name in _NAME.findall(_plain(text)) if _MIN_NAME_CHARS <= len(name) <= MAX_FACT_CHARS}
    facts = set(filter(_DISTINCTIVE.search, names))
    facts |= {phrase for found in _QUOTED.findall(text) if (phrase := _plain("".join(found))).count(" ") >= 2}
    if lines:
        facts |= {line for line in map(_plain, text.splitlines()) if len(line) >= _MIN_LINE_CHARS and " " in line}
    return facts


def _span_read(call: ToolCall) -> tuple[str, int, int]:
    if span := _SED_RANGE.search(call.command or ""):
        return span[3], int(span[1]), int(span[2])
    offset, limit = (call.input or {}).get("offset"), (call.input or {}).get("limit")
    if call.path and isinstance(offset, int) and isinstance(limit, int):
        return call.path, offset, offset + limit
    return "", 0, 0
