"""The fast path against the plain one, which decodes every frame."""

import contextlib
import json
import pickle
import random

import pytest

from ctxd.framing import jsontext
from ctxd.framing.framer import every_frame, frames_in
from ctxd.framing.grammars import JSONL, SSE
from ctxd.streams import Reader, WrongShape, inert
from ctxd.streams.inert import first_of_interest
from ctxd.streams.reader import is_inert
from tests.streams.captures import NAMES, raw
from tests.streams.deltas import SOURCES, anthropic, chat, framed, ollama
from tests.streams.mutations import mutated, streams

TOKENS = ["the", "", ' "quoted"', "back\\", "line\n", "é世界😀", '"}},"type":"usage","x":{"a":{"b":"', "\r\rdata: {}"]
USAGE = {"type": "usage", "input_tokens": 5}


def outcome(block, grammar, find):
    """What a connection learns from a block, and what it remembers afterwards."""
    reader, seen = Reader(), []
    for start, end in frames_in(grammar, block, find):
        with contextlib.suppress(jsontext.Unreadable):
            frame = jsontext.decode(grammar.payload(block[start:end]))
            try:
                seen += [(start, event) for event in (reader.read(frame) if isinstance(frame, dict) else ())]
            except WrongShape as refusal:
                seen.append((start, str(refusal)))
    reader.native = False
    return seen, pickle.dumps(reader)


def assert_same_as_plain(block):
    for grammar in (SSE, JSONL):
        assert outcome(block, grammar, first_of_interest) == outcome(block, grammar, every_frame)


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_reads_the_same(name):
    assert_same_as_plain(raw(name))


def damaged(frame, chance):
    """The bytes of a frame with a piece of JSON or of framing put in."""
    pieces = [b'"', b"\\", b"\n", b"\r", b"\n\n", b"\ndata: ", b"\xff", b"}", b'","type":"compacted', b',"error":"x"']
    spots = [index for index, byte in enumerate(frame) if byte in b'"}:'] or [0]
    at = chance.choice(spots) + chance.randint(0, 1)
    return frame[:at] + chance.choice(pieces) + frame[at:]


@pytest.mark.parametrize("seed", range(40))
def test_runs_of_deltas_with_anything_among_them_read_the_same(seed):
    chance, parts = random.Random(seed), []
    for _ in range(12):
        source = chance.choice(SOURCES)
        style = (seed % 2, chance.random() < 0.5, chance.choice(["\n", "\n", "\r\n", "\r"]))
        for number in range(chance.randint(1, 30)):
            frame, roll = source(chance.choice(TOKENS), number), chance.random()
            if roll < 0.1:
                frame = mutated(frame, chance)
            elif roll < 0.15:
                frame = chance.choice(chance.choice(streams()))
            data = framed(frame, *style)
            parts.append(damaged(data, chance) if roll > 0.9 else data)
    assert_same_as_plain(b"".join(parts))


def with_other_scalars(value, other, key=None):
    if isinstance(value, dict):
        return {key: with_other_scalars(inner, other, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [with_other_scalars(inner, other) for inner in value]
    return other if type(value) in (str, int) and key not in ("type", "object") else value


@pytest.mark.parametrize("other", ["", "error", "message_start", 0, 7])
def test_being_inert_hangs_on_no_value_that_a_run_lets_vary(other):
    chance = random.Random(0)
    frames = [frame for stream in streams() for frame in stream]
    frames += [mutated(source("a", 1), chance) for source in SOURCES for _ in range(100)]
    assert all(is_inert(with_other_scalars(frame, other)) for frame in frames if is_inert(frame))


@pytest.mark.parametrize(
    ("dull", "telling"),
    [
        (rb'{"type":"ping","input_tokens":5}', rb'{"type":"usage","input_tokens":5}'),
        (rb'{"typ\u0065":"ping","input_tokens":5}', rb'{"typ\u0065":"usage","input_tokens":5}'),
        (rb'{"type":"ping","input_tokens":5}', rb'{"type":"\u0075sage","input_tokens":5}'),
        (rb'{"type":"ping","text":"a"}', rb'{"type":"ping","text":"a","type":"compacted"}'),
        (rb'{"object":"x","message":"a"}', rb'{"object":"error","message":"a"}'),
        (json.dumps(chat("a", 0)).encode(), json.dumps(chat("a", 0)).replace('n": null', 'n": "stop"').encode()),
        (json.dumps(ollama("a", 0)).encode(), json.dumps(ollama("a", 0) | {"done": True}).encode()),
        (rb'{"type":"ping","text":"a"}', b'{"type":"ping","text":"caf\xe9"}'),
        (rb'{"type":"ping"}', b"not JSON"),
        pytest.param(rb'{"type":"ping"}', b'{"a":' + b"[" * 50000 + b"]" * 50000 + b"}", id="too deep"),
    ],
)
def test_a_frame_that_only_looks_like_its_run_is_found(dull, telling):
    run = (dull + b"\n") * 5
    assert first_of_interest(run + telling + b"\n" + run, 0) == len(run)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("sse", "spaces", "newline"), [(True, False, "\n"), (True, True, "\r\n"), (False, True, "\n")])
def test_a_run_is_passed_after_decoding_two_frames(source, sse, spaces, newline, monkeypatch):
    judged = []
    monkeypatch.setattr(inert, "is_inert", lambda frame: judged.append(frame) or is_inert(frame))
    block = b"".join(framed(source(TOKENS[number % 8], number), sse, spaces, newline) for number in range(200))
    assert first_of_interest(block, 0) == -1
    assert len(judged) == 2


def test_comments_ids_and_blank_lines_are_passed():
    deltas = b"".join(b": ping\n\nid: %d\n" % number + framed(anthropic("a", number), sse=True) for number in range(9))
    assert first_of_interest(deltas + b"\n: the end\n\n", 0) == -1
    assert first_of_interest(deltas + framed(USAGE, sse=True), 0) > len(deltas)
