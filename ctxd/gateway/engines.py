"""Finds the engine that decides: the daemon's where one suits, else one in this process on the same store."""

import asyncio
from contextlib import suppress
from typing import Protocol

import anyio
import msgspec
from anyio.abc import TaskStatus

from ctxd import __version__
from ctxd.client import wire
from ctxd.config import Config
from ctxd.config_sources import Sources
from ctxd.daemon import embedded, last_good, submissions
from ctxd.daemon.reload import following
from ctxd.daemon.running import running
from ctxd.engine.engine import Engine
from ctxd.errors import CtxdError, DaemonUnavailable
from ctxd.events import Event, Outcome
from ctxd.framing import jsontext
from ctxd.logs import log

MAX_IDLE_LINKS = 8  # each makes both ends hold one history
_LOOK_EVERY_S = 1.0
_REST_S = 60.0  # before a daemon that has failed is asked again, since each stall delays a request
_HELLO = b'{"type":"ctxd.hello","heartbeat":true}\n'


class _Reply(msgspec.Struct):
    outcome: Outcome


class Engines(Protocol):
    @property
    def config(self) -> Config: ...

    async def submit(self, event: Event) -> Outcome:
        """The engine finishes even if the caller is cancelled, so that no decision is left half made."""


class DaemonsOwn:
    """The daemon's own engine, for the gateway inside the daemon."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @property
    def config(self) -> Config:
        return self._engine.config

    async def submit(self, event: Event) -> Outcome:
        return await asyncio.shield(submissions.submit(self._engine, event))


class DaemonOrStandIn:
    """For a gateway in a process of its own: the daemon's engine while one answers, and otherwise its own."""

    def __init__(self, sources: Sources, config: Config) -> None:
        self._sources = sources
        self._config = config
        self._own: Engine | None = None
        self._own_started = anyio.Event()
        self._daemon_lost = anyio.Event()
        self._lost: tuple[object, float] = None, 0  # a daemon's pid, and when it may be asked again
        self._idle: dict[tuple[str | None, str | None], _Link] = {}

    @property
    def config(self) -> Config:
        return self._own.config if self._own else self._config

    async def run(self, task_status: TaskStatus[None]) -> None:
        """Changes between the two engines, until cancelled."""
        pid = await self._find_daemon()
        task_status.started()
        while True:
            if pid:
                log.info("using_daemon", pid=pid)
                await self._daemon_lost.wait()
                self._lost = pid, anyio.current_time() + _REST_S
            pid = await self._stand_in()

    async def submit(self, event: Event) -> Outcome:
        return await asyncio.shield(self._submit(event))

    async def _submit(self, event: Event) -> Outcome:
        if not self._own and not self._daemon_lost.is_set():
            try:
                return await self._ask_daemon(event)
            except CtxdError as error:
                log.warning("daemon_lost", reason=str(error), meanwhile="the gateway decides by itself")
                self._daemon_lost.set()
        while not self._own:
            await self._own_started.wait()
        return await submissions.submit(self._own, event)

    async def _ask_daemon(self, event: Event) -> Outcome:
        key = event.session, event.agent
        link = self._idle.pop(key, None) or await _Link.open(self._sources.socket)
        outcome = await link.ask(event)
        if key in self._idle or len(self._idle) == MAX_IDLE_LINKS:
            self._idle.pop(key if key in self._idle else next(iter(self._idle))).close()
        self._idle[key] = link
        return outcome

    async def _stand_in(self) -> object:
        """Runs an engine until a daemon is found. It is a new one each time, since the daemon has changed the store."""
        content = b""
        with suppress(CtxdError):  # the last good settings stay, and the reloader says why
            self._config = last_good.usable(self._sources, saved := self._sources.read())
            content = saved
        async with running(self._sources, self._config) as server, following(server, content):
            self._own = server.engine
            self._own_started.set()
            while self._idle:
                self._idle.popitem()[1].close()
            pid = None
            while not pid:
                await anyio.sleep(_LOOK_EVERY_S)
                pid = await self._find_daemon()
            await server.engine.flush(last=True)  # the daemon carries on from what is stored
            self._config = server.engine.config
            self._own, self._own_started, self._daemon_lost = None, anyio.Event(), anyio.Event()
        return pid

    async def _find_daemon(self) -> object:
        """Its pid, if one suits. It must be of this version too, since it is sent the engine's own types."""
        ping = await anyio.to_thread.run_sync(embedded.find_daemon, self._sources, abandon_on_cancel=True)
        if not ping or ping["version"] != __version__:
            return None
        is_resting = ping["pid"] == self._lost[0] and anyio.current_time() < self._lost[1]
        return None if is_resting else ping["pid"]


class _Link:
    """A connection to the daemon, for one event at a time. Raises DaemonUnavailable, and is then closed."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._submissions = submissions.Submissions()
        writer.write(_HELLO)

    @classmethod
    async def open(cls, path: str) -> "_Link":
        conn = await anyio.to_thread.run_sync(wire.connect, path)
        return cls(*await asyncio.open_unix_connection(sock=conn, limit=wire.MAX_REPLY_BYTES))

    async def ask(self, event: Event) -> Outcome:
        *first, last = self._submissions.lines_for(event)
        for line in first:
            await self._ask(line)
        return await self._ask(last)

    async def _ask(self, submission: msgspec.Struct) -> Outcome:
        self._writer.write(jsontext.encode(submission) + b"\n")
        try:
            async with asyncio.timeout(wire.MAX_WAIT_S):
                while b'"ctxd.busy"' in (line := await asyncio.wait_for(self._reader.readline(), wire.SILENCE_S))[:32]:
                    pass
            return msgspec.json.decode(line, type=_Reply).outcome
        except (OSError, ValueError) as error:
            self.close()
            what = "fell silent" if isinstance(error, TimeoutError) else "has stopped"
            raise DaemonUnavailable(f"the daemon {what}") from None

    def close(self) -> None:
        self._writer.transport.abort()
