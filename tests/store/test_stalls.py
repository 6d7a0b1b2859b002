"""A disk that stops answering is waited for once."""

import os
import threading

import anyio

from ctxd.config import Config, StoreSettings
from ctxd.engine.engine import Engine
from ctxd.events import ToolResult
from ctxd.store import stalls
from tests.store.samples import link, log


def test_outputs_pass_at_once_from_the_first_wait_until_the_disk_recovers(home, monkeypatch):
    answers, real_fsync, waiters = threading.Event(), os.fsync, []

    def stalled_fsync(file):
        if not waiters:
            monkeypatch.setattr(stalls, "STALL_S", 0)
        waiters.append(threading.current_thread())
        answers.wait()
        real_fsync(file)

    async def session():
        engine = Engine(Config(store=StoreSettings(dir=str(home / "store"))))

        async def shortened(name):
            return (await engine.submit(ToolResult(text=log(name), id=name), "s")).replacement

        before = await shortened("before")
        monkeypatch.setattr(os, "fsync", stalled_fsync)
        assert await shortened("first") is None
        monkeypatch.setattr(stalls, "STALL_S", 60)
        assert [await shortened(f"later{n}") for n in range(5)] == [None] * 5
        assert len(waiters) <= 2  # the first output's thread, and the probe
        assert await shortened("before") == before
        answers.set()
        with anyio.fail_after(60):
            while not (after := await shortened("after")):
                await anyio.sleep(0.1)
        assert link(after).read_text() == log("after")

    try:
        anyio.run(session)
    finally:
        answers.set()
