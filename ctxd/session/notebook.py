"""Decides when one agent's notes are asked for, and keeps the latest for its briefs."""

from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.goal import CutGoal, goal_for
from ctxd.events import Noted
from ctxd.refs import to_bytes
from ctxd.session import ledger
from ctxd.session.books import Books
from ctxd.session.notes import Ask, Fullness, Notes, size_for
from ctxd.session.room import Room


class Notebook:
    def __init__(self, room: Room, books: Books) -> None:
        self._room, self._record, self._books = room, room.record, books

    def due(self, *, by_own_model: bool) -> Fullness | None:
        """How full the session is, if a cut is near and a model may be asked for notes."""
        record, config = self._record, self._room.config
        if not (config.history.notes and (by_own_model or config.delegate.is_set)):
            return None
        if not ((cut_at := self._room.cut_at) and (limit := self._room.limit)):
            return None
        tokens, window = self._room.tokens, self._room.window
        uncut = tokens + record.notes.freed + self._room.saved_tokens
        max_bytes = size_for(limit.tokens, window.tokens - tokens if window and by_own_model else None)
        fullness = Fullness(tokens, cut_at, limit.tokens, uncut, record.cuts, record.active_at, max_bytes)
        return fullness if record.notes.is_due(fullness) else None

    def weigh(self, size: int, *, by_own_model: bool) -> tuple[Fullness, CutGoal] | None:
        """If notes are due, a cut of this request that is as hard as the coming one."""
        if not (fullness := self.due(by_own_model=by_own_model)) or not size:
            return None
        self._record.notes.weighed_at = fullness.uncut
        scale, limit = TokenEstimator(size=size, tokens=fullness.tokens), fullness.limit
        goal = goal_for(size, scale, self._room.config.history, window=limit, within=limit, asked=True)
        return (fullness, goal) if goal else None

    def see_asked(self, ask: Ask, fullness: Fullness, prompt_bytes: int) -> bool:
        """Records the ask. False if another request was first."""
        if is_allowed := self._record.notes.allows(fullness):
            self._record.notes.see_ask(ask, fullness, prompt_bytes)
            self._books.enter(ledger.NotesAsked())
        return is_allowed

    def see_answer(self, ask: Ask, written: Notes | None, noted: Noted) -> None:
        record, size = self._record, len(to_bytes(written.text)) if written else 0
        record.notes.see_answer(ask, record.active_at, has_notes=bool(written), was_billed=noted.input_tokens > 0)
        self._books.enter(
            ledger.NotesAnswered(size=size, input_tokens=noted.input_tokens, output_tokens=noted.output_tokens)
        )
        if written:
            self.see_latest(ask.key, written)

    def see_latest(self, key: str, latest: Notes) -> None:
        self._record.journal.notes, self._record.notes.written_for, self._record.notes.are_rewound = latest, key, False

    def see_rewound(self, are_rewound: bool) -> None:
        self._record.notes.are_rewound = are_rewound
