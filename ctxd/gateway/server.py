"""Answers each HTTP request: refuses it, passes it on untouched, or has its history fitted first."""

import hmac
import re
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from ctxd.client.signals import MAX_OVERFLOW_RETRIES
from ctxd.engine.network import Unreachable
from ctxd.errors import ConfigError
from ctxd.framing import jsontext
from ctxd.gateway.addresses import Settings
from ctxd.gateway.calls import Call, Calls
from ctxd.gateway.engines import Engines
from ctxd.gateway.local_windows import LocalWindows
from ctxd.gateway.relay import Relay
from ctxd.gateway.routes import Route, error_body, route_of
from ctxd.gateway.upstream import Body, Upstream, passed_on, target
from ctxd.logs import fault, log
from ctxd.refs import to_bytes

MAX_OPEN_REQUESTS = 1024
MAX_HELD_BYTES = 256 * 2**20  # of all the requests that have no answer yet
_SECRET_AND_REST = re.compile(r"/?([^/?]*)(.*)", re.DOTALL)
_OF_THE_OLD_BODY = ("content-length", "content-encoding", "content-md5", "content-digest")


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Gateway:
    def __init__(self, settings: Settings, engines: Engines, upstream: Upstream, max_body_bytes: int) -> None:
        self._settings = settings
        self._upstream = upstream
        self._max_body_bytes = max_body_bytes
        self._calls = Calls(settings, engines, LocalWindows(upstream), max_body_bytes)
        self._open_requests = self._held_bytes = 0

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """It is cancelled when the client hangs up, which closes the connection to the upstream too."""
        route = route_of(request.path)
        self._open_requests += 1
        try:
            base, url = self._admit(request)
            route = route_of(url.raw_path)
            if request.headers.get("expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            if route and request.method == "POST":
                relay = await self._call_model(request, url, route)
            else:
                relay = await self._pass(request, url, _streamed(b"", request) if request.body_exists else None)
            async with relay.response:
                return await relay.deliver(request, self._reply_headers(relay.response, request, base))
        except _Refusal as refusal:
            return _error(route, refusal.status, str(refusal))
        except Unreachable as error:
            log.warning("upstream_unreachable", reason=str(error))
            return _error(route, 502, str(error))
        except Exception as error:
            log.error("request_failed", **fault(error))
            return _error(route, 502, "the gateway failed; its log says why")
        finally:
            self._open_requests -= 1

    def _admit(self, request: web.BaseRequest) -> tuple[str, URL]:
        """The upstream's base URL, and the request's own URL there."""
        if header := self._settings.secret_header:
            secret, rest = request.headers.get(header, "")[: len(self._settings.secret)], request.raw_path
        else:
            secret, rest = parts.groups() if (parts := _SECRET_AND_REST.match(request.raw_path)) else ("", "")
        if not hmac.compare_digest(to_bytes(secret), self._settings.secret.encode()):
            raise _Refusal(403, "this request lacks the gateway's secret; use the whole base URL that it printed")
        if "websocket" in request.headers.get("upgrade", "").lower():
            raise _Refusal(426, "the gateway takes no WebSocket; use HTTP")
        if self._open_requests > MAX_OPEN_REQUESTS or self._held_bytes > max(MAX_HELD_BYTES, self._max_body_bytes):
            raise _Refusal(503, "the gateway has too many requests in hand; try again")
        try:
            base = self._settings.upstream(request.headers)
        except ConfigError as error:
            raise _Refusal(400, str(error)) from None
        return base, target(base, rest)

    def _onward_headers(self, request: web.BaseRequest) -> CIMultiDict[str]:
        """What follows the secret in its header is the user's own value for that header."""
        headers, name = passed_on(request.headers), self._settings.secret_header
        if name and (users_own := headers.pop(name, "").removeprefix(self._settings.secret)):
            headers[name] = users_own
        return headers

    async def _pass(self, request: web.BaseRequest, url: URL, body: Body) -> Relay:
        return Relay(await self._upstream.send(request.method, url, self._onward_headers(request), body), None)

    async def _call_model(self, request: web.BaseRequest, url: URL, route: Route) -> Relay:
        pieces, size = [], 0
        try:
            while size <= self._max_body_bytes and (piece := await request.content.readany()):
                pieces.append(piece)
                size += len(piece)
                self._held_bytes += len(piece)
            body = b"".join(pieces)
            pieces.clear()
            if size > self._max_body_bytes:
                log.warning("request_not_read", reason=f"larger than daemon.max_frame_bytes ({self._max_body_bytes:,})")
                return await self._pass(request, url, _streamed(body, request))
            if call := await self._calls.begin(url, request.headers, route, body):
                return await self._send_fitted(request, url, call, body)
            return await self._pass(request, url, body)
        finally:
            self._held_bytes -= size

    async def _send_fitted(self, request: web.BaseRequest, url: URL, call: Call, body: bytes) -> Relay:
        fitted = await call.fitted()
        for retries_left in range(MAX_OVERFLOW_RETRIES, -1, -1):
            headers = self._onward_headers(request)
            for name in _OF_THE_OLD_BODY if fitted else ():
                headers.popall(name, None)
            relay = Relay(await self._upstream.send("POST", url, headers, fitted or body), call)
            try:
                if not await relay.overflows() or not retries_left or (deeper := await call.fitted()) in (None, fitted):
                    break
            except BaseException:
                relay.response.close()
                raise
            relay.response.close()
            fitted = deeper
            log.info("overflow_retried", session=call.speaker.session, agent=call.speaker.agent)
        call.forget_request()
        return relay

    def _reply_headers(self, response: aiohttp.ClientResponse, request: web.BaseRequest, base: str) -> CIMultiDict[str]:
        """A client takes its key along a redirect. So none may lead to another host, and none past the gateway."""
        headers = passed_on(response.headers)
        if 300 <= response.status < 400 and "location" in headers:
            location, root = response.url.join(URL(headers["location"])), target(base, "")
            if not location.absolute or location.origin() != root.origin():
                raise Unreachable(
                    f"{root.origin()} redirects to {location.scheme}://{location.host_port_subcomponent}, where the "
                    "gateway sends no key; make that the upstream if you trust it"
                )
            prefix = root.raw_path.rstrip("/")
            if location.raw_path.startswith(f"{prefix}/"):
                rest = location.raw_path_qs.removeprefix(prefix)
                secret = "" if self._settings.secret_header else f"/{self._settings.secret}"
                location = URL(f"http://{request.host}{secret}{rest}", encoded=True)
            headers["location"] = str(location)
        return headers


async def _streamed(start: bytes, request: web.BaseRequest) -> AsyncIterator[bytes]:
    yield start
    async for piece in request.content.iter_any():
        yield piece


def _error(route: Route | None, status: int, message: str) -> web.Response:
    body = jsontext.encode(error_body(route, status, f"ctxd: {message}"))
    return web.Response(status=status, body=body, content_type="application/json")
