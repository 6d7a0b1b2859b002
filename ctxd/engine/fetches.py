"""Counts what is read back from the store, by any route and only once.

Whatever serves a fetch counts it at once, against the session that was last shown that output. If an agent's hook or
stream then brings it as a tool's result, that counts instead: it is what reached the model, in the right session.
The two may be different processes, so what is waiting for its result is kept in the store.
"""

import os
import re
import time
from contextlib import suppress
from functools import partial

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ctxd.engine.sessions import SOURCES, Sessions
from ctxd.engine.workers import Lane
from ctxd.errors import CtxdError
from ctxd.events import Event, ToolResult
from ctxd.refs import REF_DIGITS
from ctxd.session.ledger import UNNAMED, Fetch, Route, Source, label
from ctxd.session.names import is_private, key_of, private_name
from ctxd.store import Store, names, records, uncounted

MAX_WAITING = 64
WAIT_S = 600
_MAX_REFS = 16
_REF = re.compile(r"(?<![\w-])[0-9a-f]{4,20}(?![\w-])")
_CTXD = re.compile(r"""ctxd(_|['"]?\s+)(get|search)\b(.*)""", re.DOTALL)


class _Served(Struct, frozen=True):
    session: str
    fetch: Fetch
    at: float


class Fetches:
    def __init__(self, store: Store, sessions: Sessions, lane: Lane) -> None:
        self._store = store
        self._sessions = sessions
        self._lane = lane
        self._turn = anyio.Lock()

    async def served(self, fetch: Fetch, session: str | None, at: float | None = None) -> None:
        """Counts a fetch that ctxd itself has answered, now or `at` that time."""
        session = None if is_private(session or "") else session
        await self._sessions.save()
        source = Source(UNNAMED)
        with suppress(CtxdError):
            source = (await self._lane.in_thread(self._sources, [fetch.ref or ""])).get(fetch.ref or "", source)
        agent = source.agent if session in (None, source.session) else None
        excerpt_of = None if fetch.route == "ctxd search" else source.excerpt_of
        fetch = replace(fetch, id=os.urandom(4).hex(), agent=agent, part=label(fetch.part), excerpt_of=excerpt_of)
        served = _Served(session or source.session, fetch, at or time.time())
        async with self._sessions.pinned(_key(served)) as pinned:
            pinned.wake(Event(), max(served.at, pinned.record.active_at))
            pinned.books.see_fetch(fetch)
        with suppress(CtxdError):
            async with self._turn:
                await self._lane.in_thread(lambda: self._keep([*self._waiting(), served]))

    async def catch_up(self) -> None:
        """Counts what was served while no engine ran."""
        with suppress(CtxdError):
            for fetch, at in await self._lane.in_thread(uncounted.take, self._store.index):
                await self.served(fetch, None, at)

    async def in_result(self, result: ToolResult, size: int, session: str) -> list[Fetch]:
        """What a tool's result of this size fetched. Whatever was counted when it was served is taken back."""
        route, asked = _request(result)
        prefixes = [] if route == "ctxd search" else _REF.findall(asked)[:_MAX_REFS]
        sources: dict[str, Source] = {}
        await self.catch_up()
        await self._sessions.save()
        with suppress(CtxdError):
            sources = await self._lane.in_thread(self._sources, prefixes)
            async with self._turn:
                claimed = await self._lane.in_thread(self._claim, route, prefixes, session) if route != "path" else []
            for served in claimed:
                async with self._sessions.pinned(_key(served)) as pinned:
                    pinned.books.take_back_fetch(served.fetch)
        part = label(" ".join(_REF.sub("", asked, 1).split())) if route != "path" else None
        share, rest = divmod(size, len(sources) or 1)
        return [
            Fetch(route=route, size=share + (0 if at else rest), ref=ref, part=part, excerpt_of=source.excerpt_of)
            for at, (ref, source) in enumerate(sources.items())
        ] or [Fetch(route=route, size=size, part=part)]

    def _sources(self, prefixes: list[str]) -> dict[str, Source]:
        """By ref, for each prefix that names an original."""
        refs = list(filter(None, map(self._ref_named, prefixes)))
        stored = self._store.load_records(SOURCES, refs)
        return {
            ref: msgspec.json.decode(stored[ref], type=Source) if ref in stored else self._holder(ref) for ref in refs
        }

    def _holder(self, ref: str) -> Source:
        """For what did not arrive as a shortened output, such as the text behind a stub."""
        return Source(self._store.index.read(partial(records.last_to_link, ref=ref)) or UNNAMED)

    def _ref_named(self, prefix: str) -> str | None:
        with suppress(CtxdError, OSError):
            ref = names.complete(self._store.files, prefix) if prefix else ""
            return ref if len(ref) == REF_DIGITS else None
        return None

    def _claim(self, route: Route, prefixes: list[str], session: str) -> list[_Served]:
        waiting, claimed = self._waiting(), []
        searches = [each for each in waiting if each.fetch.route == "ctxd search"]
        gets = [each for each in reversed(waiting) if each not in searches]
        if route == "ctxd search":
            claimed = searches[-1:]
        elif not prefixes and route == "MCP":  # the call's arguments are not known
            claimed = [each for each in gets if each.fetch.route != "ctxd get"][:1]
        elif not prefixes:  # the refs were in a variable
            claimed = [each for each in gets if each.fetch.route == route and each.session in (session, UNNAMED)]
        for prefix in prefixes:
            claimed += [each for each in gets if (each.fetch.ref or "").startswith(prefix) and each not in claimed][:1]
        if claimed:
            self._keep([each for each in waiting if each not in claimed])
        return claimed

    def _waiting(self) -> list[_Served]:
        stored = self._store.load_records("fetches", ["waiting"]).get("waiting", b"[]")
        return [each for each in msgspec.json.decode(stored, type=list[_Served]) if each.at > time.time() - WAIT_S]

    def _keep(self, waiting: list[_Served]) -> None:
        self._store.save_records("fetches", {"waiting": msgspec.json.encode(waiting[-MAX_WAITING:])})


def _key(served: _Served) -> tuple[str, str | None]:
    return key_of(private_name() if served.session == UNNAMED else served.session, served.fetch.agent)


def _request(result: ToolResult) -> tuple[Route, str]:
    """How a call reached the store, and what it asked for."""
    arguments = " ".join(str(value) for value in (result.input or {}).values() if value is not None)
    call = _CTXD.search(result.command or "") or _CTXD.search(f"{(result.tool or '').lower()} {arguments}")
    if not call:
        return "path", f"{result.command or ''} {result.path or ''}"
    return "ctxd search" if call[2] == "search" else "MCP" if call[1] == "_" else "ctxd get", call[3]
