"""Works out which client's model is calling a tool that is bound to no client.

It goes by two things: the tool calls in each model's latest answer, and the client that this thread or task used last.
"""

import weakref
from collections import deque
from contextvars import ContextVar, Token

from ctxd.client.replies import arguments_of_calls
from ctxd.client.session import Session
from ctxd.client.wire import Frame

MAX_DROPPED = 512  # clients that the program let go of while their tool calls were still to be run


class _Flow:
    """One thread or task. What it starts belongs to it, until that uses a client by itself."""

    token: "Token[tuple[_Flow, Asker]]"


_current: ContextVar[tuple[_Flow, "Asker"]] = ContextVar("ctxd_asker")
_living: set["Asker"] = set()
_dropped: deque["Asker"] = deque(maxlen=MAX_DROPPED)
_first_two: dict[str, "Asker"] = {}  # by session


class Asker:
    def __init__(self, client: object, session: Session) -> None:
        self.session = session
        self.flows: weakref.WeakSet[_Flow] = weakref.WeakSet()
        self.asked: frozenset[int] = frozenset()  # the hashes of the arguments in the latest answer's calls
        self.served: set[int] = set()
        self.may_ask_unseen = False
        self._shows_answers = False
        _living.add(self)
        if len(_first_two) < 2:
            _first_two[session.id] = self
        weakref.finalize(client, self._drop).atexit = False
        session.on_answer = self._see_answer
        self._come_here()

    def take_turn(self) -> None:
        """The program is using this client, in this thread or task."""
        self.may_ask_unseen = not self._shows_answers
        self._come_here()

    def _come_here(self) -> None:
        try:
            flow, _ = _current.get()
            _current.reset(flow.token)  # which fails in any context but the one that set it
        except (LookupError, ValueError, RuntimeError):
            flow = _Flow()
        flow.token = _current.set((flow, self))
        self.flows.add(flow)

    def _see_answer(self, frames: list[Frame] | None) -> None:
        """None is an answer that cannot be read. A stream gives a call's arguments in pieces, which is no better."""
        calls = list(arguments_of_calls(frames))
        self.asked, self.served = frozenset(hash(str(value)) for call in calls for value in call.values()), set()
        self._shows_answers = frames is not None and all(calls)
        self.may_ask_unseen = not self._shows_answers

    def _drop(self) -> None:
        self.may_ask_unseen = False
        if self.asked:
            _dropped.append(self)
        _living.discard(self)


def session_asking(argument: object) -> Session | None:
    """The session whose model gave a tool this ref or query; None where that is not sure."""
    key = hash(str(argument))
    if asker := _asker_of(key):
        asker.served.add(key)
    return asker.session if asker else None


def _asker_of(key: int) -> Asker | None:
    if len(_first_two) == 1:
        return next(iter(_first_two.values()))
    flow, latest = _current.get((None, None))
    everyone = [*_dropped.copy(), *_living.copy()]
    waiting = [each for each in everyone if key in each.asked and key not in each.served]
    unseen = [each for each in everyone if each.may_ask_unseen]
    if latest and key in latest.asked:
        rivals = waiting
    elif latest and not waiting:
        rivals = unseen + [each for each in everyone if each.asked and not each.served]
    elif waiting and (not latest or all(flow in each.flows for each in waiting)):
        return _sole(waiting + unseen)
    else:
        return None
    return _sole([latest, *(each for each in rivals if flow in each.flows)])


def _sole(suspects: list[Asker]) -> Asker | None:
    return suspects[0] if len({each.session.id for each in suspects}) == 1 else None
