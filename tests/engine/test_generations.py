"""What an engine holds in memory, once `ctxd forget` or `ctxd purge` has changed the store under it."""

from contextlib import closing

import pytest

from ctxd.config import Config, StoreSettings
from ctxd.engine.engine import Engine
from ctxd.events import AgentLimit, Compacting, Failure, ModelSeen, Prompt, Said, Usage
from ctxd.store import Store
from tests.session.driver import TOO_LONG

pytestmark = pytest.mark.anyio


@pytest.fixture
def store(home):
    return Store(StoreSettings(dir=str(home / "store")))


@pytest.fixture
def engine(store):
    with closing(Engine(Config(store=store.settings), store=store)) as engine:
        yield engine


async def test_what_was_learnt_is_read_again_and_outlasts_the_next_lesson(engine, store):
    seen = ModelSeen(model="m", limit=AgentLimit("agent", None))
    for event in (seen, Usage(input_tokens=100_000), Compacting(), Failure(message=TOO_LONG)):
        await engine.submit(event, "first")
    await engine.flush()
    store.files.new_generation()
    await engine.flush()
    await engine.submit(Failure(message=TOO_LONG, model="other"), "second")
    await engine.flush()

    with closing(Engine(engine.config)) as restarted:
        for each in (engine, restarted):
            await each.submit(seen, "third")
            (state,) = (await each.status(None, 1)).sessions
            assert (state.window, state.window_source) == (200_000, "learnt")
            assert (state.limit, state.limit_source) == (100_000, "learnt")


async def test_nothing_from_before_is_written_back_however_soon_the_save_comes(engine, store):
    await engine.submit(Usage(input_tokens=10), "kept")
    await engine.flush()
    await engine.submit(Prompt(text="The key is hunter2."), "s")
    async with engine._sessions.pinned(("s", None)) as in_hand:
        store.files.new_generation()
        await engine.flush()
        in_hand.see(Said(text="Noted: hunter2."))
    await engine.flush()

    assert [state.session for state in (await engine.status(None, 9)).sessions] == ["kept"]
    assert not await engine.report("s")
