"""What the async client adds to the blocking one: tasks, cancellation and async streams."""

import inspect
import json

import anyio
import pytest

from ctxd import AsyncClient, Client
from ctxd.refs import ref_of
from tests.client.mocks import build_log, completion, endpoint
from tests.harness import eventually

pytestmark = pytest.mark.anyio


def test_both_clients_have_the_same_surface():
    def surface(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        return {name: list(inspect.signature(method).parameters) for name, method in methods if name != "_in_turn"}

    assert surface(AsyncClient) == surface(Client)


async def test_reports_and_requests(daemon):
    client = AsyncClient("s", window=100_000)
    await client.prompt("Port the parser")
    await client.usage(80_000)
    await client.compacted()
    await client.feed(completion("Ported.", 80_000))
    assert [(signal.signal, signal.session) for signal in client.signals()] == [("warn", client.session)] * 2
    assert "Port the parser" in await client.brief()


async def test_a_cancelled_task_disturbs_no_other(start_daemon, home):
    script = f"touch {home}/asked; until [ -e {home}/go ]; do sleep 0.02; done; echo late"
    start_daemon(f"[delegate]\ncommand = {json.dumps(['sh', '-c', script])}\ntimeout_s = 60")
    client, checked = AsyncClient(), []

    async def check(log):
        ref = ref_of(log.encode())
        checked.append(ref in await client.tier(log) and await client.get(ref) == log)

    async with anyio.create_task_group() as slow:
        slow.start_soon(client.tier, build_log())
        await anyio.to_thread.run_sync(eventually, (home / "asked").exists)
        slow.cancel_scope.cancel()
    async with anyio.create_task_group() as tasks:
        for number in range(12):
            tasks.start_soon(check, build_log(200, f"part{number}"))
        (home / "go").touch()
    assert checked == [True] * 12


@pytest.mark.xdist_group("sdks")
async def test_an_sdk_stream_is_passed_on_and_reported(daemon):
    import openai

    head = {"id": "c", "object": "chat.completion.chunk", "model": "mock"}
    chunks = [head | {"choices": [{"index": 0, "delta": {"content": word}}]} for word in ("All ", "green.")]
    chunks.append(head | {"choices": [], "usage": {"prompt_tokens": 80_000, "completion_tokens": 2}})
    body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode() + b"data: [DONE]\n\n"
    client = AsyncClient(window=100_000)
    with endpoint(lambda request: request.reply(body, **{"content-type": "text/event-stream"})) as server:
        async with openai.AsyncOpenAI(base_url=server.url, api_key="dummy") as sdk:
            stream = await sdk.chat.completions.create(model="mock", messages=[], stream=True)
            assert [chunk.to_dict() async for chunk in client.stream(stream)] == chunks
    assert [signal.used for signal in client.signals()] == [80_002]
    assert "All green." in await client.brief()
