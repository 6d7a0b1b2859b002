"""What the adapters share: a session for each conversation, and a model's answer as a frame."""

import hashlib
import json
import threading

from ctxd.client.blocking import Client
from ctxd.client.session import Session
from ctxd.client.wire import Frame
from ctxd.recent import Recent


class Conversations:
    """One agent object serves many conversations, and none may see another's brief."""

    def __init__(self, framework: str, window: int | None) -> None:
        Client(window=window)  # a wrong window is told now, and not in the middle of a run
        self._framework = framework
        self._window = window
        self._sessions: Recent[Session] = Recent()
        self._lock = threading.Lock()

    def known_by(self, mark: object) -> Session:
        """`mark` is something that only this conversation has. It gives the same session in every process."""
        digest = _digest(mark)
        with self._lock:
            name = f"{self._framework}-{digest}"
            session = self._sessions.get(digest) or Client(name, window=self._window, link_tool="ctxd_get")._session
            self._sessions.put(digest, session)
        return session

    def also_known_by(self, mark: object, session: Session) -> None:
        with self._lock:
            self._sessions.put(_digest(mark), session)


def answer_frames(text: str, input_tokens: int, output_tokens: int, *, cut_short: bool = False) -> list[Frame]:
    """`input_tokens` includes the cached ones. An answer that was cut short may have run into the window's end."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "length" if cut_short else "stop"}
    usage = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
    return [{"object": "chat.completion", "choices": [choice], "usage": usage}]


def _digest(mark: object) -> str:
    return hashlib.sha256(json.dumps(mark, default=str).encode()).hexdigest()[:12]
