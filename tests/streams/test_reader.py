"""What holds of the Reader whatever it is given."""

import contextlib
import pickle
import random

import pytest

from ctxd.events import ToolResult
from ctxd.streams import Reader, WrongShape
from tests.streams.captures import held_at
from tests.streams.mutations import mutated, streams


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_frame_is_read_or_refused_and_its_copies_are_real(seed):
    chance = random.Random(seed)
    for stream in streams():
        reader = Reader()
        for frame in stream:
            for variant in (mutated(frame, chance), mutated(frame, chance), frame):
                with contextlib.suppress(WrongShape):
                    results = [event for event in reader.read(variant) if isinstance(event, ToolResult)]
                    places = [place.at for result in results for place in result.copies]
                    assert len(places) == len(set(places))
                    assert all(isinstance(held_at(variant, place), str) for place in places)


def test_memory_stops_growing():
    def frames(id):
        call = {"index": id, "id": id, "function": {"name": "sh", "arguments": "x" * 100}}
        yield {"type": "assistant", "session_id": id, "parent_tool_use_id": id, "message": {"id": id}}
        yield {"type": "message.updated", "properties": {"sessionID": id, "info": {"id": id}}}
        yield {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": id}}
        yield {"jsonrpc": "2.0", "id": id, "result": {"tools": [{"name": id, "outputSchema": {"const": 1}}]}}
        yield {"choices": [{"delta": {"tool_calls": [call]}}]}
        yield {"type": "message", "role": "assistant", "content": "x" * 100, "delta": True}

    reader, sizes = Reader(), []
    for thousand in range(2):
        for number in range(1000):
            for frame in frames(f"{thousand}{number:03}"):
                reader.read(frame)
        sizes.append(len(pickle.dumps(reader)))
    assert sizes[1] < sizes[0] * 1.01
