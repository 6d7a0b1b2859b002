"""The parts of a history that a cut may set aside, each with its size and its worth."""

from collections.abc import Container, Iterable, Iterator, Set

from msgspec import Struct

from ctxd.cuts import gists, passages, stubs, worth
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.stubs import Piece
from ctxd.cuts.thread_worth import Quote
from ctxd.cuts.weights import weight_of
from ctxd.events import NO_TOOL, ToolResult
from ctxd.history import Called, Change, Media, Part, Result, Words
from ctxd.tiers.focus import Focus

MIN_SAVING_BYTES = 120
_PASSAGES_SHARE = 0.45  # the most of a file that they take
_SPARED_SHARE = 0.3  # of the room


class Choice(Struct, frozen=True):
    piece: Piece
    index: int  # of its message
    size: int  # as it arrived
    worth: float  # of each byte
    topic: passages.Topic
    result: ToolResult | None

    @property
    def most_saved(self) -> int:
        return self.size - self.piece.bare_size

    def size_as(self, change: Change) -> int:
        return weight_of(self.piece.part, change)

    def gist_with_passages(self, room: int) -> str:
        piece, text = self.piece, self.piece.originals[0].decode(errors="replace")
        share = min(room, _PASSAGES_SHARE * self.size) / weight_of(piece.part)
        first_line = gists.first_line_of(self.result) if self.result else None
        kept = passages.on_topic(text, self.topic, int(share * len(text)), first_line)
        return "\n".join(filter(None, (piece.gist, kept)))


def choices_in(inputs: CutInputs, spared: Container[Spot]) -> Iterator[Choice]:
    """Newest first."""
    indexed = inputs.indexed
    appraisal = worth.Appraisal(indexed, inputs.indexes, inputs.exchanges)
    for index in (index for index in reversed(inputs.indexes) if index not in indexed.unshown):
        for spot, part in () if indexed.outlines[index].is_reshaped else reversed(indexed.parts(index)):
            if spot in spared or spot in inputs.ties.open_calls:
                continue
            if not (piece := _piece(inputs, spot, part, index)):
                continue
            size = weight_of(part, inputs.answers.get(spot))
            if size - piece.bare_size >= MIN_SAVING_BYTES:
                result = inputs.exchanges[spot].result if isinstance(part, Result) else None
                yield Choice(piece, index, size, appraisal.of(piece, indexed.age(index)), appraisal.topic, result)


def without_known_wordings(
    choices: Iterable[Choice], quotes: Iterable[Quote], odd: Set[Spot], room: int
) -> Iterator[Choice]:
    """A reply and most guides are known by the words around them, which a caller that keeps a stub would lose.

    So as far as they fit their share, they stay as they are until their turn leaves. So do the `odd` results.
    """
    entries = ((quote.source.spot, quote.source.entry) for quote in quotes)
    known = {at for at, each in entries if each.kind in ("plan", "skill", "rules", "mode") or each.message.is_reply}
    left = _SPARED_SHARE * room
    for choice in choices:
        if (choice.piece.spot in known or choice.piece.spot in odd) and choice.size <= left:
            left -= choice.size
        else:
            yield choice


def _piece(inputs: CutInputs, spot: Spot, part: Part, index: int) -> Piece | None:
    indexed, role = inputs.indexed, inputs.indexed.outlines[index].role
    if isinstance(part, Result):
        return stubs.of_result(spot, part, inputs.exchanges[spot].result, inputs.links)
    if role == "user" and inputs.links.tool == NO_TOOL:  # no action would bring it back
        return stubs.of_log(spot, part, Focus(), inputs.links) if isinstance(part, Words) else None
    if isinstance(part, Called):
        return stubs.of_call(spot, part, inputs.links)
    if not isinstance(part, Words):
        return stubs.of_media(spot, part, inputs.links) if isinstance(part, Media) else None
    is_between = bool(indexed.steps) and indexed.steps[0] < index < indexed.latest_step  # the first status says more
    if is_between and indexed.judge.is_status(part):
        return stubs.of_words(spot, part, "status", inputs.links)
    return stubs.of_words(spot, part, "words" if role == "assistant" else "request", inputs.links)
