"""Model calls, as the engine hears of them: the history that goes out, and how the call ended.

Nothing here raises. Whatever goes wrong, the call goes on and the log says why.
"""

import asyncio
from collections.abc import Awaitable, Callable

from anyio import to_thread
from msgspec.structs import replace
from multidict import MultiMapping
from yarl import URL

from ctxd.agents.callers import Speaker
from ctxd.apis import Request
from ctxd.events import AgentLimit, Compacting, Event, Failure, Forked, ModelSeen, Outcome, Said, Usage
from ctxd.gateway.addresses import Settings
from ctxd.gateway.branches import Branches, Choice
from ctxd.gateway.engines import Engines
from ctxd.gateway.identity import server_of, speaker_of, unanswered_bytes
from ctxd.gateway.local_windows import LocalWindows
from ctxd.gateway.opening import Opening
from ctxd.gateway.replies import ReplyReader
from ctxd.gateway.request_cache import RecentRequests
from ctxd.gateway.routes import Route
from ctxd.logs import fault, log
from ctxd.recent import Recent

FindFolder = Callable[[], Awaitable[str | None]]  # that the caller's process runs in


class Calls:
    def __init__(self, settings: Settings, engines: Engines, windows: LocalWindows) -> None:
        self.engines = engines
        self.sessions_by_response: Recent[str] = Recent()
        self._settings = settings
        self._folders: Recent[str | None] = Recent()
        self._has_chosen_limit = False
        self._windows = windows
        self._branches = Branches()
        self._requests = RecentRequests()

    async def begin(
        self, url: URL, headers: MultiMapping[str], route: Route, body: bytes, find_folder: FindFolder | None
    ) -> "Call | None":
        """`body` is uncompressed. None if it is to pass unread."""
        try:
            request = self._requests.read(body)
            return await self._begin(url, headers, route, request, find_folder) if request else None
        except Exception as error:
            log.error("request_not_read", bytes=len(body), **fault(error))
        return None

    async def _begin(
        self, url: URL, headers: MultiMapping[str], route: Route, request: Request, find_folder: FindFolder | None
    ) -> "Call | None":
        opening, runs_in = Opening(request), self._settings.agents_folder
        if find_folder and not opening.stated_folder:  # it takes milliseconds on each new connection
            runs_in = await find_folder()
        continued = self.sessions_by_response.get(request.follows)
        speaker = speaker_of(headers, url.raw_path, request, continued, lambda: opening.session(runs_in))
        if not speaker.session:
            return None
        speaker = replace(speaker, known_as=speaker.known_as or self._settings.program)
        folder = self._folders.get(speaker.session) or opening.stated_folder or runs_in
        if speaker.side or route.side:
            request = replace(request, history=replace(request.history, warms_cache=not route.side))
            call = Call(self, request, replace(speaker, side=True), None, folder)  # its model is not the session's
            if speaker.is_full:
                await call.submit(Compacting(added_bytes=unanswered_bytes(request.history)))
            return call
        folder = folder or self._settings.own_folder  # not for a side request, which may come first and state none
        self._folders.put(speaker.session, folder)
        model = route.model or request.history.model
        server = server_of(url, route)
        call = Call(self, request, speaker, speaker.model or model, folder, server)
        if request.history.want == "fit":  # else the server holds the history, and nothing here tells whose it is
            await call.join(self._branches.choose(speaker, request.history, (server, model), call.is_going))
        window = request.window or await self._windows.window(url, headers, model)
        limit = speaker.limit or await self._limit(speaker, model or "", headers)
        if window or limit:
            await call.submit(ModelSeen(window=window, limit=limit))
        return call

    async def _limit(self, speaker: Speaker, model: str, headers: MultiMapping[str]) -> AgentLimit | None:
        if not (choose := self._settings.limit):
            return AgentLimit(speaker.program, None) if speaker.program else None
        if self._has_chosen_limit:
            return choose(model, headers)
        limit = await to_thread.run_sync(choose, model, headers)
        self._has_chosen_limit = True
        return limit


class Call:
    def __init__(
        self,
        calls: Calls,
        request: Request,
        speaker: Speaker,
        model: str | None,
        folder: str | None,
        server: str | None = None,
    ) -> None:
        self.speaker = speaker
        self._calls = calls
        self._request: Request | None = request
        self._model = model
        self._folder = folder
        self._server = server
        self._running: Usage | None = None
        self._failed = self._has_ended = False
        self._branch: str | None = None
        self._task = asyncio.current_task()  # each request has its own, which ends however the call does

    async def join(self, choice: Choice) -> None:
        self._branch, self.speaker = choice.branch.id, replace(self.speaker, agent=choice.branch.agent(self.speaker))
        if choice.is_fork:
            await self.submit(Forked(parent=choice.parent))

    def is_going(self) -> bool:
        """A client may send its next request once it has the usage, and not wait for the response to close."""
        return bool(self._task and not self._task.done() and (self._request or not self._has_ended))

    async def fitted(self) -> bytes | None:
        """The body to send; None where that is the client's own."""
        assert self._request
        history = self._request.history
        repeats = self.speaker.side and history.want == "fit"
        outcome = await self.submit(replace(history, want="repeat") if repeats else history)
        self._failed = self._has_ended = False
        return None if outcome.messages is None else self._request.rewritten(outcome.messages)

    def forget_request(self) -> None:
        """Frees the request once it cannot be sent again, since the response may stream for minutes."""
        self._request = None

    async def hear(self, reader: ReplyReader, chunk: bytes, *, last: bool) -> bool:
        """Takes in a piece of the response. True if the call has overflowed, and the engine wants it tried again."""
        retry, endings = False, reader.read(chunk, last=last)
        for ending in () if self.speaker.side else endings:
            if reader.id:
                self._calls.sessions_by_response.put(reader.id, self.speaker.session)
            if isinstance(ending, Usage) and ending.ending == "running":
                self._running = ending  # some APIs repeat it with every token
            elif not self._failed:
                self._failed = isinstance(ending, Failure)
                if isinstance(ending, Usage) and ending.input_tokens:
                    self._running, self._has_ended = None, True
                if not self._failed:
                    await self._tell_words(reader)
                signal = (await self.submit(ending)).signal
                retry = self._failed and bool(signal and signal.retry)
        if last and not (self._failed or self.speaker.side):
            await self._tell_words(reader)
        if last and self._running and not self._failed:
            running, self._running = self._running, None
            await self.submit(running)
        self._has_ended |= last or self._failed
        return retry

    async def _tell_words(self, reader: ReplyReader) -> None:
        if words := reader.words.take():
            await self.submit(Said(text=words))

    async def submit(self, event: Event) -> Outcome:
        """Uses the request's name for the model. A response's other name for it would look like a change of model."""
        session, agent = self.speaker.session, self.speaker.agent
        try:
            event = replace(event, session=session, agent=agent, branch=self._branch, cwd=self._folder)
            event = replace(event, model=self._model, server=self._server, program=self.speaker.known_as)
            return await self._calls.engines.submit(event)
        except Exception as error:
            log.error("fallback", session=session, **fault(error))
            return Outcome()
