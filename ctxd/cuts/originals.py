"""Makes again, from a history, the originals that its cut and its summaries link to."""

from collections.abc import Iterator

from ctxd.cuts import stubs
from ctxd.cuts.cut import Cut
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.speakers import heard_in
from ctxd.history import Called, Media, Opaque, Result, Words
from ctxd.refs import to_bytes

Original = tuple[bytes, str]  # with the tool that printed it

HISTORY = "history"  # stands for the tool, where none printed it


def of_parts(indexed: IndexedHistory, cut: Cut) -> Iterator[Original]:
    """Every text and file that a stub, a summary, the brief or the transcript can stand for."""
    indexes, exchanges = range(len(indexed.places)), indexed.all_exchanges
    for index in indexes:
        for spot, part in indexed.parts(index):
            if isinstance(part, Result):
                yield to_bytes(part.text), exchanges[spot].result.tool or HISTORY
            elif isinstance(part, Media):
                yield stubs.media_bytes(part), HISTORY
            elif isinstance(part, Called):
                yield from ((to_bytes(text), HISTORY) for text in stubs.long_strings(part.call.input))
            elif isinstance(part, Words):
                texts = {part.text, *(text.strip() for text in (part.text, *(each.text for each in part.passages)))}
                yield from ((to_bytes(text), HISTORY) for text in texts)
            elif isinstance(part, Opaque):
                yield to_bytes(part.text), HISTORY
    yield from ((to_bytes(each.text), HISTORY) for each in heard_in(indexed, indexes, exchanges).messages)
    yield to_bytes(cut.brief), HISTORY
