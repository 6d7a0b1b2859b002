"""A session that moves between two engines on one store."""

from contextlib import closing

import pytest

from ctxd.apis import read_request
from ctxd.config import Config, StoreSettings
from ctxd.engine.engine import Engine
from ctxd.events import ModelSeen, Prompt, Usage
from tests.cuts.loop import Loop, source
from tests.harness import jsonl

pytestmark = pytest.mark.anyio


async def test_the_providers_count_still_corrects_the_estimate_afterwards(home):
    config, loop = Config(store=StoreSettings(dir=str(home / "store"))), Loop(None, 0)
    loop.sent = loop.body | {"messages": []}
    for number in range(10):
        loop.step(source(f"m{number}"), file_path=f"m{number}.py", ask=False)
    history = read_request(jsonl(loop.body)).history

    with closing(Engine(config)) as engine, closing(Engine(config)) as other:
        for each in (engine, other):
            await each.submit(ModelSeen(window=100_000), "s")
            await each.submit(Prompt(text="Fix the rounding."), "s")
            await each.flush()
        await engine.catch_up("s")
        for tokens in (10_000, 95_000):
            assert not (await engine.submit(history, "s")).messages
            await engine.submit(Usage(input_tokens=tokens), "s")
        assert (await engine.submit(history, "s")).signal.signal == "cut"
