"""What the adapters share: a session for each conversation, and a model's answer as a frame.

No id of a framework's or a server's tells conversations apart: they repeat, go missing, or come with an opening that
many conversations share. So each answer gets a random stamp, which names its session. Only one history may go on from
a stamp in that session, and it must begin with all that the answer was given. Any other branches into a session of its
own. The store settles which, for every process.
"""

import hashlib
import inspect
import json
import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

from ctxd.adapters import tools, views
from ctxd.apis.cache_marks import seconds_in
from ctxd.client.daemon_session import TIMEOUT_S, DaemonSession, check_window, folder_of
from ctxd.client.link import Link
from ctxd.client.wire import Frame
from ctxd.config import StoreSettings
from ctxd.errors import CtxdError
from ctxd.recent import Recent
from ctxd.store import Store

MAX_CLAIMS = 200_000  # of one session; two for each model call
_SETTINGS_DEPTH = 3
# A session, the microsecond of the answer, a random part, and the count and digest of the messages before it.
_STAMP = re.compile(r"([a-z-]{1,20}-[0-9a-f]{20})/(\d{1,20})-[0-9a-f]{12}/(\d{1,9})-([0-9a-f]{20})")
_CLAIM, _MARK = "claim", "mark"  # kinds in the store

_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Step(NamedTuple):
    """One model call, with its retries."""

    session: DaemonSession
    follows: str | None  # the stamp of the answer before it in that session
    said: Sequence[str] = ()  # a digest of each message


class Conversations:
    """One agent object serves many conversations, and none may see another's texts."""

    def __init__(self, framework: str, window: int | None) -> None:
        check_window(window)
        self._framework = framework
        self._window = window
        self._sessions: Recent[DaemonSession] = Recent()
        self._claims: Recent[dict[str, str]] = Recent()  # by a stamp of this process, for when the store is failing

    def step(self, stamp: object, history: object, said: Sequence[str] = ()) -> Step:
        """The model call for a history whose latest answer has this stamp, if it has one. It waits for the store.

        `said` has a digest of each message, where a stamp travels with its answer and so may be put in any history.
        """
        if not (found := _STAMP.fullmatch(stamp) if isinstance(stamp, str) else None):
            return Step(self._new_session(), None, said)
        session, request = self._session(found[1]), digest_of(history)
        if digest_of(said[: int(found[3])]) != found[4]:
            return Step(self._branch(session, after=None), None, said)
        if self._first(session, found[0], "request", request) == request:
            return Step(session, found[0], said)
        return Step(self._branch(session, after=found[0]), None, said)

    def step_in(self, stamp: object, shown: list[Frame]) -> Step:
        """For a framework whose answers carry their stamps."""
        return self.step(stamp, shown, list(map(digest_of, views.essence(shown))))

    def step_on_server(self, conversation: str) -> Step:
        """The model call for a conversation that the provider holds, whose id can therefore be trusted."""
        return Step(self._session(f"{self._framework}-{digest_of(conversation)}"), None)

    def stamp(self, step: Step) -> str:
        """A stamp for the step's answer. If two histories were the same so far, the second gets a new session."""
        own = f"{time.time_ns() // 1000}-{secrets.token_hex(6)}/{len(step.said)}-{digest_of(step.said)}"
        stamp = f"{step.session.id}/{own}"
        if step.follows and (first := self._first(step.session, step.follows, "answer", stamp)) != stamp:
            branch = self._branch(step.session, after=first or step.follows)
            stamp = f"{branch.id}/{time.time_ns() // 1000}-{own.partition('-')[2]}"
        with _lock:
            self._claims.put(stamp, {})
        return stamp

    def stamped(self, stamp: object) -> DaemonSession | None:
        found = _STAMP.fullmatch(stamp) if isinstance(stamp, str) else None
        return self._session(found[1]) if found else None

    def remember(self, stamp: str, history_mark: str | None, response_id: str | None) -> None:
        """For a framework whose messages cannot carry a stamp. An id that was given twice names nothing."""
        marks = {history_mark: stamp.encode()} if history_mark else {}
        with suppress(CtxdError), self._store() as store:
            if response_id:
                marks[response_id] = b"" if store.load_records(_MARK, [response_id]) else stamp.encode()
            store.save_records(_MARK, marks)

    def recall(self, mark: str | None) -> str | None:
        if mark:
            with suppress(CtxdError), self._store() as store:
                return store.load_records(_MARK, [mark]).get(mark, b"").decode()
        return None

    def tools(
        self, parameter: str, kind: Any, stamp_in: Callable[[Any], object], show: Callable[[Any, tools.Image], object]
    ) -> list[Callable[..., Any]]:
        """The two tools, with a first parameter in which the framework passes its context.

        `show` gives an image in the framework's form, or None where the model's API takes none from a tool.
        """

        def run(tool: str, context: object, arguments: dict[str, Any]) -> object:
            if not (session := self.stamped(stamp_in(context))):
                return "[ctxd: this call came from a model that ctxd does not serve, so nothing was set aside for it]"
            image = tools.image_in(session, arguments["ref"]) if "ref" in arguments else None
            return (image and show(context, image)) or tools.answer(session, tool, **arguments)

        def with_context(plain: Callable[..., str]) -> Callable[..., Any]:
            own = inspect.signature(plain)
            first = inspect.Parameter(parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=kind)
            signature = own.replace(parameters=[first, *own.parameters.values()], return_annotation=Any)

            def tool(*args: object, **named: object) -> object:
                arguments = signature.bind(*args, **named).arguments
                return run(plain.__name__, arguments.pop(parameter), arguments)

            tool.__name__ = tool.__qualname__ = plain.__name__
            tool.__doc__, tool.__annotations__ = (
                plain.__doc__,
                {parameter: kind, **plain.__annotations__, "return": Any},
            )
            vars(tool)["__signature__"] = signature
            return tool

        return [with_context(tools.ctxd_get), with_context(tools.ctxd_search)]

    def _first(self, session: DaemonSession, stamp: str, step: str, claimant: str) -> str | None:
        """Whoever was first to take this step from the stamp; None where that cannot be told."""
        in_memory = self._claims.get(stamp)
        if in_memory is not None and (first := in_memory.setdefault(step, claimant)) != claimant:
            return first
        with suppress(CtxdError), self._store(session) as store:
            return store.keep_entry(session.id, _CLAIM, f"{step} {stamp}", claimant.encode(), keep=MAX_CLAIMS).decode()
        return None if in_memory is None else claimant

    def _branch(self, parent: DaemonSession, after: str | None) -> DaemonSession:
        """It gets the links that the parent had at the answer with this stamp, as the server may hold the history."""
        session, found = self._new_session(), _STAMP.fullmatch(after or "")
        with suppress(CtxdError), self._store(parent) as store:
            store.branch(session.id, parent.id, links_until=int(found[2]) / 10**6 if found else 0)
        return session

    def _new_session(self) -> DaemonSession:
        return self._session(f"{self._framework}-{secrets.token_hex(10)}")

    def _session(self, name: str) -> DaemonSession:
        with _lock:
            if not (session := self._sessions.get(name)):
                hello = {"session": name, "window": self._window, "link_tool": "ctxd_get", "cwd": folder_of(None)}
                session = DaemonSession(Link(None, TIMEOUT_S), hello)
            self._sessions.put(name, session)
        return session

    @contextmanager
    def _store(self, session: DaemonSession | None = None) -> Iterator[Store]:
        """Opened for each use, as a connection to its database must not cross a fork."""
        link = session.link if session else Link(None, TIMEOUT_S)
        with closing(Store(StoreSettings(dir=link.store()))) as store:
            yield store


def cache_mark(*settings: object) -> Frame:
    """A request's field for the longest lifetime that a framework's settings ask of the prompt cache, if any."""

    def durations(value: object, is_of_cache: bool, depth: int) -> Iterator[int]:
        if isinstance(value, Mapping) and depth:
            for key, inner in value.items():
                yield from durations(inner, is_of_cache or "cache" in str(key), depth - 1)
        elif is_of_cache:
            yield seconds_in(value)

    longest = max((each for given in settings for each in durations(given, False, _SETTINGS_DEPTH)), default=0)
    return {"cache_control": {"ttl": f"{longest}s"}} if longest else {}


def token_counts(
    prompt: int, output: int, cached: int | None, written: int | None, for_an_hour: int | None = None
) -> Frame:
    """`prompt` includes the tokens read from the cache and those written to it, and `written` those for an hour."""
    lasting = {"ephemeral_1h_input_tokens": for_an_hour}
    details = {"cached_tokens": cached, "cache_write_tokens": written, "cache_creation_token_details": lasting}
    return {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": details}


def answer_frames(text: str, usage: Frame, *, cut_short: bool = False) -> list[Frame]:
    """An answer that was cut short may have run into the window's end."""
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "length" if cut_short else "stop"}
    return [{"object": "chat.completion", "choices": [choice], "usage": usage}]


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str, skipkeys=True).encode()).hexdigest()[:20]
