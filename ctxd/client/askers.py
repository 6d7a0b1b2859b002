"""Works out which client's model is calling a tool that is bound to no client.

It goes only by the tool calls in each model's latest answer. The thread or task proves nothing, since pools reuse them.
"""

import os
from collections import OrderedDict
from contextlib import suppress

from ctxd.client.daemon_session import DaemonSession
from ctxd.client.replies import arguments_of_calls
from ctxd.client.wire import Frame

MAX_SESSIONS = 512  # the latest are remembered, also once the program has let go of their clients

_askers: OrderedDict[str, "Asker"] = OrderedDict()  # by session, the last used last
os.register_at_fork(after_in_child=_askers.clear)  # a worker would not hear of the clients that come later


class Asker:
    def __init__(self, session: DaemonSession) -> None:
        self.session = session
        # The hashes of the arguments in the latest answer's calls; None while its model may be asking for anything.
        self.asked: frozenset[int] | None = None
        self.served: set[int] = set()
        session.on_answer = self._see_answer
        self.take_turn()

    def take_turn(self) -> None:
        """The program is using this client."""
        latest = _askers.get(self.session.id, self)
        self.asked, self.served = latest.asked, latest.served
        _askers[self.session.id] = self
        with suppress(KeyError):  # another thread has dropped it
            _askers.move_to_end(self.session.id)
        if len(_askers) > MAX_SESSIONS:
            _askers.popitem(last=False)

    def _see_answer(self, frames: list[Frame] | None) -> None:
        """None is an answer that cannot be read. A stream gives a call's arguments in pieces, which is no better."""
        self.take_turn()
        calls = list(arguments_of_calls(frames))
        arguments = frozenset(hash(str(value)) for call in calls for value in call.values())
        self.asked, self.served = arguments if frames is not None and all(calls) else None, set()


def session_asking(argument: object) -> DaemonSession | None:
    """The session whose model gave a tool this ref or query; None where that is not sure."""
    key, suspects = hash(str(argument)), list(_askers.values())
    if len(suspects) > 1:
        suspects = [each for each in suspects if each.asked is None or key in each.asked - each.served]
    if len(suspects) != 1:
        return None
    suspects[0].served.add(key)
    return suspects[0].session
