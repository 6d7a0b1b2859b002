"""Which of a search's ranked passages are worth showing, and how much of each."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from msgspec.structs import replace

from ctxd.matching import ranking
from ctxd.matching.passages import Passage, is_echo
from ctxd.matching.query import Query
from ctxd.matching.ranking import Match
from ctxd.stop_words import QUESTION_WORDS
from ctxd.transcript.form import SPOKEN, Entry

_WEAKEST = 0.2  # of the best score
_MAX_MATCHES = 1000
_REQUEST_TURNS = 2  # after which a message is no longer what prompted the search
_MAX_REMARK_CHARS = 300
_BEFORE_THE_REQUEST = 3
_LINES_IN_A_ROW = 3  # from one passage, before the others have their turn
_MAX_DETAILS = 3  # indented lines under a hit


def with_requests_marked(told: list[Passage], entries: list[Entry], *, is_askers: bool) -> list[Passage]:
    """What prompted a search has all its words, and is not its answer: the user's latest message, or a remark."""
    lines = {
        said.line
        for said, call in pairwise(entries)
        if said.kind == "model" and len(said.text) <= _MAX_REMARK_CHARS and call.kind == "call" and is_echo(call)
    }
    latest = next((each for each in reversed(entries) if each.heading == "user"), None)
    if is_askers and latest and latest.turn >= entries[-1].turn - _REQUEST_TURNS:
        lines.add(latest.line)
    return [replace(each, is_request=True) if each.entry.line in lines else each for each in told]


def only_asks(passage: Passage) -> bool:
    """A user's message may instead state the very thing that is looked for."""
    words = set(re.findall(r"\w+|[?？]", passage.text.casefold())) if passage.is_request else set()
    return passage.is_request and (passage.entry.kind == "model" or not words.isdisjoint({*QUESTION_WORDS, "?", "？"}))


def chosen(query: Query, matches: list[Match]) -> Iterator[Passage]:
    """Each text once. For keywords, passages that have them all shut out the rest, and an output gives only lines."""
    earlier = [each for each in matches if not each.passage.is_request]
    if not query.is_question and any(each.is_complete for each in earlier):
        matches = [each for each in matches if each.is_complete or each.answers_all]
    elif earlier:
        matches = [each for each in matches if each.score >= _WEAKEST * earlier[0].score or each.is_complete]
    leading = [each for each in matches if not only_asks(each.passage)][:_BEFORE_THE_REQUEST]
    matches = [*leading, *(each for each in matches if not any(each is other for other in leading))]
    return (each.passage for each in ranking.distinct(_in_turns(query, matches[:_MAX_MATCHES])))


def _in_turns(query: Query, matches: list[Match]) -> Iterator[Match]:
    rest: list[Match] = []
    for match in matches:
        lines = _narrowed(query, match)
        yield from lines[:_LINES_IN_A_ROW]
        rest += lines[_LINES_IN_A_ROW:]
    yield from rest


def _narrowed(query: Query, match: Match) -> list[Match]:
    passage = match.passage
    if query.is_question or passage.entry.kind in SPOKEN:
        return [match]
    lines = passage.text.split("\n")
    found = ranking.rank(query, [replace(passage, text=text, line=passage.line + at) for at, text in enumerate(lines)])
    whole = [each.passage for each in found if each.is_complete]
    texts = (_with_details(lines[each.line - passage.line :]) for each in whole)
    return [match._replace(passage=replace(each, text=text)) for each, text in zip(whole, texts, strict=True)] or [
        match
    ]


def _with_details(lines: list[str]) -> str:
    depth = len(lines[0]) - len(lines[0].lstrip())
    details = takewhile(lambda line: line[: depth + 1].isspace(), lines[1 : 1 + _MAX_DETAILS])
    return "\n".join([lines[0], *details])
