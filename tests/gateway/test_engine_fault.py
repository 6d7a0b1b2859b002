"""A fault in ctxd itself, which no input can be relied on to cause."""

import json

import pytest

from ctxd.apis import read_request
from ctxd.config_sources import Sources
from ctxd.engine.engine import Engine
from ctxd.engine.workers import Lane
from tests.gateway.talks import Anthropic
from tests.samples import NEEDLE, log_of


@pytest.mark.anyio
async def test_a_request_goes_on_with_the_edits_that_it_already_had(monkeypatch):
    async def send():
        request = read_request(json.dumps(talk.body).encode())
        return json.loads(request.rewritten((await engine.submit(request.history, "s")).messages))["messages"]

    async def fail(*_):
        raise RuntimeError

    engine = Engine(Sources().build(b"[budget]\ndefault_window = 8000"))
    talk = Anthropic().read(12).add("bash", {"command": "make"}, log_of())
    so_far = await send()
    assert NEEDLE in json.dumps(so_far[-1]) and len(json.dumps(so_far)) < 8000 * 3
    monkeypatch.setattr(Lane, "in_thread", fail)
    talk.read()
    assert await send() == so_far + talk.messages[-2:]
