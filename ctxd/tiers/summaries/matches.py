"""Finds the lines that the call's arguments and the user's request name."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import islice, takewhile

from ctxd.tiers import calls
from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries.lazy import lazy
from ctxd.tiers.summaries.output import indent_of
from ctxd.tiers.summaries.selection import Selection, best_first

_MAX_TERMS = 40
_MAX_HITS = 120  # a term on more lines than this picks none of them out
_FEW_HITS = 2
_MAX_LINES, _MAX_LOG_LINES = 40, 8
_MAX_FILES = 4
_MAX_DETAIL_LINES = 8
_MAX_RECORD_LINES = 16
_READ_CHARS = 4000
_PHRASE, _NAME, _WORD = 2.0, 1.0, 0.5  # what a term counts for, by its form
_ENOUGH = 0.2  # the least score of a match: a plain word on six lines, or a name on 25
_ENOUGH_IN_A_LOG = 0.45
_BEST, _WEAKEST = 1.4, 0.6  # the worth of matches
CLEAR_MATCH = 0.99  # as a plain word that only one line has
_VAGUE = 0.55  # what is left of a lesser match, among lines that a kind has ranked

_QUOTED = re.compile(r"\"([^\"\n]{3,80})\"|`([^`\n]{3,80})`|(?<!\w)'([^'\n]{3,80})'(?!\w)|“([^”\n]{3,80})”")
_TOKEN = re.compile(r"[^\W\u2e80-\ud7af]+(?:[-./:@][^\W\u2e80-\ud7af]+)*")
_CJK_PAIR = re.compile(r"(?=([\u3040-\ud7af]{2}))")
_NAME_LIKE = re.compile(r"[\d_./:@-]|.[A-Z]")
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """about add after again all also and any are been before being but can check could did does doing done each
        every file files find fix for from get give has have help here how into its just let like list look make many
        may more most much need new not now one only other our out over please run same see should show some such sure
        take tell than that the their them then there these they this those too try use used using very want was were
        what when where whether which while who why will with work would you your true false null http https
        am an as at be by do he hi if in is it ll me my no of ok on or re so to up us ve we""",
    )
)


class Terms:
    """In a log only the request counts: the command's own words are all over it."""

    def __init__(self, focus: Focus, *, is_log: bool = False) -> None:
        self._focus, self.is_log = focus, is_log
        asked = () if is_log else (*focus.arguments, *calls.operands(focus.command))
        self.weights = _weights((focus.request or "", *asked))

    @lazy
    def pattern(self) -> re.Pattern[bytes] | None:
        """What a long line is clipped around: what a search looked for, or else the rarer kinds of term."""
        sought = calls.search_patterns(self._focus.command) or self._focus.arguments
        literals = [piece.encode(errors="ignore") for text in sought for piece in _literals(text)]
        literals = literals or [term for term, weight in self.weights.items() if weight >= _NAME]
        return re.compile(b"|".join(map(re.escape, literals[:_MAX_TERMS])), re.IGNORECASE) if literals else None

    def files_named(self, paths: Collection[bytes]) -> list[bytes]:
        """Those whose path, name or stem is a term, if they are few."""
        tails = tuple(b"/" + term.removeprefix(b"./") for term in self.weights)
        named = [
            path
            for path in (paths if tails else ())
            if (whole := b"/" + path.lower()).endswith(tails)
            or (stem := whole.rpartition(b".")[0]).endswith(tails)
            or stem.removesuffix(b"s").endswith(tails)
        ]
        return named if len(named) <= min(_MAX_FILES, len(paths) // 2) else []

    def best_lines(self, lines: Sequence[bytes]) -> list[tuple[float, int]]:
        """The lines that match, best first, each with its worth. A term counts for more the fewer lines hold it."""
        text = b"\n".join(lines).lower() if self.weights else b""
        scores: dict[int, float] = {}
        for term, weight in self.weights.items():
            starts = set(islice(_line_starts(text, term), _MAX_HITS + 1))
            for start in starts if len(starts) <= min(_MAX_HITS, max(3, len(lines) // 2)) else ():
                scores[start] = scores.get(start, 0) + weight / len(starts) ** 0.5
            if _FEW_HITS < len(starts) <= _MAX_HITS and not self.is_log:
                # The word by itself counts for more than the others that start with it.
                alone = [start for start in starts if term in text[start : start + 200].partition(b"\n")[0].split()]
                for start in alone if len(alone) <= _FEW_HITS else ():
                    scores[start] = scores.get(start, 0) + weight / len(alone)
        enough = _ENOUGH_IN_A_LOG if self.is_log else _ENOUGH
        best = best_first((score, start) for start, score in scores.items() if score >= enough)
        best = best[: _MAX_LOG_LINES if self.is_log else _MAX_LINES]
        found, number, done = [], 0, 0
        for score, start in sorted(best, key=lambda pair: pair[1]):
            number, done = number + text.count(b"\n", done, start), start
            found.append((_WEAKEST + (_BEST - _WEAKEST) * score / max(_NAME, best[0][0]), number))
        return best_first(found)


def choose(selection: Selection, terms: Terms) -> None:
    """A match also brings the lines indented under it, which are what it says, and in an answer its record."""
    lines = selection.lines
    selection.asked = terms.pattern
    for worth, at in terms.best_lines(lines):
        worth *= _VAGUE if selection.is_ranked and worth < CLEAR_MATCH else 1
        selection.want(at, worth)
        selection.matched_bytes += min(len(lines[at]), 500) + 40
        if worth >= CLEAR_MATCH and not terms.is_log and not selection.is_ranked:
            for field in _record_around(lines, at):
                selection.want(field, 0.8 * worth, at)
        for below in range(at + 1, min(at + 1 + _MAX_DETAIL_LINES, len(lines))):
            if indent_of(lines[below]) <= indent_of(lines[at]):
                break
            selection.want(below, (0.4 if terms.is_log else 0.8) * worth * 0.97 ** (below - at), at)


def _record_around(lines: Sequence[bytes], at: int) -> list[int]:
    """The other fields of a short record, which blank lines or less indented ones enclose."""
    depth = indent_of(lines[at])
    runs = range(at - 1, max(-1, at - _MAX_RECORD_LINES), -1), range(at + 1, min(len(lines), at + _MAX_RECORD_LINES))
    fields = [n for run in runs for n in takewhile(lambda n: lines[n].strip() and indent_of(lines[n]) >= depth, run)]
    return fields if len(fields) < _MAX_RECORD_LINES - 1 else []


@lru_cache(maxsize=16)
def _weights(texts: tuple[str, ...]) -> dict[bytes, float]:
    weights: dict[str, float] = {}
    for text in (text[:_READ_CHARS] for text in texts):
        weights |= {"".join(quoted).strip().lower(): _PHRASE for quoted in _QUOTED.findall(text)}
        for word in _TOKEN.findall(text):
            if len(word) >= 2 + word.isdigit() and word.lower() not in _COMMON:
                is_name = _NAME_LIKE.search(word)
                stem = word if is_name or len(word) < 5 else word.removesuffix("s")
                weights.setdefault(stem.lower(), _NAME if is_name else _WORD)
        for pair in _CJK_PAIR.findall(text):  # these scripts put no spaces around a word
            weights.setdefault(pair, _WORD / 2)
    best = sorted(filter(None, weights), key=lambda term: -weights[term])[:_MAX_TERMS]
    return {term.encode(errors="ignore"): weights[term] for term in best}


def _line_starts(text: bytes, term: bytes) -> Iterator[int]:
    """Where the lines start that have the term at the start of a word. A number or two letters must be all of it."""
    at = text.find(term)
    for _ in range(8 * _MAX_HITS):
        if at < 0:
            return
        end = at + len(term)
        following = text[end : end + 1]
        goes_on = (term[-1:] + following).isdigit() or (len(term) < 3 and following.isalnum())
        if not (text[at - 1 : at].isalnum() and term.isascii()) and not goes_on:
            yield text.rfind(b"\n", 0, at) + 1
            end = line_end if (line_end := text.find(b"\n", end)) >= 0 else len(text)
        at = text.find(term, end)


def _literals(pattern: str) -> list[str]:
    """The longest plain stretch of each alternative. A tool's regex is never run here, as it could take for ever."""
    alternatives = re.split(r"\\?\|", pattern[:500])
    pieces = (re.split(r"\\[A-Za-z]|\[[^\]]*\]|\{[^}]*\}|[\\.*+?^$()]", each) for each in alternatives)
    return [longest for each in pieces if len(longest := max(each, key=len).strip()) >= 3]
