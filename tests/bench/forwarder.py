"""The yardstick for the gateway: a forwarder on the same libraries that looks at nothing. Arguments: port, upstream."""

import sys

import aiohttp
import anyio
from aiohttp import web


async def main(port, upstream):
    client = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False)

    async def forward(request):
        body = await request.content.read()
        async with client.request(
            request.method, upstream + request.raw_path, headers=request.headers, data=body
        ) as got:
            reply = web.StreamResponse(status=got.status, headers={"Content-Type": got.content_type})
            await reply.prepare(request)
            async for chunk in got.content.iter_any():
                await reply.write(chunk)
        return reply

    bytes(2**20)  # the same nudge to the allocator that ctxd gives
    runner = web.ServerRunner(web.Server(forward, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()
    await anyio.sleep_forever()


anyio.run(main, *sys.argv[1:])
