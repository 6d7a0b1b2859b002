"""Where aiohttp's own ways would show through a proxy: the bytes of a head, its size, and a client that half-closes."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from typing import Any

from aiohttp import http_parser, http_writer, web, web_protocol
from multidict import CIMultiDict

MAX_HEAD_BYTES = 2**20  # as in Go's server, which Ollama uses; nginx, Node and h11 take less
MAX_HEADERS = 2**15
MAX_CONNECTIONS = 2048  # any user can connect, and must not use up the daemon's descriptors
HEAD_LIMITS: dict[str, Any] = {
    "max_line_size": MAX_HEAD_BYTES,
    "max_field_size": MAX_HEAD_BYTES,
    "max_headers": MAX_HEADERS,
}
_READ_AHEAD_BYTES = 2**16  # aiohttp buffers twice this of a body that waits for room
_LOOK_AT_CLIENT_S = 0.05
_KEEP_ALIVE_PROBE_S = 5
_LINE_BREAK = re.compile(r"[\r\n]")


def keep_bytes_of_heads() -> None:
    """aiohttp leaves a byte that is not UTF-8 out of a header, and its C parser refuses one in a URL. It also refuses
    a second User-Agent or Content-Type, which is for the upstream to judge. It has no setting for any of these.
    """
    vars(http_parser)["SINGLETON_HEADERS"] = frozenset(("content-length", "transfer-encoding", "host"))
    vars(web_protocol)["HttpRequestParser"] = http_parser.HttpRequestParserPy
    http_writer._serialize_headers = _head


def _head(status_line: str, headers: Mapping[str, str]) -> bytes:
    lines = [status_line, *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    if any(map(_LINE_BREAK.search, lines)):
        raise ValueError("a line break in a header")
    return "\r\n".join(lines).encode(errors="surrogateescape")


class Writer(http_writer.StreamWriter):
    """Writes one response, and can send a byte of it ahead of time."""

    unwanted_headers: Collection[str] = ()
    is_finished = _has_head = _has_probed = False
    _sent_ahead = ""

    def probe(self) -> None:
        """A client that has closed its socket answers any byte with a reset, and one that still reads does not."""
        if self._has_probed or self.is_finished or not self.transport:
            return
        self._has_probed = True
        if not self._has_head:
            self._sent_ahead = "H"  # of "HTTP/"
            self.transport.write(b"H")
        elif self.chunked:
            self.transport.write(b"0")  # leads the size of the next chunk

    async def invite_body(self) -> None:
        await self.write(self._unsent("HTTP/1.1 100 Continue\r\n\r\n").encode())

    async def write_headers(self, status_line: str, headers: CIMultiDict[str]) -> None:
        for name in self.unwanted_headers:
            headers.popall(name, None)
        self._has_head = True
        await super().write_headers(self._unsent(status_line), headers)

    async def write_eof(self, chunk: bytes = b"") -> None:
        self.is_finished = True
        await super().write_eof(chunk)

    def _unsent(self, status_line: str) -> str:
        sent, self._sent_ahead = self._sent_ahead, ""
        return status_line.removeprefix(sent)


class _Connection(web.RequestHandler):
    _latest: tuple[web.BaseRequest, Writer] | None = None
    _head_bytes = 0

    @property
    def is_idle(self) -> bool:
        """A new connection counts as idle even before its task has begun to wait for a request."""
        return not self._messages and (self._latest is None or self._waiter is not None)

    def begin(self, request: web.BaseRequest, writer: Writer) -> None:
        self._latest, self._head_bytes = (request, writer), 0

    def data_received(self, data: bytes) -> None:
        """aiohttp limits each line of a head and their number, but not their sum."""
        if not self._messages and (not self._latest or self._latest[0].content.is_eof()):
            if self._head_bytes > MAX_HEAD_BYTES:
                self.force_close()
            self._head_bytes += len(data)
        super().data_received(data)

    def eof_received(self) -> bool:  # type: ignore[override]
        """The end of a client's input looks the same whether it has hung up or awaits its answer."""
        if self.transport and hasattr(socket, "TCP_KEEPIDLE"):  # finds one that hangs up later, in a silence
            self.transport.get_extra_info("socket").setsockopt(
                socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEP_ALIVE_PROBE_S
            )
        self._look_at_client()
        return True

    def _look_at_client(self) -> None:
        if not self.transport or self.transport.is_closing():
            return
        if self.transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.transport.abort()
        elif self._messages or self._owes_answer():
            if self._latest:
                self._latest[1].probe()
            asyncio.get_running_loop().call_later(_LOOK_AT_CLIENT_S, self._look_at_client)
        else:
            self.transport.close()

    def _owes_answer(self) -> bool:
        return self._latest is not None and self._latest[0].content.is_eof() and not self._latest[1].is_finished


class Server(web.Server):
    """It cancels `handle` when the client hangs up. Each request's `writer` is a Writer."""

    def __init__(self, handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]) -> None:
        super().__init__(self._answer, request_factory=_request, handler_cancellation=True)
        self._handle = handle
        self._is_retired = False

    def retire(self) -> None:
        """Closes each connection once it has had its answer."""
        self._is_retired = True
        for connection in self._idle():
            connection.force_close()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        if len(self._connections) >= MAX_CONNECTIONS and (oldest := next(self._idle(), None)):
            oldest.force_close()
        super().connection_made(handler, transport)

    def _idle(self) -> Iterator[_Connection]:
        return (each for each in self.connections if isinstance(each, _Connection) and each.transport and each.is_idle)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        response = await self._handle(request)
        if self._is_retired:
            response.force_close()
        return response

    def __call__(self) -> web.RequestHandler:
        return _Connection(
            self,
            loop=asyncio.get_running_loop(),
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
            read_bufsize=_READ_AHEAD_BYTES,
            **HEAD_LIMITS,
        )


def writer_of(request: web.BaseRequest) -> Writer:
    assert isinstance(request.writer, Writer)
    return request.writer


def _request(message: Any, body: Any, connection: Any, _: object, task: "asyncio.Task[None]") -> web.BaseRequest:
    loop = asyncio.get_running_loop()
    writer = Writer(connection, loop)
    request = web.BaseRequest(message, body, connection, writer, task, loop)
    connection.begin(request, writer)
    return request
