"""A history, read only as far as it must be, with the numbering that cuts refer to.

A turn's *place* counts the turns before it that identify the history. System messages and bare thoughts do not, since
loops change the first and drop the second; they share the place of the turn that follows. A part's *slot* likewise
counts no thoughts. A *step* is what the model wrote in one call, with the results and messages that follow.
"""

import hashlib
import json
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.load import File
from ctxd.cuts import access, marks
from ctxd.cuts.dialogue import UNREADABLE, Dialogue, Read, in_plain_terms
from ctxd.cuts.weights import kind_of, pages_of, weight_of
from ctxd.errors import CtxdError
from ctxd.events import ToolCall, ToolResult
from ctxd.history import (
    Access,
    Called,
    Change,
    History,
    Media,
    Message,
    ParsedMessage,
    Part,
    Result,
    Sight,
    Thought,
    Words,
)
from ctxd.refs import to_bytes
from ctxd.session.calls import joined
from ctxd.session.judge import Judge

Spot = tuple[int, int]  # place and slot
_Asked = tuple[int, Spot | None, Called]  # a call, after its message's index and its own spot

MADE_UP_ID = "turn."  # begins the id of a call that has none of its own
_NO_CALL = Called(ToolCall(id=""))
_SORTED = json.JSONEncoder(sort_keys=True)


class Malformed(CtxdError):
    """No turn of the history can be read. The message quotes nothing of it."""


class Outline(Struct, frozen=True):
    """All that is remembered of a message that has been read."""

    identity: bytes  # empty where it does not identify the history
    role: str
    has_results: bool
    size: int  # as `weights.py` counts
    links: tuple[marks.Link, ...]  # whose originals the session needs
    stays: str = ""  # this and the next as in ParsedMessage
    sight: Sight = "all"
    files: tuple[File, ...] = ()
    access: Access = "words"
    is_clipped: bool = False  # by the agent, and given links: the identity is the one that it had whole
    is_reshaped: bool = False  # it lost a part in that, so a cut's slots no longer name its parts
    after: int | None = None  # the hash of the message before it, where another there might change how it reads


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
        """Where it begins; 0 while there is only the opening."""
        return self.step_start(len(self.places) - 1)

    @property
    def answered_length(self) -> int:
        """The length of the latest request that the model has answered; -1 if it has answered none."""
        return self.places[self.steps[-1]] if self.steps else -1

    @property
    def length(self) -> int:
        """In places."""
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
        """Of the first message at or after a place."""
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
        """As `Shape.write`."""
        return self.history.shape.write(self.message(index), in_plain_terms(self._read[index], changes))

    def parsed(self, index: int) -> ParsedMessage:
        if index not in self._read:
            read = self._dialogue.read(index)
            judged = self.judge.message(read.parsed)
            self._read[index] = read if judged is read.parsed else replace(read, parsed=judged)
        return self._read[index].parsed

    def parts(self, index: int) -> list[tuple[Spot, Part]]:
        """Those that a cut can name: no thought, and nothing of a system message."""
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
    """For APIs that give calls no id. A spot is an id that every later request repeats."""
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


def outline_of(parsed: ParsedMessage) -> Outline:
    solid = [part for part in parsed.parts if not isinstance(part, Thought)]
    hashed, has_results = hashlib.sha256(parsed.role.encode()), False
    links: list[marks.Link] = []
    files: list[File] = []
    for slot, part in enumerate(solid):
        data = _content(part)
        if isinstance(part, Media):
            key, kind = f"{len(data):x}-{zlib.crc32(data):x}", kind_of(part)
            files.append(
                File(key, kind, len(data), weight_of(part), pages_of(part), slot, "none" if part.fixed else "stub")
            )
        hashed.update(b"%d:%b" % (len(data), data))
        if b"ctxd" in data:  # every mark of a link has it
            links += marks.in_part(part, parsed.role)
        has_results |= isinstance(part, Result) and not part.fixed
    identity = hashed.digest()[:12] if parsed.role != "system" and (solid or not parsed.parts) else b""
    size = sum(map(weight_of, parsed.parts))
    role, shown = parsed.role, access.shown_by(parsed)
    return Outline(identity, role, has_results, size, tuple(links), parsed.stays, parsed.sight, tuple(files), shown)


def _content(part: Part) -> bytes:
    if isinstance(part, Called):
        return _SORTED.encode([part.call.id, part.call.tool, part.call.input]).encode()
    if isinstance(part, Result):
        return to_bytes(f"{part.id}\0{part.text}")
    return b"" if isinstance(part, Thought) else to_bytes(part.data if isinstance(part, Media) else part.text)
