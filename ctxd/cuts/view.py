"""What the model was sent for an agent's latest request. The next mostly repeats it, and is answered from it."""

from collections.abc import Hashable

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts.cut import NO_CUT, Cut, Shown
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.marks import Link
from ctxd.cuts.outlines import Outline
from ctxd.history import History
from ctxd.session.judge import Judge

MAX_VIEWS_BYTES = 24 * 2**20  # over all agents
_BYTES_PER_MESSAGE, _BYTES_PER_LINK = 400, 300

Settled = dict[tuple[str, str], str | None]  # the first answer, by call id and ref
Clips = dict[int, bytes | None]  # by the hash of each message that the agent may clip: its JSON with links, if it has


class Holding(Struct, frozen=True):
    """How things stood with the request's links when the store was last asked."""

    links: frozenset[Link] = frozenset()  # with those that they lead to
    held: frozenset[str] = frozenset()  # the refs that were there
    lost: frozenset[str] = frozenset()  # and those that could not be stored again
    within: dict[str, frozenset[Link]] = {}  # each transcript's links, by its ref
    stamp: int | None = None  # of the folder of originals
    since: float = 0  # when the session last took hold of them all


class View(Struct, frozen=True):
    hashes: list[int] = []
    outlines: list[Outline] = []
    shown: list[Shown] = []
    cut: Cut = NO_CUT
    settled: Settled = {}  # for the last few results, whose cache marks the next request may move
    generation: str = ""  # of the store
    holding: Holding = Holding()
    clips: Clips = {}
    goal: CutGoal | None = None  # of the cut, while it may yet be refused

    def read(self, history: History, judge: Judge) -> IndexedHistory:
        """Only what is new is decoded. Raises Malformed."""
        if self.clips:
            history = replace(history, messages=[self.clips.get(hash(each)) or each for each in history.messages])
        return IndexedHistory(history, dict(zip(self.hashes, self.outlines, strict=True)), judge)

    def holds_until(self, indexed: IndexedHistory, cut: Cut) -> int:
        """The index from which the messages must be read again. It is the start of a step."""
        if cut.key != self.cut.key:
            return 0
        if indexed.hashes == self.hashes:
            return len(self.hashes)
        pairs = enumerate(zip(self.hashes, indexed.hashes, strict=False))
        differs = next((index for index, (old, new) in pairs if old != new), len(self.hashes))
        return indexed.step_start(min(differs, len(indexed.hashes) - 1))

    def bytes_held(self) -> int:
        written = sum(len(each.message) for each in self.shown if isinstance(each.message, bytes))
        written += sum(map(len, filter(None, self.clips.values()))) // 2
        return 2 * written + _BYTES_PER_MESSAGE * len(self.shown) + _BYTES_PER_LINK * len(self.holding.links)


class Views:
    """The latest, within a limit on their memory. One that is dropped costs a slower request, and nothing else."""

    def __init__(self) -> None:
        self._views: dict[Hashable, tuple[View, int]] = {}
        self._bytes = 0

    def get(self, key: Hashable) -> View:
        return self._views[key][0] if key in self._views else View()

    def put(self, key: Hashable, view: View) -> None:
        self._bytes -= self._views.pop(key, (view, 0))[1]
        self._views[key] = view, view.bytes_held()
        self._bytes += self._views[key][1]
        while self._bytes > MAX_VIEWS_BYTES and len(self._views) > 1:
            self._bytes -= self._views.pop(next(iter(self._views)))[1]
