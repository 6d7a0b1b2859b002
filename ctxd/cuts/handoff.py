"""The oldest steps give way to the brief, which joins the message that opens the history."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Mapping
from copy import copy
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts import paragraphs, transcript
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.speakers import briefs_in, transcripts_in
from ctxd.cuts.thread_worth import Quote
from ctxd.cuts.weights import weight_of
from ctxd.cuts.work import Work, work_in
from ctxd.history import Words
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief, brief_thread
from ctxd.session.brief_thread import LEFT_OUT, Entry
from ctxd.session.brief_work import Stored
from ctxd.session.journal import Journal

Chosen = Mapping[int, Container[int]]  # the paragraphs of each quote, by its number


class Handoff(Struct, frozen=True):
    gone: tuple[int, int] = (0, 0)  # places
    brief: str = ""
    brief_at: int | None = None  # see Cut
    edits: dict[Spot, str] = {}  # where the brief takes the place of an earlier one that the caller kept
    growth: int = 0  # of the opening message
    journal: Journal | None = None  # for the next cut to carry on from
    originals: list[bytes] = []  # any new transcript first
    transcript: str | None = None  # its ref


class Handoffs:
    """The handoffs that a history allows. Each is named by its boundary: the index of the first step that stays."""

    def __init__(self, inputs: CutInputs, goal: CutGoal, quotes: list[Quote], notes: str) -> None:
        self._inputs, self._quotes, self._notes = inputs, quotes, notes
        indexed = self._indexed = inputs.indexed
        self._start = indexed.steps[0] if indexed.steps else len(indexed.places)
        self._max_bytes = brief.limit_for(goal.window)
        self._transcripts: dict[int, list[bytes]] = {}
        # A caller that keeps what a cut gave it sends an earlier brief back. The one in the opening gets replaced.
        opening = list(briefs_in(indexed, range(self._start)))
        self._briefs = [*opening, *briefs_in(indexed, range(self._start, len(indexed.places)))]
        self.briefs = {spot for spot, _, _ in self._briefs}
        self._opening_brief = next(iter(opening), None)
        self.replaced = self._opening_brief[0] if self._opening_brief else None
        self._first, *later = self._steps_that_may_stay()
        self.boundaries = [self._first, *later] if inputs.earlier.brief or self._opening_brief else later

    def leaving(self, boundary: int | None) -> range:
        """The indexes of the messages that give way or have, and of any system messages among them, which do not."""
        return range(self._start, self._first if boundary is None else boundary)

    def may_leave(self, index: int) -> bool:
        return index >= self._start and self._indexed.outlines[index].role != "system"

    def so_far(self) -> Handoff:
        """The earlier cut's."""
        earlier = self._inputs.earlier
        return self._placed(earlier.gone, earlier.brief, earlier.journal) if earlier.brief else Handoff()

    @cached_property
    def least_growth(self) -> int:
        """Of a new brief without its thread."""
        journal = replace(self._work.journal, transcript=self._inputs.links.path(ref_of(b"")))
        return self._placed((0, 0), self._brief(journal, ""), None).growth

    def written(self, boundary: int, chosen: Chosen) -> Handoff:
        links, places, journal = self._inputs.links, self._indexed.places, copy(self._work.journal)
        files = self._transcript(boundary)
        ref = ref_of(files[0]) if files else None
        journal.transcript = links.path(ref) if ref else journal.transcript
        quoted = list(self._quoted(boundary, chosen))
        journal.dropped += sum(entry.kind == "person" for entry, _ in quoted if not entry.text)
        entries = (entry if entry.text or entry.name else LEFT_OUT for entry, _ in quoted)
        text = self._brief(journal, brief_thread.write(entries, links.path))
        originals = [*files, *self._work.originals, *(to_bytes(whole) for _, whole in quoted if whole)]
        gone = (places[self._start], places[boundary]) if self._indexed.steps else (0, 0)
        return replace(self._placed(gone, text, journal), originals=originals, transcript=ref)

    def _steps_that_may_stay(self) -> list[int]:
        """In order. The first lets no more go than has gone already. None parts a call from its result."""
        indexed, inputs = self._indexed, self._inputs
        steps = [step for step in indexed.steps if not inputs.earlier.removes(indexed, step)]
        parted: set[int] = set()
        for (place, _), exchange in inputs.exchanges.items():
            answered_at = indexed.index_of(place + 1)
            parted.update(steps[bisect_left(steps, exchange.asked_at + 1) : bisect_left(steps, answered_at)])
        return [step for step in steps if step not in parted] or [self._start]

    def _transcript(self, boundary: int) -> list[bytes]:
        """Empty if no more turns leave."""
        inputs, indexed = self._inputs, self._indexed
        if not (leaving := [index for index in inputs.indexes if index < boundary and self.may_leave(index)]):
            return []
        if boundary not in self._transcripts:
            earlier = [self._work.journal.transcript, *transcripts_in(indexed, leaving)][-1]
            self._transcripts[boundary] = transcript.write(indexed, leaving, inputs.exchanges, inputs.links, earlier)
        return self._transcripts[boundary]

    def _quoted(self, boundary: int, chosen: Chosen) -> Iterator[tuple[Entry, str]]:
        """Each entry whose turn leaves, empty if it is left out, and any text that it newly links to."""
        for number, quote in enumerate(self._quotes):
            source, entry = quote.source, quote.source.entry
            if source.index not in self.leaving(boundary) and not (source.is_quoted and source.spot == self.replaced):
                continue
            if not chosen.get(number):
                yield from [(Entry(entry.kind, ""), "")] if entry.kind != "step" else []
            elif (text := paragraphs.joined(entry.text, quote.paragraphs, chosen[number])) == entry.text:
                yield entry, ""
            elif entry.ref or not source.whole:
                yield replace(entry, text=text), ""
            else:
                yield replace(entry, text=text, ref=ref_of(to_bytes(source.whole))), source.whole

    @cached_property
    def _work(self) -> Work:
        return work_in(self._inputs, self._briefs, self._start, self._max_bytes)

    def _brief(self, journal: Journal, thread: str) -> str:
        links, refs = self._inputs.links, filter(None, (step.ref for step in journal.failures))
        stored = Stored({ref: links.path(ref) for ref in refs}, self._notes, links.tool)
        return brief.write_for_cut(journal, stored, thread, self._max_bytes)

    def _placed(self, gone: tuple[int, int], text: str, journal: Journal | None) -> Handoff:
        """The brief replaces an earlier one, or joins the last opening message, or stands where the steps were."""
        if self._opening_brief:
            spot, old, old_brief = self._opening_brief
            around = "\n".join(filter(None, map(str.strip, old.text.replace("\r\n", "\n").split(old_brief, 1))))
            new = "\n\n".join(filter(None, (around, text)))
            return Handoff(gone, text, None, {spot: new}, weight_of(Words(new)) - weight_of(old), journal)
        indexed = self._indexed
        opening = [index for index in range(self._start) if indexed.outlines[index].role == "user"]
        return Handoff(
            gone, text, indexed.places[opening[-1]] if opening else gone[0], {}, weight_of(Words(text)), journal
        )
