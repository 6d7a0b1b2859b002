"""Carries one response from the upstream to the client, byte for byte and as it comes."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from ctxd.engine.network import cause_of
from ctxd.gateway.calls import Call
from ctxd.gateway.replies import ReplyReader
from ctxd.logs import log

HOLD_S = 5  # the Responses API may report an overflow after it has announced the response; fitting.js waits as long
MAX_HELD_BYTES = 2**20


class Relay:
    def __init__(self, response: aiohttp.ClientResponse, call: Call | None) -> None:
        self.response = response
        self._call = call
        self._reader = ReplyReader(response.status, response.headers)
        self._held = bytearray()

    async def overflows(self) -> bool:
        """Holds the response back until it shows whether the model has begun, or has refused a request too long."""
        assert self._call
        content = self.response.content
        deadline = asyncio.get_running_loop().time() + HOLD_S
        with suppress(aiohttp.ClientError, TimeoutError):  # an error is raised again by the next read
            while not self._reader.begun and len(self._held) < MAX_HELD_BYTES:
                async with asyncio.timeout_at(deadline):
                    chunk = await content.readany()
                self._held += chunk
                if await self._call.hear(self._reader, chunk, last=content.at_eof()):
                    return True
                if content.at_eof():
                    break
        return False

    async def deliver(self, request: web.BaseRequest, headers: CIMultiDict[str]) -> web.StreamResponse:
        reply = web.StreamResponse(status=self.response.status, reason=self.response.reason, headers=headers)
        content, call = self.response.content, self._call
        try:
            await reply.prepare(request)
            if self._held:
                await reply.write(bytes(self._held))
                self._held.clear()
            last = content.at_eof()
            while not last:
                chunk = await content.readany()
                last = content.at_eof()
                # The engine hears of the ending first, since the client's next request follows it at once.
                if call:
                    await call.hear(self._reader, chunk, last=last)
                await reply.write(chunk)
            await reply.write_eof()
        except (aiohttp.ClientError, OSError) as error:
            if request.transport and not request.transport.is_closing():
                log.warning("response_broken_off", reason=cause_of(error))
                request.transport.close()  # a proper end would pass half a response off as a whole one
        return reply
