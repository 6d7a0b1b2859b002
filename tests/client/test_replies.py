"""Whatever form a provider's reply is held in, the daemon gets the same frames."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxd.client.replies import response_frames

WORDS = ["안녕", " {a}", "\u2028data: b"]
USAGE = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}}
CHUNKS = [*({"choices": [{"delta": {"content": word}}]} for word in WORDS), USAGE]
FRAMES = [{"type": "assistant_text", "content": "".join(WORDS)}, *CHUNKS]
LINES = [line for chunk in CHUNKS for line in ("event: x", f"data: {json.dumps(chunk, ensure_ascii=False)}", "")]


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 400)))
def test_sse_may_be_cut_anywhere(ending, cuts):
    data = ending.join(["\ufeff: hello", *LINES, "data:[DONE]", "", ""]).encode()
    edges = [0, *sorted(cuts), len(data)]
    assert response_frames([data[start:end] for start, end in pairwise(edges)]) == FRAMES


@pytest.mark.parametrize(
    "response",
    [
        CHUNKS,
        LINES,
        "\n".join(LINES),
        json.dumps(CHUNKS, indent=2),
        "\n".join(map(json.dumps, CHUNKS)).encode(),
        "".join(f"data: {line}\n" for chunk in CHUNKS for line in json.dumps(chunk, indent=1).split("\n")),
    ],
    ids=["dicts", "lines", "sse", "array", "jsonl", "multi-line data"],
)
def test_every_form_gives_the_same_frames(response):
    assert response_frames(response) == FRAMES


@pytest.mark.xdist_group("sdks")
def test_an_sdks_chunks_give_the_same_frames():
    from openai.types.chat import ChatCompletionChunk

    assert response_frames([ChatCompletionChunk.construct(**chunk) for chunk in CHUNKS]) == FRAMES


@pytest.mark.parametrize(
    "delta",
    [
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "ab"}},
        {"type": "response.output_text.delta", "delta": "ab"},
        {"candidates": [{"content": {"parts": [{"text": "hm", "thought": True}, {"text": "ab"}]}}]},
        {"done": False, "message": {"role": "assistant", "content": "ab"}},
        {"done": False, "response": "ab"},
    ],
)
def test_each_api_has_its_words_assembled(delta):
    assert response_frames([delta, delta])[0] == {"type": "assistant_text", "content": "abab"}


def test_a_long_stream_keeps_its_ends():
    start = {"type": "message_start"}
    frames = response_frames([start, *CHUNKS[:1] * 100_000, USAGE])
    assert (frames[1], frames[-1]) == (start, USAGE) and len(json.dumps(frames)) < 500_000


@pytest.mark.parametrize("response", [None, 7, "", "plain words", b"\xff\xfe", "[" * 100_000, object(), [[1]]])
def test_what_is_no_reply_gives_no_frames(response):
    assert response_frames(response) == []
