"""What the user and the model said in a history."""

from collections.abc import Iterable, Iterator, Mapping

from ctxd.cuts.indexed import IndexedHistory, PairedResult, Spot
from ctxd.history import Words, typed_in
from ctxd.session import brief_reader, recall_form
from ctxd.session.heard import Heard


def heard_in(indexed: IndexedHistory, indexes: Iterable[int], results: Mapping[Spot, PairedResult]) -> Heard:
    """What these messages say in the user's role. Only the `results` that are given can carry a reply."""
    heard = Heard()
    for index in indexes:
        if indexed.outlines[index].role == "user" or results:  # with none, no other message need be parsed
            for spot, part in indexed.parts(index):
                if isinstance(part, Words):
                    heard.add_text(part.passages, indexed.judge)
                elif spot in results:
                    heard.add_result(results[spot].result, indexed.judge)
    return heard


def briefs_in(indexed: IndexedHistory, indexes: Iterable[int]) -> Iterator[tuple[Spot, Words, str]]:
    """Each brief that a caller has kept or a person has pasted, and the part that holds it."""
    for index in indexes:
        for spot, part in _words(indexed, index, "user"):
            own = (passage.text for passage in part.passages if passage.author == "ctxd")
            yield from ((spot, part, text) for text in own if brief_reader.spans(text))


def last_words(indexed: IndexedHistory, indexes: list[int]) -> str:
    said = ("\n".join(part.text for _, part in _words(indexed, index, "assistant")) for index in reversed(indexes))
    return next(filter(None, said), "")


def unanswered_message(indexed: IndexedHistory, start: int) -> tuple[int, Spot, str] | None:
    """The index, the last spot and the typed words of the user's new message, unless it has recalled passages."""
    for index in reversed(range(max(start, indexed.latest_step), len(indexed.places))):
        words = _words(indexed, index, "user")
        if any(recall_form.is_in(part.text) for _, part in words):
            return None
        if typed := [(spot, text) for spot, part in words if not part.fixed and (text := typed_in(part.passages))]:
            return index, typed[-1][0], "\n".join(text for _, text in typed)
    return None


def _words(indexed: IndexedHistory, index: int, role: str) -> list[tuple[Spot, Words]]:
    if indexed.outlines[index].role != role:
        return []
    return [(spot, part) for spot, part in indexed.parts(index) if isinstance(part, Words)]
