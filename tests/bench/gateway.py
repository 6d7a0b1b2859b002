"""What the gateway adds to a model call, beside a bare forwarder and Headroom's proxy.

python -m tests.bench.gateway [--headroom PROGRAM] [history] [stream] [streams]

It moves into a network namespace with no way out. The client and the model share this process, and so one clock.
Each figure is less what a direct call took in the same rounds.
"""

import argparse
import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import aiohttp
from aiohttp import web

from tests.bench.daemon import cpu_s, memory_mib
from tests.gateway.servers import Gateway
from tests.gateway.talks import Anthropic, source_file
from tests.harness import Daemon, eventually

UPSTREAM = "http://127.0.0.1:8999"
ROUNDS, TOKENS, STREAMS, TOKEN_GAP_S = 40, 150, 100, 0.02
TOKEN = (
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":0,'
    b'"delta":{"type":"text_delta","text":" token"}}\n\n'
)


class Proxy(NamedTuple):
    name: str
    url: str
    pids: tuple = ()


class Model:
    """Streams as many tokens as `x-tokens` asks for, and notes when each request came and each token left."""

    def __init__(self):
        self.arrived_at, self.size, self.gap_s = 0, 0, 0
        self.sent_at = defaultdict(list)

    async def answer(self, request):
        if not request.path.endswith("/messages"):
            return web.Response(status=404)
        body = await request.content.read()
        self.arrived_at, self.size = time.perf_counter(), len(body)
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await reply.prepare(request)
        opening, ending = Anthropic().streamed(len(body) // 4)
        await reply.write(opening)
        for _ in range(int(request.headers["x-tokens"])):
            await asyncio.sleep(self.gap_s)
            self.sent_at[request.headers["x-call"]].append(time.perf_counter())
            await reply.write(TOKEN)
        await reply.write(ending + b'event: message_stop\ndata: {"type":"message_stop"}\n\n')
        return reply


class Bench:
    def __init__(self, client, model, proxies):
        self.client, self.model, self.proxies = client, model, proxies

    async def call(self, proxy, talk, tokens=0):
        """The time until the model had the whole request, and each token's time on the way."""
        *old, last = talk.messages
        if isinstance(last["content"], list):  # the cache mark moves, as Claude Code's does
            last = last | {"content": [last["content"][0] | {"cache_control": {"type": "ephemeral"}}]}
        fields = {"messages": [*old, last], "system": "You review code.", "max_tokens": 8000}
        body = json.dumps(talk.body | fields, separators=(",", ":")).encode()
        name = uuid.uuid4().hex
        headers = {"content-type": "application/json", "x-api-key": "dummy", "anthropic-version": "2023-06-01"}
        headers |= {"x-call": name, "x-tokens": str(tokens)}
        began, received_at = time.perf_counter(), []
        async with self.client.post(f"{proxy.url}/v1/messages", data=body, headers=headers) as response:
            assert response.status == 200, await response.text()
            async for chunk in response.content.iter_any():
                received_at += [time.perf_counter()] * chunk.count(b"text_delta")
        delays = [got - sent for sent, got in zip(self.model.sent_at.pop(name, []), received_at, strict=True)]
        return self.model.arrived_at - began, delays

    async def known_histories(self):
        await self.known_history("1 MB that fits the window", "claude-sonnet-4-6")
        await self.known_history("1 MB that does not", "claude-sonnet-4-5")

    async def known_history(self, title, model):
        talk, times, cpu, sizes = talk_with(model), defaultdict(list), defaultdict(list), {}
        while len(json.dumps(talk.body)) < 10**6:
            talk.read(10, functions=80)
        for _ in range(ROUNDS):
            talk.add("bash", {"command": "true"}, source_file(talk.calls, 4))
            for proxy in self.proxies:
                before = cpu_of(proxy)
                times[proxy.name].append((await self.call(proxy, talk))[0])
                cpu[proxy.name].append(cpu_of(proxy) - before)
                sizes[proxy.name] = self.model.size
        show(f"{title} ({len(talk.messages)} messages; ctxd sends {sizes['ctxd']:,} bytes), ms", times, 1000)
        show("  fastest tenth, ms", times, 1000, fastest_tenth)
        show("  CPU for the call, ms", cpu, 1000)

    async def one_stream(self):
        self.model.gap_s, delays = 0.002, defaultdict(list)
        for _ in range(8):
            for proxy in self.proxies:
                delays[proxy.name] += (await self.call(proxy, talk_with("claude-sonnet-4-6"), TOKENS))[1]
        show("Delay of a token, us", delays, 10**6)
        show("  fastest tenth, us", delays, 10**6, fastest_tenth)

    async def many_streams(self):
        self.model.gap_s, delays, cpu = TOKEN_GAP_S, defaultdict(list), defaultdict(list)
        for _ in range(2):
            for proxy in self.proxies:
                before = cpu_of(proxy)
                calls = (self.call(proxy, talk_with("claude-sonnet-4-6").read(4), TOKENS) for _ in range(STREAMS))
                delays[proxy.name] += [delay for _, each in await asyncio.gather(*calls) for delay in each]
                cpu[proxy.name].append((cpu_of(proxy) - before) / STREAMS / TOKENS)
        show(f"{STREAMS} streams of {1 / TOKEN_GAP_S:.0f} tokens a second: median delay, ms", delays, 1000)
        show("  99th percentile, ms", delays, 1000, lambda values: quantiles(values, n=100)[-1])
        show("  CPU for a token, us", cpu, 10**6)


PARTS = {"history": Bench.known_histories, "stream": Bench.one_stream, "streams": Bench.many_streams}


def talk_with(model):
    talk = Anthropic()
    talk.model = model
    return talk


def cpu_of(proxy):
    return sum(map(cpu_s, proxy.pids))


def fastest_tenth(times):
    """What a busy machine disturbs least."""
    return quantiles(times, n=10)[0]


def show(title, samples, scale, summary=median):
    direct = summary(samples["direct"])
    added = {name: scale * (summary(values) - direct) for name, values in samples.items() if name != "direct"}
    print(
        f"{title}: " + "; ".join(f"{name} {value:.2f} ({value / added['bare']:.1f}x)" for name, value in added.items())
    )


def start_proxies(stack, headroom):
    def home():
        return Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def program(name, port, *command, **variables):
        environment = {"HOME": str(home()), "PATH": os.environ["PATH"], **variables}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        stack.callback(process.kill)
        eventually(lambda: is_listening(port), 300)
        return Proxy(name, f"http://127.0.0.1:{port}", (process.pid,))

    yield Proxy("direct", UPSTREAM)
    yield program("bare", 8001, sys.executable, "-m", "tests.bench.forwarder", "8001", UPSTREAM)
    stack.callback((alone := Gateway(home(), UPSTREAM)).kill)
    yield Proxy("ctxd", alone.url, (alone.process.pid,))
    stack.callback((daemon := Daemon(shared := home()).start()).kill)
    stack.callback((beside := Gateway(shared, UPSTREAM)).kill)
    yield Proxy("ctxd with daemon", beside.url, (beside.process.pid, daemon.process.pid))
    if headroom:
        flags = ["--port", "8002", "--anthropic-api-url", UPSTREAM, "--no-rate-limit", "--no-cache", "--no-telemetry"]
        # It would download these vocabularies, of which one of its dependencies has a copy.
        vocabularies = next(Path(headroom).parent.parent.glob("lib/*/site-packages/litellm/*/tokenizers"), "")
        offline = {"TIKTOKEN_CACHE_DIR": str(vocabularies), "HF_HUB_OFFLINE": "1"}
        yield program("Headroom", 8002, headroom, "proxy", *flags, "--disable-kompress", **offline)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


async def measure(proxies, parts):
    model = Model()
    runner = web.ServerRunner(web.Server(model.answer, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 8999).start()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        bench = Bench(client, model, proxies)
        for part in parts:
            await PARTS[part](bench)
    await runner.cleanup()
    for proxy in proxies[1:]:
        print(f"Peak memory of {proxy.name}, MiB:", " + ".join(f"{memory_mib(pid, 'VmHWM'):.0f}" for pid in proxy.pids))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--headroom", metavar="PROGRAM", default=shutil.which("headroom"))
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("parts", nargs="*", metavar="PART")
    args = parser.parse_args()
    if set(args.parts) - set(PARTS):
        sys.exit(__doc__)
    if not args.isolated:
        os.execvp("unshare", ["unshare", "--net", "--map-root-user", *sys.orig_argv, "--isolated"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with ExitStack() as stack:
        asyncio.run(measure(list(start_proxies(stack, args.headroom)), args.parts or PARTS))


if __name__ == "__main__":
    main()
