"""Answers each HTTP request: refuses it, passes it on untouched, or has its history fitted first."""

import hmac
import re
from functools import partial

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from ctxd.client.signals import MAX_OVERFLOW_RETRIES
from ctxd.engine.network import Unreachable
from ctxd.errors import ConfigError
from ctxd.framing import jsontext
from ctxd.gateway.addresses import SECRET_CHARS, Settings
from ctxd.gateway.bodies import NotRead, Room, held_body
from ctxd.gateway.calls import Call, Calls
from ctxd.gateway.connections import writer_of
from ctxd.gateway.engines import Engines
from ctxd.gateway.local_windows import LocalWindows
from ctxd.gateway.peers import PeerFolders
from ctxd.gateway.relay import Outlet, Relay
from ctxd.gateway.routes import Route, error_body, route_of
from ctxd.gateway.upstream import Body, Upstream, passed_on, target
from ctxd.logs import fault, log
from ctxd.refs import to_bytes

MAX_OPEN_REQUESTS = 1024
_FRAMES_PER_BODY = 4  # an agent goes on sending the screenshots that a cut has set aside
_NO_SECRET = (
    "this request lacks the gateway's secret, or its upstream has been removed; "
    "use the whole base URL that `ctxd gateway` prints"
)
_SECRET_AND_REST = re.compile(r"/?([^/?]*)(.*)", re.DOTALL)
_OF_THE_OLD_BODY = ("content-length", "content-encoding", "content-md5", "content-digest")


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Gateway:
    def __init__(self, settings: Settings, engines: Engines, upstream: Upstream) -> None:
        self._settings = settings
        self._upstream = upstream
        self._engines = engines
        self._calls = Calls(settings, engines, LocalWindows(upstream))
        self._peers = PeerFolders() if settings.finds_folders else None
        self._room = Room()
        self._open_requests = 0

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """It is cancelled when the client hangs up, which closes the connection to the upstream too."""
        route, outlet = route_of(request.path), Outlet(request)
        self._open_requests += 1
        try:
            secret, base, url = self._admit(request)
            route = route_of(url.raw_path)
            if request.headers.get("expect", "").lower() == "100-continue":
                await writer_of(request).invite_body()
            if route and request.method == "POST":
                relay = await self._call_model(outlet, url, route)
            else:
                relay = await self._pass(outlet, url, request.content.iter_any() if request.body_exists else None)
            async with relay.response:
                return await relay.deliver(self._reply_headers(relay.response, request, secret, base))
        except _Refusal as refusal:
            return await _error(outlet, route, refusal.status, str(refusal))
        except Unreachable as error:
            log.warning("upstream_unreachable", reason=str(error))
            return await _error(outlet, route, 502, str(error))
        except Exception as error:
            log.error("request_failed", **fault(error))
            return await _error(outlet, route, 502, "the gateway failed; its log says why")
        finally:
            self._open_requests -= 1

    def _admit(self, request: web.BaseRequest) -> tuple[str, str, URL]:
        """The request's secret, its upstream's base URL, and the request's own URL there."""
        if header := self._settings.secret_header:
            secret, rest = request.headers.get(header, "")[:SECRET_CHARS], request.raw_path
        else:
            secret, rest = parts.groups() if (parts := _SECRET_AND_REST.match(request.raw_path)) else ("", "")
        if not any(hmac.compare_digest(to_bytes(secret), known.encode()) for known in self._settings.upstreams):
            raise _Refusal(403, _NO_SECRET)
        if "websocket" in request.headers.get("upgrade", "").lower():
            raise _Refusal(426, "the gateway takes no WebSocket; use HTTP")
        if self._open_requests > MAX_OPEN_REQUESTS:
            raise _Refusal(503, "the gateway has too many requests in hand; try again")
        try:
            base = self._settings.upstreams[secret](request.headers)
        except ConfigError as error:
            raise _Refusal(400, str(error)) from None
        return secret, base, target(base, rest)

    def _onward_headers(self, request: web.BaseRequest) -> CIMultiDict[str]:
        """What follows the secret in its header is the user's own value for that header."""
        headers, name = passed_on(request.raw_headers), self._settings.secret_header
        if name and (users_own := headers.pop(name, "")[SECRET_CHARS:]):
            headers[name] = users_own
        return headers

    async def _pass(self, outlet: Outlet, url: URL, body: Body) -> Relay:
        request = outlet.request
        return Relay(await self._upstream.send(request.method, url, self._onward_headers(request), body), None, outlet)

    async def _call_model(self, outlet: Outlet, url: URL, route: Route) -> Relay:
        find_folder = partial(self._peers.folder, outlet.request) if self._peers else None
        max_bytes = _FRAMES_PER_BODY * self._engines.config.daemon.max_frame_bytes
        with held_body(outlet.request, self._room, max_bytes) as body:
            try:
                plain = await body.read()
            except NotRead as error:
                log.warning("request_not_read", reason=str(error))
            else:
                if call := await self._calls.begin(url, outlet.request.headers, route, plain, find_folder):
                    return await self._send_fitted(outlet, url, call, body.as_sent)
            return await self._pass(outlet, url, body.unread())

    async def _send_fitted(self, outlet: Outlet, url: URL, call: Call, body: bytes) -> Relay:
        fitted = await call.fitted()
        for retries_left in range(MAX_OVERFLOW_RETRIES, -1, -1):
            headers = self._onward_headers(outlet.request)
            for name in _OF_THE_OLD_BODY if fitted else ():
                headers.popall(name, None)
            relay = Relay(await self._upstream.send("POST", url, headers, fitted or body), call, outlet)
            try:
                if not await relay.overflows() or not retries_left or (deeper := await call.fitted()) == fitted:
                    break
            except BaseException:
                relay.response.close()
                raise
            relay.response.close()
            fitted = deeper
            log.info("overflow_retried", session=call.speaker.session, agent=call.speaker.agent)
        call.forget_request()
        return relay

    def _reply_headers(
        self, response: aiohttp.ClientResponse, request: web.BaseRequest, secret: str, base: str
    ) -> CIMultiDict[str]:
        """A client takes its key along a redirect. So none may lead to another host, and none past the gateway."""
        headers = passed_on(response.raw_headers)
        if 300 <= response.status < 400 and "location" in headers:
            location, root = response.url.join(URL(headers["location"], encoded=True)), target(base, "")
            if not location.absolute or location.origin() != root.origin():
                raise Unreachable(
                    f"{root.origin()} redirects to {location.scheme}://{location.host_port_subcomponent}, where the "
                    "gateway sends no key; make that the upstream if you trust it"
                )
            prefix = root.raw_path.rstrip("/")
            if location.raw_path.startswith(f"{prefix}/"):
                rest = location.raw_path_qs.removeprefix(prefix)
                start = "" if self._settings.secret_header else f"/{secret}"
                location = URL(f"http://{request.host}{start}{rest}", encoded=True)
            headers["location"] = str(location)
        return headers


async def _error(outlet: Outlet, route: Route | None, status: int, message: str) -> web.StreamResponse:
    if outlet.reply is not None:
        return await outlet.give_up()
    body = jsontext.encode(error_body(route, status, f"ctxd: {message}"))
    return web.Response(status=status, body=body, content_type="application/json")
