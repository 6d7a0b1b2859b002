"""Narrows a transcript's entries, with the long texts that they link to, to as much as can be ranked in a moment."""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ctxd.matching.query import Query
from ctxd.transcript.form import Entry

MAX_RANKED_CHARS = 300_000
MAX_LINKED_CHARS = 3 * 2**20  # of the latest long texts together
_MAX_LINKS = 4  # of one entry
_STRETCH = re.compile(r"(?s).{1,8000}\Z|.{2000,4000}\n|.{1,4000}")
_HALVING_CHARS = 4000  # a stretch of this length has twice the chance of a word by accident


def with_linked(entries: Sequence[Entry], read: Callable[[str], str]) -> list[Entry]:
    """A long text becomes several entries. `read` gives one by its ref, or nothing if it has gone."""
    left, found = MAX_LINKED_CHARS, list[Entry]()
    for entry in reversed(entries):
        whole = "\n".join(map(read, entry.links[:_MAX_LINKS])).strip() if left > 0 else ""
        left -= len(whole)
        found += [replace(entry, text=text) for text in reversed(_STRETCH.findall(whole))] or [entry]
    return found[::-1]


def likeliest(query: Query, entries: Sequence[Entry]) -> Iterator[Entry]:
    """Those with most of the query's rare terms, in their own order. Among equals, the latest."""
    scores, left, chosen = [0.0] * len(entries), MAX_RANKED_CHARS, list[int]()
    if sum(len(entry.text) for entry in entries) > left:
        folded = [entry.text.casefold() for entry in entries]
        for term in query.terms:
            having = [at for at, text in enumerate(folded) if term.may_be_in(text)]
            worth = term.weight * math.log((len(entries) + 1) / (len(having) + 0.5))
            for at in having:
                scores[at] += worth / (1 + len(folded[at]) / _HALVING_CHARS)
    for at in sorted(range(len(entries)), key=lambda at: (scores[at], at), reverse=True):
        if len(entries[at].text) <= left:
            left -= len(entries[at].text)
            chosen.append(at)
    return (entries[at] for at in sorted(chosen))
