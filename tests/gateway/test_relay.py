"""How long a response is held back. The hold has no limit here, so that no clock decides."""

from types import SimpleNamespace

import pytest

from ctxd.events import Failure
from ctxd.gateway import relay
from tests.samples import sse

CREATED, DELTA = (sse({"type": f"response.{kind}", "response": {}}) for kind in ("created", "output_text.delta"))
FAILED = sse({"type": "response.failed", "response": {"error": {"message": "Too long."}}})


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("chunks", "overflows", "unread"),
    [
        ([CREATED, FAILED[:9], FAILED[9:]], True, []),
        ([CREATED, DELTA, FAILED], False, [FAILED]),
        ([b": ping\n\n", FAILED], False, [FAILED]),
        ([CREATED], False, []),
    ],
)
async def test_only_the_announcement_of_a_response_is_held(monkeypatch, chunks, overflows, unread):
    async def readany():
        return chunks.pop(0)

    async def hear(reader, chunk, last):
        return any(isinstance(ending, Failure) for ending in reader.read(chunk, last=last))

    monkeypatch.setattr(relay, "HOLD_S", 3600)
    content = SimpleNamespace(readany=readany, at_eof=lambda: not chunks)
    response = SimpleNamespace(status=200, ok=True, headers={}, content=content)
    assert await relay.Relay(response, SimpleNamespace(hear=hear)).overflows() == overflows and chunks == unread
