"""However an engine's run ends, what it knew is saved and its store is closed."""

from contextlib import suppress

import anyio
import pytest

from ctxd.config_sources import Sources
from ctxd.daemon.reload import following
from ctxd.daemon.running import running
from ctxd.events import Prompt


@pytest.mark.anyio
@pytest.mark.parametrize("ending", ["return", "cancel", "raise"])
async def test_the_next_engine_carries_on_from_the_last(home, ending):
    sources = Sources(store=str(home / "store"))
    with suppress(ExceptionGroup), anyio.CancelScope() as life:
        async with running(sources, sources.load(), finish_s=60) as server, following(server, b""):
            await server.engine.submit(Prompt(text="Mend the ledger."), "s1")
            if ending == "cancel":
                life.cancel()
                await anyio.sleep_forever()
            if ending == "raise":
                raise ValueError
    assert (home / "store/index.db").exists() and not (home / "store/index.db-wal").exists()
    async with running(sources, sources.load()) as server:
        assert "Mend the ledger." in (await server.engine.brief("s1")).text
