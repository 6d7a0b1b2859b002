"""Carries one response from the upstream to the client, byte for byte and as it comes."""

import asyncio
import re
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from ctxd.engine.network import cause_of
from ctxd.gateway.calls import Call
from ctxd.gateway.connections import writer_of
from ctxd.gateway.replies import ReplyReader
from ctxd.gateway.shortcut import Shortcut
from ctxd.gateway.upstream import passed_on
from ctxd.logs import log

HOLD_S = 5  # the Responses API may report an overflow after it has announced the response; fitting.js waits as long
MAX_HELD_BYTES = 2**20
# Blank lines and SSE comments, as DeepSeek (api-docs.deepseek.com/quick_start/rate_limit) and OpenRouter send them.
_KEEP_ALIVES = re.compile(rb"(?>\s|:[^\r\n]*+[\r\n])*+")
_ADDED_BY_AIOHTTP = ("content-type", "date", "server")


class Outlet:
    """The response that the client gets. While it has had only keep-alives, a second try can still fill it."""

    def __init__(self, request: web.BaseRequest) -> None:
        self.request = request
        self.reply: web.StreamResponse | None = None
        self.refusal = b""  # what ended the last try that this response could carry

    def can_carry(self, response: aiohttp.ClientResponse) -> bool:
        """Whether its body could follow another's keep-alives."""
        kind = response.headers.get("content-type")
        is_same_kind = self.reply is None or self.reply.headers.get("content-type") == kind
        return response.status == 200 and "content-encoding" not in response.headers and is_same_kind

    async def open(self, response: aiohttp.ClientResponse, headers: CIMultiDict[str]) -> web.StreamResponse:
        if self.reply is None:
            self.reply = web.StreamResponse(status=response.status, reason=response.reason, headers=headers)
            writer_of(self.request).unwanted_headers = [name for name in _ADDED_BY_AIOHTTP if name not in headers]
            await self.reply.prepare(self.request)
        return self.reply

    async def give_up(self) -> web.StreamResponse:
        """The status has been sent, so a second try that fails leaves the client with the first one's error."""
        assert self.reply is not None
        if self.refusal:
            with suppress(OSError):
                await self.reply.write_eof(self.refusal)
        elif self.request.transport:
            self.request.transport.close()
        return self.reply


class Relay:
    def __init__(self, response: aiohttp.ClientResponse, call: Call | None, outlet: Outlet) -> None:
        self.response = response
        self._call = call
        self._outlet = outlet
        self._fits_outlet = outlet.reply is None or outlet.can_carry(response)
        self._reader = ReplyReader(response.status, response.headers)
        self._held = bytearray()

    async def overflows(self) -> bool:
        """Holds the response back until it shows whether the model has begun, or has refused a request too long."""
        assert self._call
        content, clock = self.response.content, asyncio.get_running_loop().time
        deadline: float | None = clock() + HOLD_S
        with suppress(aiohttp.ClientError, OSError):  # an error is raised again by the next read or write
            while not self._reader.begun and len(self._held) < MAX_HELD_BYTES:
                if (chunk := await self._read_by(deadline)) is not None:
                    self._held += chunk
                    if await self._call.hear(self._reader, chunk, last=content.at_eof()):
                        if self._fits_outlet:
                            self._outlet.refusal = bytes(self._held)
                        return True
                if content.at_eof():
                    break
                if await self._pass_keep_alives():
                    deadline = None
                elif chunk is None:
                    break
                else:
                    deadline = deadline or clock() + HOLD_S
        return False

    async def _read_by(self, deadline: float | None) -> bytes | None:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                return await self.response.content.readany()
        if error := self.response.content.exception():  # the upstream's long silence is a TimeoutError too
            raise error
        return None

    async def _pass_keep_alives(self) -> bool:
        """Sends what is held if it is only keep-alives, and says whether it did. A second try may still follow them."""
        response, outlet = self.response, self._outlet
        if "content-length" in response.headers or not outlet.can_carry(response):
            return False
        if not _KEEP_ALIVES.fullmatch(self._held):
            return False
        await self._release(await outlet.open(response, passed_on(response.raw_headers)))
        return True

    async def _release(self, reply: web.StreamResponse) -> None:
        if held := bytes(self._held):
            self._held.clear()
            await reply.write(held)

    async def deliver(self, headers: CIMultiDict[str]) -> web.StreamResponse:
        if not self._fits_outlet:
            return await self._outlet.give_up()
        self._outlet.refusal = b""
        transport = self._outlet.request.transport
        try:
            reply = await self._outlet.open(self.response, headers)
            await self._release(reply)
            await self._stream(reply)
            await reply.write_eof()
        except (aiohttp.ClientError, OSError) as error:
            if transport and not transport.is_closing():
                log.warning("response_broken_off", reason=cause_of(error))
                transport.close()  # a proper end would pass half a response off as a whole one
        assert self._outlet.reply is not None
        return self._outlet.reply

    async def _stream(self, reply: web.StreamResponse) -> None:
        content, writer = self.response.content, writer_of(self._outlet.request)
        with Shortcut(self.response, writer.transport if writer.chunked else None, self._reader) as shortcut:
            last = content.at_eof()
            while not last:
                chunk = await content.readany()
                last, total_bytes = content.at_eof(), content.total_bytes
                # The engine hears of the ending first, since the client's next request follows it at once.
                if self._call:
                    await self._call.hear(self._reader, chunk, last=last)
                await reply.write(chunk)
                shortcut.open_after(chunk, total_bytes)
