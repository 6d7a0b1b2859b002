"""Asks a local server for its window. That is a setting of the server, which no table of models can know."""

import ipaddress
import time

import aiohttp
import anyio
from msgspec import Struct
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from ctxd.apis.messages.local_servers import ask_for_window
from ctxd.engine.network import Unreachable
from ctxd.formats.fields import Json, mapping
from ctxd.framing import jsontext
from ctxd.gateway.routes import local_servers_root
from ctxd.gateway.upstream import Upstream
from ctxd.recent import Recent

ASK_TIMEOUT_S = 2
_KEEP_S = 60  # the server may be restarted with another window
_MAX_ANSWER_BYTES = 2**20
_LOCAL_ENDINGS = (".local", ".localhost", ".lan", ".internal", ".home.arpa", ".ts.net")


class _Answer(Struct, frozen=True):
    window: int | None
    until: float


def is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_LOCAL_ENDINGS)


class LocalWindows:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._answers: Recent[_Answer] = Recent()
        self._asking = anyio.Lock()

    async def window(self, url: URL, headers: MultiMapping[str], model: str | None) -> int | None:
        """The window of the server that a call to `url` reaches. The call's own key, if any, goes with the question."""
        key = url.raw_authority, url.raw_path, model
        if answer := self._fresh(key):
            return answer.window
        root = local_servers_root(url.raw_path)
        if root is None or not is_local(url.host or ""):
            return None
        server, window = _Server(self._upstream, f"{url.origin()}{root}", headers), None
        with anyio.move_on_after(ASK_TIMEOUT_S):
            async with self._asking:
                if answer := self._fresh(key):
                    return answer.window
                window = await server.ask(model or "")
        if window or not (server.may_know_soon or self._fresh(key)):
            self._answers.put(key, _Answer(window, time.monotonic() + _KEEP_S))
        return window

    def _fresh(self, key: object) -> _Answer | None:
        answer = self._answers.get(key)
        return answer if answer and answer.until > time.monotonic() else None


class _Server:
    def __init__(self, upstream: Upstream, root: str, headers: MultiMapping[str]) -> None:
        self._upstream = upstream
        self._root = root
        self._headers = CIMultiDict({name: headers[name] for name in ("authorization", "x-api-key") if name in headers})
        self.may_know_soon = False

    async def ask(self, model: str) -> int | None:
        try:
            return await ask_for_window(self, model)
        except Unreachable:
            self.may_know_soon = True
            return None

    async def json(self, path: str, body: Json | None = None) -> Json:
        url, sent = URL(self._root + path, encoded=True), jsontext.encode(body) if body else None
        async with await self._upstream.send("POST" if body else "GET", url, self._headers, sent) as response:
            self.may_know_soon |= response.status == 503  # llama.cpp, while it loads its model
            answer = bytearray()
            try:
                while len(answer) < _MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                    answer += chunk
                return mapping(jsontext.decode(bytes(answer))) if response.ok else {}
            except (jsontext.Unreadable, aiohttp.ClientError):
                return {}
