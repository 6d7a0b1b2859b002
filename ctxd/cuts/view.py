"""What the model was sent for an agent's latest request. The next mostly repeats it, and is answered from it."""

from collections.abc import Hashable

from msgspec import Struct

from ctxd.cuts.conversation import Conversation, Outline
from ctxd.cuts.cut import NO_CUT, Cut, Shown

MAX_VIEWS_BYTES = 24 * 2**20  # over all agents
_BYTES_PER_MESSAGE = 400

Settled = dict[tuple[str, str], str | None]  # the first answer, by call id and ref


class View(Struct, frozen=True):
    hashes: list[int] = []
    outlines: list[Outline] = []
    shown: list[Shown] = []
    cut: Cut = NO_CUT
    settled: Settled = {}  # for the last few results, whose cache marks the next request may move
    generation: str = ""  # of the store

    def known(self) -> dict[int, Outline]:
        return dict(zip(self.hashes, self.outlines, strict=True))

    def holds_until(self, conversation: Conversation, cut: Cut) -> int:
        """The index from which the messages must be read again. It is the start of a step."""
        if cut.key != self.cut.key:
            return 0
        if conversation.hashes == self.hashes:
            return len(self.hashes)
        pairs = enumerate(zip(self.hashes, conversation.hashes, strict=False))
        differs = next((index for index, (old, new) in pairs if old != new), len(self.hashes))
        return conversation.step_start(min(differs, len(conversation.hashes) - 1))

    def bytes_held(self) -> int:
        written = sum(len(each.message) for each in self.shown if isinstance(each.message, bytes))
        return 2 * written + _BYTES_PER_MESSAGE * len(self.shown)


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
