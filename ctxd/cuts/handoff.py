"""The oldest steps give way to the brief, which joins the message that opens the history."""

from bisect import bisect_left
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts import gists, transcript
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.speakers import briefs_in, heard_in
from ctxd.cuts.weights import weight_of
from ctxd.history import Result, Words
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief, brief_reader
from ctxd.session.brief_work import Stored
from ctxd.session.heard import Heard
from ctxd.session.journal import MAX_QUOTE_BYTES, Journal
from ctxd.session.steps import Step, with_stated_ending
from ctxd.session.user_messages import UserMessage
from ctxd.tiers.focus import Focus

_REQUESTS_SHARE = 0.85  # of what a cut leaves, the most that the user's earlier messages may take
_STORED_FAILURE_BYTES = MAX_QUOTE_BYTES // 4  # a failure's output that is longer is linked to, and quoted in part
_USUAL_BRIEF_BYTES = 1500


class Handoff(Struct, frozen=True):
    gone: tuple[int, int]  # places
    brief: str
    brief_at: int | None  # see Cut
    edits: dict[Spot, str]  # where the brief takes the place of an earlier one that the caller kept
    growth: int  # of the opening message
    originals: list[bytes]  # the transcript first
    journal: Journal | None = None  # for the next cut to carry on from


class Handoffs:
    """The handoffs that a history allows. Each is named by its boundary: the index of the first step that stays."""

    def __init__(self, inputs: CutInputs, goal: CutGoal) -> None:
        self._inputs = inputs
        indexed = self._indexed = inputs.indexed
        self._start = indexed.steps[0] if indexed.steps else len(indexed.places)
        self._max_bytes = brief.limit_for(goal.window)
        self._max_request_bytes = int(_REQUESTS_SHARE * goal.target)
        heard = ((index, heard_in(indexed, [index], inputs.exchanges)) for index in inputs.indexes)
        self._heard = {index: each for index, each in heard if each.messages or each.briefs}
        # A caller that keeps what a cut gave it sends an earlier brief back. The one in the opening gets replaced.
        self.briefs = {spot for spot, _, _ in briefs_in(indexed, self._heard)}
        self._opening_brief = next(briefs_in(indexed, range(self._start)), None)

    def boundaries(self) -> list[int]:
        """In order. The first lets no more go than has gone already. None parts a call from its result."""
        indexed, inputs = self._indexed, self._inputs
        steps = [step for step in indexed.steps if not inputs.earlier.removes(indexed, step)]
        parted: set[int] = set()
        for (place, _), exchange in inputs.exchanges.items():
            answered_at = indexed.index_of(place + 1)
            parted.update(steps[bisect_left(steps, exchange.asked_at + 1) : bisect_left(steps, answered_at)])
        return [step for step in steps if step not in parted] or [self._start]

    def leaving(self, boundary: int) -> range:
        """The indexes of the messages that give way, and of any system messages among them, which do not."""
        return range(self._start, boundary)

    def leaves(self, index: int, boundary: int) -> bool:
        return index in self.leaving(boundary) and self._indexed.outlines[index].role != "system"

    def so_far(self) -> Handoff:
        """The earlier cut's, for a cut in which no more steps leave."""
        earlier = self._inputs.earlier
        if not earlier.brief:
            return Handoff((0, 0), "", None, {}, 0, [])
        return self._placed(earlier.gone, earlier.brief, [], earlier.journal)

    def likely_growth(self, boundary: int) -> int:
        """A quick guess at what `written` would add."""
        texts = {each.text for heard in self._leaving_with(boundary) for each in heard.messages}
        requests = sum(min(len(text), brief.VERBATIM_BYTES) for text in texts)
        usual = 0 if self._inputs.earlier.brief or self._opening_brief else min(self._max_bytes, _USUAL_BRIEF_BYTES)
        return self.so_far().growth + usual + min(requests, self._max_request_bytes)

    def written(self, boundary: int, notes: str, share: float = 1) -> Handoff:
        """`share` is how much of their usual room the user's earlier messages get."""
        inputs, indexed = self._inputs, self._indexed
        journal, texts = self._journal(boundary)
        leaving = [index for index in inputs.indexes if self.leaves(index, boundary)]
        originals = transcript.write(indexed, leaving, inputs.exchanges, inputs.links, journal.transcript)
        journal.transcript = inputs.links.path(ref_of(originals[0]))
        refs = [step.ref for step in journal.failures if step.ref]
        refs += [request.whole_ref for request in journal.requests if request.ref or request.whole_ref in texts]
        originals += [to_bytes(texts[ref]) for ref in refs if ref in texts]
        journal.failures = tuple(self._with_quote(step, texts) for step in journal.failures)
        stored = Stored({ref: inputs.links.path(ref) for ref in refs}, notes, inputs.links.tool)
        text = brief.write(journal, stored, self._max_bytes, int(share * self._max_request_bytes))
        journal.trim(max(self._max_bytes, self._max_request_bytes), None)
        journal.steps = journal.outputs = ()
        return self._placed((indexed.places[self._start], indexed.places[boundary]), text, originals, journal)

    def _journal(self, boundary: int) -> tuple[Journal, dict[str, str]]:
        """The user's messages that leave, and the work as it stands after all steps; and the texts it may link to."""
        journal, texts, heard = Journal(), dict[str, str](), [self._inherited(), *self._leaving_with(boundary)]
        for earlier in (each for one in heard for each in one.briefs):
            journal.inherit(earlier)
        journal.last_words = ""  # the steps that stay hold later ones
        said = [each for one in heard for each in one.messages]
        journal.keep(list({each.identity: each for each in reversed(said)}.values())[::-1])  # where last said
        texts |= {each.whole_ref: each.text for each in said if each.size > brief.VERBATIM_BYTES and not each.ref}
        later = (each for index, one in self._heard.items() if index >= boundary for each in one.messages)
        task = journal.task if all(each.is_reply for each in later) else None
        journal.keep([_as_quoted(each, is_task=each is task) for each in journal.requests])
        for exchange in self._inputs.exchanges.values():
            result, ref = with_stated_ending(exchange.result), None
            if result.has_failed and weight_of(Result(result.text)) > _STORED_FAILURE_BYTES:
                texts[ref := ref_of(to_bytes(result.text))] = result.text
            journal.note_change(result)
            journal.note_result(result, ref, "" if ref else result.text)
        return journal, texts

    def _inherited(self) -> Heard:
        """From the earlier cut, or else from the brief that the caller kept of it."""
        heard, earlier = Heard(), self._inputs.earlier
        text = earlier.brief or (self._opening_brief[2] if self._opening_brief else "")
        if journal := earlier.journal or brief_reader.read(text):
            heard.add_brief(journal, self._indexed.judge)
        return heard

    def _leaving_with(self, boundary: int) -> list[Heard]:
        return [heard for index, heard in self._heard.items() if self.leaves(index, boundary)]

    def _with_quote(self, failure: Step, texts: Mapping[str, str]) -> Step:
        if not failure.ref or failure.ref not in texts:
            return failure
        focus = Focus(failure.label, failure.exit_code, True)
        return replace(failure, quote=gists.of_failure(texts[failure.ref], focus, brief.quote_room(self._max_bytes)))

    def _placed(self, gone: tuple[int, int], text: str, originals: list[bytes], journal: Journal | None) -> Handoff:
        """The brief replaces an earlier one, or joins the last opening message, or stands where the steps were."""
        if self._opening_brief:
            spot, old, old_brief = self._opening_brief
            around = "\n".join(filter(None, map(str.strip, old.text.replace("\r\n", "\n").split(old_brief, 1))))
            new = "\n\n".join(filter(None, (around, text)))
            return Handoff(gone, text, None, {spot: new}, weight_of(Words(new)) - weight_of(old), originals, journal)
        indexed = self._indexed
        opening = [index for index in range(self._start) if indexed.outlines[index].role == "user"]
        at = indexed.places[opening[-1]] if opening else gone[0]
        return Handoff(gone, text, at, {}, weight_of(Words(text)), originals, journal)


def _as_quoted(message: UserMessage, *, is_task: bool) -> UserMessage:
    """The task at hand gets more room than a long message that later ones have followed."""
    if is_task:
        return message.clipped()
    return message if message.size <= brief.VERBATIM_BYTES else message.clipped(brief.START_BYTES)
