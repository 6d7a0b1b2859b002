"""A history, read only as far as it must be, with the numbering that cuts refer to.

A turn's *place* counts the turns before it that identify the history. System messages and bare thoughts do not, since
loops change the first and drop the second; they share the place of the turn that follows. A part's *slot* likewise
counts no thoughts. A *step* is what the model wrote in one call, with the results and messages that follow.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import access
from ctxd.cuts.dialogue import UNREADABLE, Dialogue, Read, in_plain_terms
from ctxd.cuts.outlines import Outline, outline_of
from ctxd.cuts.weights import weight_of
from ctxd.errors import CtxdError
from ctxd.events import ToolCall, ToolResult
from ctxd.history import Called, Change, History, Media, Message, ParsedMessage, Part, Result, Thought, Words
from ctxd.session.calls import joined
from ctxd.session.judge import Judge

Spot = tuple[int, int]  # place and slot
_Asked = tuple[int, Spot | None, Called]  # a call, after its message's index and its own spot

MADE_UP_ID = "turn."  # begins the id of a call that has none of its own
_NO_CALL = Called(ToolCall(id=""))


class Malformed(CtxdError):
    """No turn of the history can be read. The message quotes nothing of it."""


class PairedResult(Struct, frozen=True):
    """A result, joined to its call."""

    result: ToolResult
    index: int  # of its message
    asked_at: int  # of the message that holds the call
    call: Spot | None  # None where there is no such call, and `asked_at` is `index`


class IndexedHistory:
    def __init__(self, history: History, known: Mapping[int, Outline], judge: Judge) -> None:
        """`known` holds outlines by the hash of their JSON. Raises Malformed."""
        self.history, self.judge = history, judge
        self._read: dict[int, Read] = {}
        is_plugins = history.results_seen and history.has_tools is not None  # whose agent makes real calls
        self._dialogue = Dialogue(history, () if is_plugins else judge.conventions)
        self._parts: dict[int, list[tuple[Spot, Part]]] = {}
        self.hashes = list(map(hash, history.messages))
        self.outlines = [
            outline if (outline := known.get(key)) and outline.after in (None, before) else self._outline(at, before)
            for at, (before, key) in enumerate(pairwise([0, *self.hashes]))
        ]
        self.places: list[int] = []  # of each message
        self.steps: list[int] = []  # the index at which each begins
        self._identities: list[bytes] = []
        is_speaking = False  # the model's answer may take several messages
        for index, outline in enumerate(self.outlines):
            self.places.append(len(self._identities))
            if outline.identity:
                self._identities.append(outline.identity)
            if outline.role == "assistant" and not is_speaking:
                self.steps.append(index)
            if outline.role != "system":
                is_speaking = outline.role == "assistant" and not outline.has_results
        if self._identities and all(each.stays == UNREADABLE for each in self.outlines if each.identity):
            raise Malformed("no turn has the form of a message that ctxd knows")
        self.unshown = self._unshown()  # the indexes of the messages that the provider keeps from the model

    @cached_property
    def summary_at(self) -> int:
        """The index of the provider's own latest summary; -1 if there is none."""
        return max((index for index, each in enumerate(self.outlines) if each.sight == "summary"), default=-1)

    @cached_property
    def link_tool(self) -> str | None:
        return access.link_tool(self.history, {outline.access for outline in self.outlines})

    @property
    def must_keep_turns(self) -> bool:
        return access.must_keep_turns(self.history, {outline.access for outline in self.outlines})

    @property
    def latest_step(self) -> int:
        """The index at which the latest step begins; 0 while there is only the opening."""
        return self.step_start(len(self.places) - 1)

    @property
    def answered_length(self) -> int:
        """The length of the latest request that the model has answered; -1 if it has answered none."""
        return self.places[self.steps[-1]] if self.steps else -1

    @property
    def length(self) -> int:
        """How many places the history has."""
        return len(self._identities)

    @property
    def firm_length(self) -> int:
        """The length that later requests will repeat.

        Some loops end each request with a reminder, and drop it from the next. So a user's message that comes last,
        straight after another or after a result, does not count.
        """
        roles = [outline.role for outline in self.outlines[-3:] if outline.identity]
        if roles[-2:] not in (["user", "user"], ["tool", "user"]):
            return self.length
        last = self.index_of(self.length) - 1
        return self.length - all(isinstance(part, Words) for _, part in self.parts(last))

    def reweighed(self, weights: Mapping[str, int]) -> "IndexedHistory":
        """A copy in which files have these weights, by their keys."""
        other = copy(self)
        other._read, other._parts, other.outlines = dict(self._read), dict(self._parts), list(self.outlines)
        for index, outline in enumerate(self.outlines):
            if any(file.key in weights for file in outline.files):
                given, parsed = (weights.get(file.key, 0) for file in outline.files), self.parsed(index)
                parts = [
                    replace(part, weight=next(given)) if isinstance(part, Media) else part for part in parsed.parts
                ]
                other._read[index] = replace(self._read[index], parsed=replace(parsed, parts=tuple(parts)))
                other._parts.pop(index, None)
                more = sum(map(weight_of, parts)) - sum(map(weight_of, parsed.parts))
                other.outlines[index] = replace(outline, size=outline.size + more)
        return other

    def digest(self, length: int) -> str:
        """Tells the first `length` places from those of any other history."""
        return hashlib.blake2b(b"".join(self._identities[:length]), digest_size=16).hexdigest()

    def index_of(self, place: int) -> int:
        """The index of the first message at or after a place."""
        return bisect_left(self.places, place)

    def step_start(self, index: int) -> int:
        """Where the step that holds a message begins; 0 for the opening."""
        step = bisect_right(self.steps, index)
        return self.steps[step - 1] if step else 0

    def step_at(self, start: int) -> range:
        """The indexes of the step, or the opening, that begins here."""
        following = bisect_right(self.steps, start)
        return range(start, self.steps[following] if following < len(self.steps) else len(self.places))

    def age(self, index: int) -> int:
        """How many steps have begun since a message."""
        return len(self.steps) - bisect_right(self.steps, index)

    def message(self, index: int) -> Message:
        self.parsed(index)
        return self._read[index].message

    def written(self, index: int, changes: Mapping[int, Change]) -> Message | None:
        """The message with these changes, as `Shape.write` gives it."""
        return self.history.shape.write(self.message(index), in_plain_terms(self._read[index], changes))

    def parsed(self, index: int) -> ParsedMessage:
        if index not in self._read:
            read = self._dialogue.read(index)
            judged = self.judge.message(read.parsed)
            self._read[index] = read if judged is read.parsed else replace(read, parsed=judged)
        return self._read[index].parsed

    def parts(self, index: int) -> list[tuple[Spot, Part]]:
        """The parts that a cut can name: no thought, and nothing of a system message."""
        if index not in self._parts:
            parts = self.parsed(index).parts if self.outlines[index].identity else ()
            solid: list[tuple[Spot, Part]] = []
            for part in parts:
                if not isinstance(part, Thought):
                    solid.append(((self.places[index], len(solid)), part))
            self._parts[index] = solid
        return self._parts[index]

    def parts_and_thoughts(self, index: int) -> Iterator[tuple[Spot, Part]]:
        """Every part of any message. A thought has the spot of the part after it."""
        slot = 0
        for part in self.parsed(index).parts:
            yield (self.places[index], slot), part
            slot += not isinstance(part, Thought)

    @cached_property
    def all_exchanges(self) -> dict[Spot, PairedResult]:
        return self._paired(range(len(self.places)))

    def exchanges(self, indexes: Sequence[int]) -> dict[Spot, PairedResult]:
        """The results in these messages. A call may have several, and they may come any number of steps later."""
        return self.all_exchanges if len(indexes) == len(self.places) else self._paired(indexes)

    def _paired(self, indexes: Iterable[int]) -> dict[Spot, PairedResult]:
        found: dict[Spot, PairedResult] = {}
        waiting: dict[str, _Asked] = {}
        answered: dict[str, _Asked] = {}
        for index in indexes:
            for spot, part in self.parts(index):
                if isinstance(part, Called):
                    waiting[part.call.id or _id_at(spot)] = index, spot, part
                elif isinstance(part, Result):
                    id = part.id if part.id in waiting else self._paired_by_order(part, waiting, index)
                    if id:
                        answered[id] = waiting.pop(id)
                    asked_at, call, called = answered.get(id or part.id or "") or (index, None, _NO_CALL)
                    result = _result(part, called, part.id or id or _id_at(spot))
                    found[spot] = PairedResult(result, index, asked_at, call)
        return found

    def _outline(self, index: int, before: int) -> Outline:
        """The same words may be an action in one place and not in another, and one outline stands for both."""
        outline, read = outline_of(self.parsed(index)), self._read[index]
        outline = replace(outline, after=before) if read.depends_on_neighbours else outline
        if not read.spans:
            return outline
        identity = outline_of(read.plain).identity if read.plain.role == "assistant" else outline.identity
        return replace(outline, identity=identity, size=sum(map(weight_of, read.plain.parts)))

    def _paired_by_order(self, result: Result, waiting: Mapping[str, _Asked], index: int) -> str | None:
        step = self.step_start(index)
        for id, (asked_at, _, called) in waiting.items():
            if asked_at >= step and not (result.id and called.call.id) and result.tool in (None, called.call.tool):
                return id
        return None

    def _unshown(self) -> set[int]:
        if not (special := [index for index, outline in enumerate(self.outlines) if outline.sight != "all"]):
            return set()
        last_asked = max((at for at, each in enumerate(self.outlines) if each.role in ("user", "tool")), default=0)
        cleared = {index for index in special if index < last_asked and self.outlines[index].sight == "fleeting"}
        return cleared.union(range(self.summary_at))


def _id_at(spot: Spot) -> str:
    """An id for a call whose API gives none. Every later request repeats its spot."""
    return f"{MADE_UP_ID}{spot[0]}.{spot[1]}"


def _result(part: Result, called: Called, id: str) -> ToolResult:
    result = ToolResult(
        text=part.text,
        id=id,
        tool=called.call.tool or part.tool,
        exit_code=part.exit_code,
        failed=part.failed,
        keep="bound for a program" if called.by_program else "not replaceable" if part.fixed else None,
    )
    return joined(result, called.call)
