"""The oldest steps give way to the brief, which joins the message that opens the history."""

from collections.abc import Container, Iterator, Set
from copy import copy
from functools import cached_property
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts import paragraphs, piled_up
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.offers import Chosen
from ctxd.cuts.speakers import briefs_in
from ctxd.cuts.thread_worth import Quote
from ctxd.cuts.weights import weight_of
from ctxd.cuts.work import Work, work_in
from ctxd.history import Words
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief, brief_thread
from ctxd.session.brief_thread import LEFT_OUT, Entry
from ctxd.session.brief_work import Stored
from ctxd.session.journal import Journal


class Handoff(Struct, frozen=True):
    gone: tuple[int, int] = (0, 0)  # places
    brief: str = ""
    brief_at: int | None = None  # see Cut
    edits: dict[Spot, str] = {}  # where the brief takes the place of an earlier one that the caller kept
    growth: int = 0  # of the opening message
    journal: Journal | None = None  # for the next cut to carry on from
    originals: list[bytes] = []
    silent_until: int = 0  # see Cut


class Handoffs:
    """The handoffs that a history allows. Each is named by its boundary: the index of the first step that stays."""

    def __init__(self, inputs: CutInputs, goal: CutGoal, quotes: list[Quote]) -> None:
        self._inputs, self._quotes = inputs, quotes
        indexed = self._indexed = inputs.indexed
        self._start = indexed.steps[0] if indexed.steps else len(indexed.places)
        if inputs.opening_leaves or inputs.earlier.gone[1] > inputs.earlier.gone[0] == 0:
            self._start = next((at for at, each in enumerate(indexed.outlines) if each.role != "system"), self._start)
        self._max_bytes = brief.limit_for(goal.window)
        # A caller that keeps what a cut gave it sends an earlier brief back. The one in the opening gets replaced.
        self._briefs = list(briefs_in(indexed, range(len(indexed.places))))
        self._opening = range(indexed.summary_at + 1, self._start)  # as far as the model is shown it
        opening = briefs_in(indexed, self._opening)
        self.briefs = {spot for spot, _, _ in self._briefs}
        self._opening_brief = next(opening, None)
        self.replaced = self._opening_brief[0] if self._opening_brief else None
        self._first = max(self._start, indexed.index_of(inputs.earlier.gone[1]))  # no more leaves than has left
        has_brief = bool(inputs.earlier.brief or self._opening_brief)
        last_leaving = max(indexed.summary_at, inputs.must_leave)
        later = [step for step in indexed.steps if step > max(self._first, last_leaving)]
        # The brief can quote the steps that the provider's own summary hides.
        self.is_needed = bool(inputs.restart_at or (later and self._first < indexed.summary_at))
        self.is_needed |= bool(later) and self._first <= inputs.must_leave
        self.boundaries = [self._first, *later] if has_brief and not self.is_needed else later
        if inputs.restart_at:
            self.boundaries = [max(self._first, inputs.restart_at)]
        elif inputs.earlier.caution.form == "stubs only":
            self.boundaries, self.is_needed = [self._first] * has_brief, False
        # A new brief must link to the system messages that leave.
        self.piled_up = piled_up.oldest(indexed, self._start, goal.full) if self.boundaries else []
        if self.piled_up or inputs.earlier.silent_until:
            self.insist()

    def insist(self) -> None:
        """Requires a new brief, if there can be one."""
        self.is_needed |= bool(self.boundaries)

    def leaving(self, boundary: int | None) -> range:
        """The indexes of the messages that give way or have, and of any among them that stay all the same."""
        return range(self._start, self._first if boundary is None else boundary)

    def may_leave(self, index: int) -> bool:
        return index >= self._start and self._indexed.outlines[index].role != "system"

    def so_far(self, spared: Container[int] = ()) -> Handoff:
        """The earlier cut's."""
        earlier = self._inputs.earlier
        return self._placed(earlier.gone, earlier.brief, earlier.journal, spared) if earlier.brief else Handoff()

    @cached_property
    def least_growth(self) -> int:
        """What a new brief adds to the request without its thread."""
        text = self._brief(self._work.journal, brief.OLDER_FOLLOW * bool(self._inputs.ties.bundles))
        return self._placed((0, 0), text, None).growth

    def written(self, boundary: int, chosen: Chosen, spared: Set[int]) -> Handoff:
        links, journal = self._inputs.links, copy(self._work.journal)
        places = [*self._indexed.places, self._indexed.length]
        quoted = list(self._quoted(boundary, chosen))
        if silenced := [index for index in self.piled_up if index < boundary]:
            quoted.insert(0, piled_up.quoted(self._indexed, silenced))
        journal.dropped += sum(entry.kind == "person" for entry, _ in quoted if not entry.text)
        entries = (entry if entry.text or entry.name else LEFT_OUT for entry, _ in quoted)
        thread, found = brief_thread.write(entries, links.path), self._inputs.notes
        if found.reaches.get(found.key, 0) > boundary and any(
            entry.kind == "notes" and entry.text for entry, _ in quoted
        ):
            thread += brief.NOTES_REACH_ON
        text = self._brief(journal, brief.OLDER_FOLLOW * bool(spared) + thread)
        originals = [*self._work.originals, *(to_bytes(whole) for _, whole in quoted if whole)]
        gone = (places[self._start], places[boundary]) if self._start < len(places) - 1 else (0, 0)
        silent_until = places[silenced[-1]] + 1 if silenced else 0
        return replace(self._placed(gone, text, journal, spared), originals=originals, silent_until=silent_until)

    def _quoted(self, boundary: int, chosen: Chosen) -> Iterator[tuple[Entry, str]]:
        """Each entry whose turn leaves, empty if it is left out, and any text that it newly links to."""
        for number, quote in enumerate(self._quotes):
            source, entry = quote.source, quote.source.entry
            if source.index not in self.leaving(boundary) and not source.has_only_the_brief(self.replaced):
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
        return work_in(self._inputs, self._briefs, self._max_bytes)

    def _brief(self, journal: Journal, thread: str) -> str:
        links, refs = self._inputs.links, filter(None, (step.ref for step in journal.failures))
        stored = Stored({ref: links.path(ref) for ref in refs}, links.tool)
        return brief.write_for_cut(journal, stored, thread, self._max_bytes, has_all=bool(self._inputs.restart_at))

    def _placed(
        self, gone: tuple[int, int], text: str, journal: Journal | None, spared: Container[int] = ()
    ) -> Handoff:
        """The brief replaces an earlier one, or joins the last opening message, or stands where the steps were."""
        if self._opening_brief:
            spot, old, old_brief = self._opening_brief
            around = "\n".join(filter(None, map(str.strip, old.text.replace("\r\n", "\n").split(old_brief, 1))))
            new = "\n\n".join(filter(None, (around, text)))
            return Handoff(gone, text, None, {spot: new}, weight_of(Words(new)) - weight_of(old), journal)
        indexed, outlines = self._indexed, self._indexed.outlines
        hosts = [index for index in reversed(self._opening) if outlines[index].role == "user"]
        later = range(max(self._start, indexed.summary_at + 1), len(outlines))  # the model sees none before a summary

        def has_gone(index: int) -> bool:
            return bool(outlines[index].identity) and index not in spared and indexed.places[index] < gone[1]

        if indexed.summary_at >= 0:
            others = (at for at in later if outlines[at].role in ("user", "tool"))
        else:
            others = (at for at in later if outlines[at].role == "user" or has_gone(at))
        host = next(chain(hosts, others), None)
        return Handoff(
            gone, text, gone[0] if host is None else indexed.places[host], {}, weight_of(Words(text)), journal
        )
