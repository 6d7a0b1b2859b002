"""Streams captured from real agents against a mock model, and from a real llama.cpp server."""

import copy
import gzip
import json

from ctxd.events import ToolResult
from ctxd.formats.content import filled
from ctxd.streams import Reader
from tests.harness import FIXTURES

NAMES = sorted(path.name.removesuffix(".gz") for path in (FIXTURES / "streams").glob("*.gz"))


def raw(name):
    return gzip.decompress((FIXTURES / "streams" / f"{name}.gz").read_bytes())


def frames_in(data):
    payloads = (line.removeprefix(b"data: ") for line in data.splitlines())
    return [json.loads(payload) for payload in payloads if payload.startswith(b"{")]


def frames(name):
    return frames_in(raw(name))


def read(*frames, only=object):
    """The events of one connection."""
    reader = Reader()
    return [event for frame in frames for event in reader.read(frame) if isinstance(event, only)]


def is_snapshot(frame):
    """Output so far, for a display, of a tool that is still running."""
    state = frame.get("properties", {}).get("part", {}).get("state", {})
    return frame.get("type") == "tool_execution_update" or state.get("status") == "running"


def held_at(frame, path):
    for step in path:
        frame = frame[step]
    return frame


def replaced(frame, events, replacement="SHORT"):
    """The frame as it would leave if every result in it were replaced."""
    frame = copy.deepcopy(frame)
    for place in (place for event in events if isinstance(event, ToolResult) for place in event.copies):
        value = filled(place, replacement)
        held_at(frame, place.at[:-1])[place.at[-1]] = json.loads(value) if place.is_value else value
    return frame
