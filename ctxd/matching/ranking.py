"""Scores passages against a query: BM25, with what surrounds a passage, who said it and how late."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from operator import add
from typing import NamedTuple

from ctxd.matching.passages import MAX_CHARS, Passage
from ctxd.matching.query import Query, Term
from ctxd.transcript.form import SPOKEN

_SATURATION, _LENGTH = 0.3, 0.7  # BM25's k1 and b
_NEARBY = 0.3  # a term that only the passage before or after has, or the heading
_ANSWER = 0.5  # a term of the message that this one answers
_PAIR, _PAIR_GAP_CHARS = 0.15, 6  # two terms that follow each other, as in the query
_KINDS = {"user": 1.0, "model": 1.0, "notes": 0.8, "call": 0.7, "agent": 0.4}
_OUTPUT = 0.55  # any other kind
_LATEST = 0.3  # the end of a file against its start
_TOPIC, _FAINTEST = 0.8, 0.1
_WORDLESS = 0.7  # only what surrounds it has a term
_FADES_AFTER, _FADES_BEFORE = 0.92, 0.4  # with each spoken passage
_ASKED_KIND, _ASKED_LATE, _ASKED_EARLY = 1.8, 2.0, 0.5
_CODE, _CODE_LINES, _CODE_LINE = 0.7, 5, re.compile(r"\n(?:  |\t|\d+[\t→])")  # it has many words, and explains little
_REPEAT = 0.85  # each further passage of one entry
_KNOWN_SHARE = {True: 0.95, False: 0.75}  # of its wording, for a passage to be a copy; by whether it was spoken
_LINE_NUMBER = re.compile(r"(?m)^\s*\d+[\t→:|]")


class Match(NamedTuple):
    passage: Passage
    score: float
    coverage: float  # the share of the query that it has itself, from 0 to 1, with rare terms counting more
    is_complete: bool  # it has every word
    answers_all: bool = False  # the message that it answers has


class _Found(NamedTuple):
    """Where one term is, by the passages' places."""

    counts: dict[int, float]
    spans: dict[int, list[tuple[int, int]]]


def rank(query: Query, passages: Sequence[Passage]) -> list[Match]:
    """The best first. Each file's passages must be given in order. Among equals, the earlier file leads."""
    found = _find(query.terms, [passage.text for passage in passages])
    worths = [
        term.weight * math.log(1 + (len(passages) + 1) / (len(each.counts) + 0.5))
        for term, each in zip(query.terms, found, strict=True)
    ]
    scores, covered, needed = defaultdict[int, float](float), defaultdict[int, float](float), defaultdict[int, int](int)
    lenders = _Surroundings(passages)
    for term, each, worth in zip(query.terms, found, worths, strict=True):
        shares: dict[int, float] = {}
        for at, count in each.counts.items():
            length = 1 - _LENGTH + _LENGTH * len(passages[at].text) / (0.7 * MAX_CHARS)
            shares[at] = count * (1 + _SATURATION) / (count + _SATURATION * length)
            covered[at] += worth * min(1.0, count) * term.is_needed
            needed[at] += term.is_needed
        for at, share in lenders.spread(term, shares).items():
            scores[at] += worth * share
    for (first, worth), (second, next_worth) in pairwise(zip(found, worths, strict=True)):
        for at in first.spans.keys() & second.spans.keys():
            if _follow(first.spans[at], second.spans[at]):
                scores[at] += _PAIR * (worth + next_worth)
    if query.is_question:
        _add_topic(scores, passages, found, worths)
    whole = sum(worth for term, worth in zip(query.terms, worths, strict=True) if term.is_needed)
    all_needed, last_lines = sum(term.is_needed for term in query.terms), {each.ref: each.line for each in passages}
    matches = []
    for at in sorted(scores):
        if query.is_question or at in needed or at in lenders.answers:
            score = scores[at] * _weight(query, passages[at], last_lines[passages[at].ref])
            score *= 1 if at in needed or at in lenders.answers else _WORDLESS
            answers_all = any(needed[asked] == all_needed for asked in lenders.answers.get(at, ()))
            matches.append(Match(passages[at], score, covered[at] / whole, needed.get(at) == all_needed, answers_all))
    return _varied(matches)


def distinct(matches: Iterable[Match]) -> Iterator[Match]:
    """Without those whose wording has come before, whatever its layout and its line numbers."""
    known: set[tuple[str, ...]] = set()
    for match in matches:
        words = re.findall(r"\w+", _LINE_NUMBER.sub("", match.passage.text).casefold()) or [match.passage.text]
        wording = set(zip(words, words[1:], words[2:], strict=False)) or {tuple(words)}
        if len(wording & known) < _KNOWN_SHARE[match.passage.entry.kind in SPOKEN] * len(wording):
            known |= wording
            yield match


class _Surroundings:
    """A passage is also about what its heading and its neighbours say, and an answer about what was asked."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self._passages = passages
        self._answer_to: dict[int, int] = {}
        self._under: dict[str, list[int]] = defaultdict(list)
        self.answers: dict[int, set[int]] = defaultdict(set)  # the passages with a term that each answers
        asking: list[int] = []
        entry, kind, asker = None, "", ""
        for at, passage in enumerate(passages):
            if passage.entry is not entry:
                asking = asking if at and passages[at - 1].ref == passage.ref else []
                entry, kind = passage.entry, passage.entry.kind
                if kind in ("user", "model"):
                    self._answer_to |= dict.fromkeys(asking[-2:] if asker != kind else (), at)
                    asking, asker = [], kind
            if kind in ("user", "model"):
                asking.append(at)
            elif kind in ("result", "failure"):
                self._under[passage.entry.heading.partition(" of ")[2]].append(at)

    def spread(self, term: Term, shares: dict[int, float]) -> dict[int, float]:
        passages, lent = self._passages, dict[int, float]()
        under = list(self._under.values())
        for heading in _find([term], list(self._under))[0].counts:
            lent |= dict.fromkeys(under[heading], _NEARBY)
        for at, share in shares.items():
            for other in (at - 1, at + 1):
                if 0 <= other < len(passages) and passages[other].ref == passages[at].ref:
                    lent[other] = max(lent.get(other, 0), _NEARBY * share)
            if (answer := self._answer_to.get(at)) is not None:
                lent[answer] = max(lent.get(answer, 0), _ANSWER * share)
                self.answers[answer].add(at)
        return lent | {at: max(share, lent.get(at, 0)) for at, share in shares.items()}


def _add_topic(scores: dict[int, float], passages: Sequence[Passage], found: list[_Found], worths: list[float]) -> None:
    """An answer comes some way into the talk about a subject, by when its name has often been dropped."""
    for _, group in groupby(range(len(passages)), lambda at: passages[at].ref):
        places = list(group)
        spoken = [at for at in places if passages[at].entry.kind in SPOKEN and not passages[at].is_request]
        topic = [0.0] * len(spoken)
        for each, worth in zip(found, worths, strict=True) if spoken else ():
            said = [worth * min(1.0, each.counts.get(at, 0.0)) for at in spoken]
            since = accumulate(said, lambda before, now: max(before * _FADES_AFTER, now))
            until = [*accumulate(reversed(said), lambda after, now: max(after * _FADES_BEFORE, now))]
            topic = list(map(add, topic, map(max, since, reversed(until))))
        for at in places:
            if not spoken or passages[at].is_request:  # it is its own topic
                if at in scores:
                    scores[at] *= 1 + _TOPIC
            elif (share := topic[max(0, bisect_right(spoken, at) - 1)]) >= _FAINTEST * max(worths):
                scores[at] += _TOPIC * share


def _weight(query: Query, passage: Passage, last_line: int) -> float:
    """How likely it is to be the answer, whatever its words."""
    kind, text = passage.entry.kind, passage.text
    lateness = passage.line / max(1, passage.line, last_line) if passage.entry.turn else 0.5
    weight = passage.weight * _KINDS.get(kind, _OUTPUT) * (1 + _LATEST * lateness)
    if kind in query.leanings:
        weight *= _ASKED_KIND
    if "late" in query.leanings:
        weight *= 1 + _ASKED_LATE * lateness**4
    if "early" in query.leanings:
        weight *= 1 + _ASKED_EARLY * (1 - lateness) ** 4
    if query.is_question and len(_CODE_LINE.findall(text)) >= _CODE_LINES:
        weight *= _CODE
    return weight


def _find(terms: Sequence[Term], texts: Sequence[str]) -> list[_Found]:
    """One pass over all the texts for each term is far quicker than one for each text."""
    folded = [text.casefold() for text in texts]
    alike = [text if len(text) == len(lower) else lower for text, lower in zip(texts, folded, strict=True)]
    gap = "\0" * 9  # wider than any within a name
    whole, whole_folded = gap.join(alike), gap.join(folded)
    starts = list(accumulate((len(text) + len(gap) for text in folded), initial=0))
    found = [_Found({}, {}) for _ in terms]
    for term, (counts, spans) in zip(terms, found, strict=True):
        for start, end, strength in term.places(whole, whole_folded):
            at = bisect_right(starts, start) - 1
            counts[at] = counts.get(at, 0) + strength
            spans.setdefault(at, []).append((start, end))
    return found


def _follow(first: list[tuple[int, int]], second: list[tuple[int, int]]) -> bool:
    return any(0 <= start - end <= _PAIR_GAP_CHARS for _, end in first[:4] for start, _ in second[:4])


def _varied(matches: list[Match]) -> list[Match]:
    """So that one long text does not crowd out the others."""
    taken: dict[tuple[str, int], int] = defaultdict(int)
    varied = []
    for match in sorted(matches, key=lambda match: -match.score):
        source = match.passage.ref, match.passage.entry.line if match.passage.entry.heading else 0
        varied.append(match._replace(score=match.score * _REPEAT ** min(taken[source], 4)))
        taken[source] += 1
    return sorted(varied, key=lambda match: -match.score)
