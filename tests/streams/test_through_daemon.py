"""Every capture through a real daemon."""

import json

import pytest

from ctxd.events import ToolResult
from ctxd.streams import Reader
from tests.harness import jsonl
from tests.streams.captures import NAMES, frames_in, held_at, is_snapshot, raw, replaced

SHORTEN_READS_TOO = '[tools."*"]\ntier = "L1"\n'
WINDOWS = '[models.m1]\nwindow = 128000\n[models."smollm2-*"]\nwindow = 512\n'
OVERFLOW = [("handoff", "overflow")]
WARN, HANDOFF = ("warn", "threshold"), ("handoff", "threshold")
SIGNALS = {
    **{name: OVERFLOW for name in NAMES if "overflow" in name and "recovered" not in name},
    "claude-autocompact.jsonl": [WARN, WARN, HANDOFF],
    "claude-blocking-limit.jsonl": [WARN, *OVERFLOW],
    # The prompt alone is past the threshold, and the answer then fills the window.
    "llamacpp-chat-window-full.sse": OVERFLOW,
    "llamacpp-messages-window-full.sse": [HANDOFF, *OVERFLOW],
    "llamacpp-responses-window-full.sse": [HANDOFF],
}


def signals_in(reply):
    return [frame for frame in frames_in(reply) if frame.get("type") == "ctxd.signal"]


def test_only_results_change_and_every_copy_alike(start_daemon):
    daemon = start_daemon(SHORTEN_READS_TOO)
    for name in NAMES:
        sent = raw(name).splitlines(keepends=True)
        back = daemon.exchange(jsonl({"type": "ctxd.hello", "signals": False}) + raw(name)).splitlines(keepends=True)
        reader, replacements = Reader(), {}
        for before, after in zip(sent, back, strict=True):
            frame = next(iter(frames_in(before)), {})
            large = [event for event in reader.read(frame) if isinstance(event, ToolResult) and len(event.text) > 1024]
            if not large:
                assert after == before, name
                assert is_snapshot(frame) or len(before) < 9000 or b" line 000" not in before, name
                continue
            (answer,) = frames_in(after)
            for result in large:
                short = held_at(answer, next(place.at for place in result.copies if not place.before))
                assert len(short) < len(result.text), name
                assert replacements.setdefault(result.id, short) == short, name
                assert any(path.read_text() == result.text for path in stored(daemon, short)), name
                frame = replaced(frame, [result], short)
            assert answer == frame, name


def stored(daemon, replacement):
    return [path for path in daemon.store.rglob("*") if path.is_file() and str(path) in replacement]


def test_each_capture_gives_its_signals(start_daemon):
    daemon = start_daemon(WINDOWS)
    found = {name: signals_in(daemon.exchange(raw(name))) for name in NAMES}
    told = {name: [(s["signal"], s["reason"]) for s in signals] for name, signals in found.items() if signals}
    assert told == SIGNALS
    assert found["llamacpp-chat-overflow.json"][0]["window"] == 512
    assert found["gemini-overflow.jsonl"][0]["window"] == 1_048_576
    assert "Run the checks." in found["pi-overflow.jsonl"][0]["brief"]


@pytest.mark.parametrize("agent", ["codex", "gemini", "pi"])
def test_a_second_overflow_stops_only_if_no_call_succeeded_between(daemon, agent):
    run = frames_in(raw(f"{agent}-overflow.jsonl"))
    failing = [run[0], *(frame for frame in run[1:] if "error" in json.dumps(frame) and frame["type"] != "agent_end")]
    signals = signals_in(daemon.exchange(jsonl(*run, *run, *failing)))
    assert [signal["signal"] for signal in signals] == ["handoff", "handoff", "stop"]
