"""Asks a local server for its window. That is a setting of the server, which no table of models can know."""

import ipaddress
import re
import time

import aiohttp
import anyio
from msgspec import Struct
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from ctxd.formats.fields import Json, mapping, objects, positive, string
from ctxd.framing import jsontext
from ctxd.gateway.upstream import Unreachable, Upstream
from ctxd.recent import Recent

ASK_TIMEOUT_S = 2
_KEEP_S = 60  # the server may be restarted with another window
_MAX_ANSWER_BYTES = 2**20
_LOCAL_ENDINGS = (".local", ".localhost", ".lan", ".internal", ".home.arpa", ".ts.net")
_API_PATH = re.compile(r"(?:/v1)?/(?:chat/completions|messages|responses)/?$|/api/chat/?$")
_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})\s*$", re.MULTILINE)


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
        root, known_api = _API_PATH.subn("", url.raw_path)
        if not known_api or not is_local(url.host or ""):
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
            return await self._listed(model) or await self._of_ollama(model) or await self._in_props()
        except Unreachable:
            self.may_know_soon = True
            return None

    async def _listed(self, model: str) -> int | None:
        """llama.cpp and vLLM. A server with one model answers to any name."""
        served = [entry for _, entry in objects((await self._json("/v1/models")).get("data"))]
        named = served if len(served) == 1 else [entry for entry in served if entry.get("id") == model]
        if not named:
            return None
        return positive(mapping(named[0].get("meta")).get("n_ctx")) or positive(named[0].get("max_model_len"))

    async def _in_props(self) -> int | None:
        """llama.cpp, before its list of models held the window."""
        return positive(mapping((await self._json("/props")).get("default_generation_settings")).get("n_ctx"))

    async def _of_ollama(self, model: str) -> int | None:
        """Until a model is loaded, Ollama knows its window only if the Modelfile sets one."""
        running = await self._json("/api/ps")
        if "models" not in running:
            return None
        for _, entry in objects(running["models"]):
            if {model, f"{model}:latest"} & {string(entry.get("name")), string(entry.get("model"))}:
                return positive(entry.get("context_length"))
        self.may_know_soon = True
        shown = await self._json("/api/show", jsontext.encode({"model": model}))
        found = _NUM_CTX.search(string(shown.get("parameters")))
        return int(found[1]) if found else None

    async def _json(self, path: str, body: bytes | None = None) -> Json:
        url = URL(self._root + path, encoded=True)
        async with await self._upstream.send("POST" if body else "GET", url, self._headers, body) as response:
            self.may_know_soon |= response.status == 503  # llama.cpp, while it loads its model
            answer = bytearray()
            try:
                while len(answer) < _MAX_ANSWER_BYTES and (chunk := await response.content.readany()):
                    answer += chunk
                return mapping(jsontext.decode(bytes(answer))) if response.ok else {}
            except (jsontext.Unreadable, aiohttp.ClientError):
                return {}
