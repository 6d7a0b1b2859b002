"""Passes a token from the upstream's socket to the client's in the callback that received it.

Nearly every token comes as one whole chunk of HTTP, which needs no parsing, no task and no new framing.
"""

import asyncio
import re
import time

import aiohttp

from ctxd.gateway.replies import ReplyReader

_MAX_OPEN_S = 60  # aiohttp times the upstream's silence from the last bytes that it saw
_SIZE_LINE = re.compile(rb"([0-9a-fA-F]{1,8})\r\n")


class Shortcut:
    """Sees a response's bytes before aiohttp's parser does. `client` is None unless its response is chunked too."""

    def __init__(self, response: aiohttp.ClientResponse, client: asyncio.Transport | None, reader: ReplyReader) -> None:
        self._content = response.content
        self._protocol = response.connection.protocol if response.connection and client else None
        self._client = client
        self._reader = reader
        self._open_until = 0.0
        self._last_parsed: bytes | None = None  # the parser's latest input was one whole chunk, which held this

    def __enter__(self) -> "Shortcut":
        if self._protocol is not None:
            vars(self._protocol)["data_received"] = self._receive
        return self

    def __exit__(self, *_: object) -> None:
        # Once the response has all come, its connection may serve the next one.
        if self._protocol is not None and self._protocol.data_received == self._receive:
            del vars(self._protocol)["data_received"]

    def open_after(self, written: bytes, total_bytes: int) -> None:
        """`total_bytes` have gone to the client. Opens if the parser has no more, and is between two chunks."""
        if written == self._last_parsed and total_bytes == self._content.total_bytes:
            self._open_until = time.monotonic() + _MAX_OPEN_S

    def _receive(self, data: bytes) -> None:
        assert self._client and self._protocol is not None
        payload = _of_one_chunk(data)
        is_open = time.monotonic() < self._open_until and not self._client.get_write_buffer_size()
        if is_open and payload and self._reader.is_routine(payload):
            self._client.write(data)
            self._reader.note_routine(payload)
            return
        self._open_until, before = 0, self._content.total_bytes
        type(self._protocol).data_received(self._protocol, data)
        parsed_bytes = self._content.total_bytes - before
        if data or parsed_bytes:  # after each read, aiohttp calls with no data to let a paused parser go on
            self._last_parsed = payload if payload and parsed_bytes == len(payload) else None


def _of_one_chunk(data: bytes) -> bytes | None:
    size = _SIZE_LINE.match(data)
    if size and int(size[1], 16) == len(data) - size.end() - 2 and data.endswith(b"\r\n"):
        return data[size.end() : -2]
    return None
