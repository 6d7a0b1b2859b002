"""Sends requests on to the model's server, as they came."""

import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from ctxd.engine.network import Unreachable, cause_of, proxy_for
from ctxd.gateway.connections import HEAD_LIMITS
from ctxd.logs import log

CONNECT_TIMEOUT_S = 10
MAX_SILENCE_S = 3600  # a local model may read a long prompt for many minutes before its first byte
_KEEP_ALIVE_S = 4  # llama.cpp and uvicorn close an idle connection after 5, and a request sent just then is lost
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE")
_OF_ONE_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
}
_SLICE_BYTES = 2**18
_OWN_HEADERS = "x-ctxd-"
_proxy_for = lru_cache(maxsize=64)(proxy_for)

Body = bytes | AsyncIterator[bytes] | None


class _Socket(socket.socket):
    """A server may refuse a body that is too large, and close, before it has all gone. At a failed write asyncio
    would drop that answer unread. So the rest is thrown away, and the read that follows tells what happened.
    """

    def send(self, data: Any, *options: Any) -> int:
        try:
            return super().send(data, *options)
        except ConnectionError:
            return len(data)

    def sendmsg(self, buffers: Any, *options: Any) -> int:
        buffers = list(buffers)
        try:
            return super().sendmsg(buffers, *options)
        except ConnectionError:
            return sum(map(len, buffers))


class Upstream:
    def __init__(self) -> None:
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                ssl=_trusted(),
                keepalive_timeout=_KEEP_ALIVE_S,
                socket_factory=lambda address: _Socket(*address[:3]),
            ),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_TIMEOUT_S, sock_read=MAX_SILENCE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            **HEAD_LIMITS,
        )

    async def send(self, method: str, url: URL, headers: MultiMapping[str], body: Body) -> aiohttp.ClientResponse:
        """Returns once the response's headers have come. Raises Unreachable."""
        proxy = _proxy_for(url.origin())
        data = _in_slices(body) if isinstance(body, bytes) else body
        if isinstance(body, bytes):
            headers = CIMultiDict(headers)
            headers.setdefault("Content-Length", str(len(body)))
        try:
            return await self._client.request(
                method, url, headers=headers, data=data, proxy=proxy, allow_redirects=False
            )
        except (aiohttp.ClientError, OSError) as error:
            way = " through the proxy" if proxy else ""
            raise Unreachable(f"cannot reach {url.origin()}{way}: {cause_of(error)}") from None

    async def close(self) -> None:
        await self._client.close()


async def _in_slices(body: bytes) -> AsyncIterator[memoryview]:
    """aiohttp would copy the whole of a `bytes` or a `BytesIO`."""
    for start in range(0, len(body), _SLICE_BYTES):
        yield memoryview(body)[start : start + _SLICE_BYTES]


def target(base: str, rest: str) -> URL:
    """The upstream's URL for what follows the secret in a request's line, with its escapes as they are."""
    parts = urlsplit(base)
    path, _, query = rest.partition("?")
    query = "&".join(filter(None, (parts.query, query)))
    address = f"{URL(base).origin()}{quote(parts.path, safe='/%:@')}{path}"
    return URL(f"{address}?{query}" if query else address, encoded=True)


def passed_on(raw_headers: Iterable[tuple[bytes, bytes]]) -> CIMultiDict[str]:
    """All but the headers that concern one connection, or ctxd alone."""
    headers = CIMultiDict(
        (name.decode(errors="surrogateescape"), value.decode(errors="surrogateescape")) for name, value in raw_headers
    )
    named = {name.strip().lower() for value in headers.getall("connection", ()) for name in value.split(",")}
    dropped = _OF_ONE_HOP | named
    spellings: dict[str, str] = {}  # of a repeated name in two spellings, aiohttp would send only the last value
    return CIMultiDict(
        (spellings.setdefault(name.lower(), name), value)
        for name, value in headers.items()
        if name.lower() not in dropped and not name.lower().startswith(_OWN_HEADERS)
    )


def _trusted() -> ssl.SSLContext:
    """The system's CAs, or those of SSL_CERT_FILE and SSL_CERT_DIR, and those that the client itself would add."""
    context = ssl.create_default_context()
    for variable in _CA_VARIABLES:
        if file := os.environ.get(variable):
            try:
                context.load_verify_locations(file)
            except OSError as error:
                log.warning("ca_not_loaded", variable=variable, file=file, reason=error.strerror)
    return context
