"""The oldest steps give way to the brief, which joins the message that opens the history."""

from bisect import bisect_left

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts import gists, transcript
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.speech import is_reminder
from ctxd.cuts.weights import weight_of
from ctxd.history import Result, Words
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief
from ctxd.session.journal import MAX_QUOTE_BYTES, Journal
from ctxd.session.steps import with_stated_ending
from ctxd.session.user_messages import MAX_REQUEST_BYTES, UserMessage
from ctxd.text import clip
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


class Handoffs:
    """The handoffs that a history allows. Each is named by its boundary: the index of the first step that stays."""

    def __init__(self, inputs: CutInputs, goal: CutGoal) -> None:
        self._inputs = inputs
        indexed = self._indexed = inputs.indexed
        self._start = indexed.steps[0] if indexed.steps else len(indexed.places)
        self._max_bytes = brief.limit_for(goal.window)
        self._max_request_bytes = int(_REQUESTS_SHARE * goal.target)
        self._requests = [
            (index, spot, part.text)
            for index in inputs.indexes
            if indexed.outlines[index].role == "user"
            for spot, part in indexed.parts(index)
            if isinstance(part, Words) and not is_reminder(part.text)
        ]
        # A caller that keeps what a cut gave it sends an earlier brief back. The one in the opening gets replaced.
        self.briefs = {spot: read for _, spot, text in self._requests if (read := brief.read(text))[0]}
        self._opening_brief = next(
            (each for each in self._requests if each[0] < self._start and each[1] in self.briefs), None
        )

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
        return self._placed(earlier.gone, earlier.brief, []) if earlier.brief else Handoff((0, 0), "", None, {}, 0, [])

    def likely_growth(self, boundary: int) -> int:
        """A quick guess at what `written` would add."""
        texts = {text for index, _, text in self._requests if self._start <= index < boundary}
        requests = sum(min(len(text), brief.VERBATIM_BYTES) for text in texts)
        usual = 0 if self._inputs.earlier.brief or self._opening_brief else min(self._max_bytes, _USUAL_BRIEF_BYTES)
        return self.so_far().growth + usual + min(requests, self._max_request_bytes)

    def written(self, boundary: int, notes: str, share: float = 1) -> Handoff:
        """`share` is how much of their usual room the user's earlier messages get."""
        inputs, indexed = self._inputs, self._indexed
        journal, texts = self._journal(boundary)
        leaving = [index for index in inputs.indexes if self.leaves(index, boundary)]
        originals = transcript.write(indexed, leaving, inputs.exchanges, inputs.links, journal.transcript)
        refs = [step.ref for step in journal.failures if step.ref]
        refs += [request.whole_ref for request in journal.requests if request.ref or request.whole_ref in texts]
        originals += [to_bytes(texts[ref]) for ref in refs if ref in texts]
        room = brief.quote_room(self._max_bytes)
        quotes = {
            step.ref: gists.of_failure(texts[step.ref], Focus(step.label, step.exit_code, True), room)
            for step in journal.failures
            if step.ref in texts
        }
        links = {ref: inputs.links.path(ref) for ref in refs}
        stored = brief.Stored(links, quotes, inputs.links.path(ref_of(originals[0])), notes, inputs.links.tool)
        text = brief.handoff(journal, stored, self._max_bytes, int(share * self._max_request_bytes))
        return self._placed((indexed.places[self._start], indexed.places[boundary]), text, originals)

    def _journal(self, boundary: int) -> tuple[Journal, dict[str, str]]:
        """The user's messages that leave, and the work as it stands after all steps; and the texts it may link to."""
        journal, texts = Journal(keeps_all=True), dict[str, str]()
        requests = self._requests_before(boundary, journal)
        is_followed = any(index >= boundary for index, _, _ in self._requests)
        quoted = []
        for request in requests:
            # The task at hand gets more room than a long message that later ones have followed.
            is_latest = request is requests[-1] and not is_followed
            most, start = (MAX_REQUEST_BYTES,) * 2 if is_latest else (brief.VERBATIM_BYTES, brief.START_BYTES)
            if request.size > brief.VERBATIM_BYTES and not request.ref:
                texts[request.whole_ref] = request.text
            text = clip(request.text, start if request.size > most else most)
            quoted.append(UserMessage(text, request.whole_ref if request.size > most else request.ref))
        journal.note_request(*quoted)
        journal.last_words = ""  # the steps that stay hold later ones
        for exchange in self._inputs.exchanges.values():
            result, ref = with_stated_ending(exchange.result), None
            if result.has_failed and weight_of(Result(result.text)) > _STORED_FAILURE_BYTES:
                texts[ref := ref_of(to_bytes(result.text))] = result.text
            journal.note_change(result)
            journal.note_result(result, ref, "" if ref else result.text)
        return journal, texts

    def _requests_before(self, boundary: int, journal: Journal) -> list[UserMessage]:
        """In order, each where it was last said. The journal inherits all else that earlier briefs hold."""
        sent_back = self.briefs[self._opening_brief[1]][0] if self._opening_brief else None
        said: list[tuple[Journal | None, str]] = [(brief.read(self._inputs.earlier.brief)[0] or sent_back, "")]
        said += [self.briefs.get(spot, (None, text)) for at, spot, text in self._requests if self.leaves(at, boundary)]
        requests: list[UserMessage] = []
        for inherited, text in said:
            if inherited:
                requests += inherited.requests
                journal.inherit(replace(inherited, first=None, between=(), latest=None))
            requests += [UserMessage(text)] if text.strip() else []
        return list(dict.fromkeys(reversed(requests)))[::-1]

    def _placed(self, gone: tuple[int, int], text: str, originals: list[bytes]) -> Handoff:
        """The brief replaces an earlier one, or joins the last opening message, or stands where the steps were."""
        if self._opening_brief:
            _, spot, old = self._opening_brief
            new = "\n\n".join(filter(None, (self.briefs[spot][1], text)))
            return Handoff(gone, text, None, {spot: new}, weight_of(Words(new)) - weight_of(Words(old)), originals)
        indexed = self._indexed
        opening = [index for index in range(self._start) if indexed.outlines[index].role == "user"]
        at = indexed.places[opening[-1]] if opening else gone[0]
        return Handoff(gone, text, at, {}, weight_of(Words(text)), originals)
