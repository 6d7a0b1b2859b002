"""Makes again, from a history, the originals that its cut and its summaries link to."""

import os
from collections.abc import Iterable, Iterator, Sequence

from ctxd.cuts import stubs, transcript
from ctxd.cuts.cut import Cut
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.speech import is_reminder
from ctxd.cuts.stubs import Links
from ctxd.history import Called, Media, Result, Words
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief

Original = tuple[bytes, str]  # with the tool that printed it

HISTORY = "history"  # stands for the tool, where none printed it


def of_parts(indexed: IndexedHistory, cut: Cut) -> Iterator[Original]:
    """Every text and file that a stub, a summary or the brief can stand for."""
    indexes = range(len(indexed.places))
    exchanges, _ = indexed.exchanges(indexes)
    for index in indexes:
        for spot, part in indexed.parts(index):
            if isinstance(part, Result):
                yield to_bytes(part.text), exchanges[spot].result.tool or HISTORY
            elif isinstance(part, Media):
                yield stubs.media_bytes(part), HISTORY
            elif isinstance(part, Called):
                yield from ((to_bytes(text), HISTORY) for text in stubs.long_strings(part.call.input))
            elif isinstance(part, Words):
                yield from ((to_bytes(text), HISTORY) for text in _messages_in(part.text))
    yield to_bytes(cut.brief), HISTORY


def of_handoffs(indexed: IndexedHistory, cut: Cut, stops: Iterable[int]) -> Iterator[Original]:
    """The chain of transcripts that ends in the cut's. Each has the turns up to one of these places."""
    links = Links(os.path.dirname(_transcript_of([cut.brief]) or ""))
    start = indexed.index_of(cut.gone[0])
    exchanges, _ = indexed.exchanges(range(len(indexed.places)))
    earlier = next(filter(None, (_transcript_of([text]) for text in _users_words(indexed, range(start)))), None)
    for stop in map(indexed.index_of, sorted(set(stops))):
        leaving = range(start, stop)
        earlier = _transcript_of(_users_words(indexed, leaving)) or earlier
        written = transcript.write(indexed, leaving, exchanges, links, earlier)
        yield from ((data, HISTORY) for data in written)
        start, earlier = stop, links.path(ref_of(written[0]))


def _messages_in(text: str) -> list[str]:
    """A message, and where it holds a brief, what was written around that and what it quotes."""
    journal, around = brief.read(text)
    return [text, around, *(request.text for request in journal.requests)] if journal else [text]


def _users_words(indexed: IndexedHistory, indexes: range) -> list[str]:
    said = (at for at in indexes if indexed.outlines[at].role == "user")
    parts = (part for index in said for _, part in indexed.parts(index))
    return [part.text for part in parts if isinstance(part, Words) and not is_reminder(part.text)]


def _transcript_of(texts: Sequence[str]) -> str | None:
    """That of the last brief in these messages."""
    journals = (brief.read(text)[0] for text in reversed(texts))
    return next((journal.transcript for journal in journals if journal and journal.transcript), None)
