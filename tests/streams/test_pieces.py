"""A run of Gemini's chunks read as one, against reading each."""

import contextlib
import random

import pytest

from ctxd.events import Said, Usage
from ctxd.framing import jsontext
from ctxd.framing.framer import every_frame, frames_in
from ctxd.framing.grammars import JSONL, SSE
from ctxd.streams import Reader, WrongShape
from ctxd.streams.pieces import frames_of_interest
from tests.harness import jsonl
from tests.streams.captures import NAMES, raw
from tests.streams.deltas import framed, gemini
from tests.streams.mutations import mutated
from tests.streams.test_inert import TOKENS, damaged

END = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 5120}}


def with_parts(*parts, **fields):
    return gemini("", 7) | {"candidates": [{"content": {"parts": list(parts), "role": "model"}, **fields}]}


OTHERS = [
    END,
    with_parts({"functionCall": {"id": "c1", "name": "bash", "args": {"text": "ls"}}}),
    with_parts({"text": "so", "functionCall": {"id": "c2", "name": "bash", "args": {}}}),
    with_parts({"text": "hm", "thought": True}),
    with_parts({"text": "one"}, {"text": "two"}),
    with_parts({"text": "over"}, finishReason="MAX_TOKENS"),
    gemini("a", 1) | {"usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 2, "totalTokenCount": 11}},
    gemini("a", 1) | {"error": {"message": "no"}},
    gemini("a", 1) | {"text": "elsewhere"},
]


def told(grammar, frames):
    """Of several sizes so far in a row, only the last counts."""
    reader, events = Reader(), []
    for frame in frames:
        with contextlib.suppress(jsontext.Unreadable, WrongShape):
            decoded = jsontext.decode(grammar.payload(frame))
            for event in reader.read(decoded) if isinstance(decoded, dict) else ():
                if events and all(isinstance(e, Usage) and e.ending == "running" for e in (events[-1], event)):
                    events.pop()
                events.append(event)
    return events


def assert_same_as_plain(block):
    for grammar in (SSE, JSONL):
        each = [block[start:end] for start, end in frames_in(grammar, block, every_frame)]
        assert told(grammar, [frame for *_, frame in frames_of_interest(grammar, block)]) == told(grammar, each)


@pytest.mark.parametrize("name", NAMES)
def test_a_capture_reads_the_same(name):
    assert_same_as_plain(raw(name))


@pytest.mark.parametrize("seed", range(60))
def test_pieces_with_anything_among_them_read_the_same_wherever_the_stream_breaks_off(seed):
    chance, parts = random.Random(seed), []
    style = (seed % 2, chance.random() < 0.5, chance.choice(["\n", "\n", "\r\n", "\r"]))
    for number in range(150):
        frame, roll = gemini(chance.choice([*TOKENS, '"text":"x"']), number), chance.random()
        if roll < 0.04:
            frame = mutated(frame, chance)
        elif roll < 0.1:
            frame = chance.choice(OTHERS)
        data = framed(frame, *style)
        parts += [damaged(data, chance) if roll > 0.96 else data] * (3 if roll < 0.1 else 1)
    block = b"".join([*parts, framed(END, *style)])
    assert_same_as_plain(block)
    assert_same_as_plain(block[: chance.randrange(len(block))])


@pytest.mark.parametrize(("old", "new"), [(b'"w4"', rb'"\uZZZZ"'), (b":5,", b":05,"), (b":5,", b":5%s," % (b"0" * 30))])
def test_one_bad_piece_loses_no_other(old, new):
    pieces = b"".join(framed(gemini(f"w{number}", number), sse=True) for number in range(5))
    assert_same_as_plain(pieces.replace(old, new) + framed(END, sse=True))


@pytest.mark.parametrize(("sse", "spaces", "newline"), [(True, False, "\n"), (True, True, "\r\n"), (False, True, "\n")])
@pytest.mark.parametrize("more", [{}, {"createTime": "now", "details": [{"tokenCount": 1}, {"tokenCount": 2}]}])
def test_a_run_is_one_frame_with_all_the_text_and_the_last_size(sse, spaces, newline, more):
    grammar, texts = SSE if sse else JSONL, TOKENS * 25
    block = b"".join(framed(more | gemini(text, number), sse, spaces, newline) for number, text in enumerate(texts))
    ((start, end, frame),) = frames_of_interest(grammar, block)
    assert (start, end) == (0, len(block))
    size, said, _ = told(grammar, [frame, framed(END, sse)])
    assert (size.input_tokens, size.output_tokens, said) == (5120, 200, Said(text="".join(texts)))


def test_a_signal_comes_no_later_than_the_piece_that_caused_it_though_the_stream_breaks_off(daemon):
    pieces = [framed(gemini("a", number), sse=True) for number in range(1000)]
    stream = b"".join(pieces)[:-20]
    reply = daemon.exchange(jsonl({"type": "ctxd.hello", "window": 8000}) + stream)
    before, _, rest = reply.partition(b"event: ctxd.signal\n")
    signal, _, after = rest.partition(b"\n\n")
    assert before + after == stream
    assert b'"warn"' in signal
    assert pieces[6000 - 5121] in after
