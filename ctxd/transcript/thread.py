"""What the model said in a session, for a brief that has no history to quote. It is ranked as a cut ranks it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher

from msgspec.structs import replace

from ctxd.cuts import paragraphs, thread_worth
from ctxd.cuts.sources import Source
from ctxd.session import brief_form, brief_reader
from ctxd.session.brief import Words
from ctxd.session.brief_form import size
from ctxd.session.brief_thread import LEFT_OUT, Entry
from ctxd.session.user_messages import UserMessage
from ctxd.transcript import form

MAX_READ_BYTES, MAX_SPOKEN_CHARS = 8 * 2**20, 400_000  # the latest of a transcript, and of the words in that
_LEAST_WORTH = 0.2  # below it a paragraph only repeats another
_PARAGRAPH_BYTES, _ENTRY_BYTES = 6, 24  # at most, for a gap's mark; and for a fence and two more marks
_HEADINGS_BYTES = size(f"{brief_form.MODELS}\n{brief_form.REQUESTS}\n\n\n")
_GAPS_SHARE, _KEY_CHARS = 0.25, 80


class Thread:
    def __init__(self, transcript: str, requests: Sequence[UserMessage]) -> None:
        sources = _latest(list(_spoken(form.read(transcript))))
        last_turn = sources[-1].index if sources else 0
        quotes = thread_worth.appraised(sources, lambda turn: last_turn - turn)
        places = _places([each.entry for each in sources], requests)
        self._quotes = [(place, each) for place, each in zip(places, quotes, strict=True) if each.group == "words"]
        offers = ((worth, n, at) for n, (_, each) in enumerate(self._quotes) for at, worth in enumerate(each.worths))
        self._ranked = [(number, at) for worth, number, at in sorted(offers, reverse=True) if worth >= _LEAST_WORTH]

    def within(self, room: int, last_words: str) -> Words:
        """The paragraphs of most worth. The `last_words` stand elsewhere in the brief."""
        chosen, places, headings = defaultdict[int, set[int]](set), set[int](), set[tuple[int, str]]()
        count = len(self._quotes)
        count -= bool(count) and self._quotes[-1][1].source.entry.text == brief_form.harmless(last_words)
        gaps = _PARAGRAPH_BYTES * len({place for place, _ in self._quotes})
        marks_all = gaps <= room * _GAPS_SHARE  # else the brief is crowded, and says that it leaves messages out
        room -= gaps * marks_all
        for number, at in self._ranked:
            place, quote = self._quotes[number]
            heading = quote.paragraphs[at].heading * ((number, quote.paragraphs[at].heading) not in headings)
            cost = size(quote.text_of(at)) + _PARAGRAPH_BYTES + size(heading) + 2 * _PARAGRAPH_BYTES * bool(heading)
            cost += _ENTRY_BYTES * (number not in chosen) + _HEADINGS_BYTES * (place not in places)
            if number < count and cost <= room:
                room -= cost
                chosen[number].add(at)
                places.add(place)
                headings.add((number, heading))
        words = defaultdict[int, list[Entry]](list)
        for number, (place, quote) in enumerate(self._quotes[:count]):
            entry = quote.source.entry
            if number in chosen:
                words[place].append(
                    replace(entry, text=paragraphs.joined(entry.text, quote.paragraphs, chosen[number]))
                )
            elif (place in places or (marks_all and chosen)) and words[place][-1:] != [LEFT_OUT]:
                words[place].append(LEFT_OUT)
        return words


def _spoken(entries: Iterable[form.Entry]) -> Iterator[Source]:
    """A brief stands for the turns before it, unless they are here themselves."""
    has_spoken = False
    for entry in (replace(each, text=form.without_margin(each)) if each.links else each for each in entries):
        if entry.kind in ("user", "model") and not entry.heading.endswith(form.NOT_THE_USER):
            has_spoken |= entry.kind == "model"
            text = brief_form.harmless(entry.text.strip()) if entry.kind == "model" else entry.text
            yield Source(Entry("model" if entry.kind == "model" else "person", text), entry.turn, (0, 0))
        elif entry.kind == "ctxd" and not has_spoken and entry.text:
            quoted = [each for each in brief_reader.thread_in(entry.text) if each.kind in ("person", "model")]
            yield from (Source(each, entry.turn, (0, 0), is_quoted=True) for each in quoted if each != LEFT_OUT)


def _latest(sources: list[Source]) -> list[Source]:
    room = MAX_SPOKEN_CHARS
    for at in reversed(range(len(sources))):
        if (room := room - max(len(sources[at].entry.text), _KEY_CHARS)) < 0:
            return sources[at + 1 :]
    return sources


def _places(entries: Sequence[Entry], requests: Sequence[UserMessage]) -> Iterator[int]:
    """For each entry, the latest of the requests that had been made. The journal may lack some that are here."""
    said = [entry.text.strip()[:_KEY_CHARS] for entry in entries if entry.kind == "person"]
    noted = [request.text.strip()[:_KEY_CHARS] for request in requests]
    blocks = SequenceMatcher(None, said, noted, autojunk=False).get_matching_blocks()
    known = {block.a + at: block.b + at for block in blocks for at in range(block.size)}
    # What precedes the first match came after the requests that precede it.
    place, number = min(known.values(), default=len(noted)) - 1, 0
    for entry in entries:
        if entry.kind == "person":
            place, number = known.get(number, place), number + 1
        yield place
