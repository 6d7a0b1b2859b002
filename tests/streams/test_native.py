import pytest

from ctxd.events import Compacted, Copy, Failure, ModelSeen, Prompt, Said, ToolResult, Usage
from ctxd.streams import Reader, WrongShape
from tests.streams.captures import read


@pytest.mark.parametrize(
    ("frame", "events"),
    [
        ({"type": "prompt", "content": "Fix it"}, [Prompt(text="Fix it")]),
        ({"type": "assistant_text", "content": [{"type": "text", "text": "Done"}]}, [Said(text="Done")]),
        (
            {"type": "compacted", "session": "s", "agent": "a", "model": "m"},
            [Compacted(session="s", agent="a", model="m")],
        ),
        (
            {"type": "usage", "input_tokens": 7.0, "window": 99},
            [ModelSeen(window=99), Usage(input_tokens=7, may_repeat=False)],
        ),
        ({"type": "usage", "input_tokens": 0, "output_tokens": 0}, []),
        ({"type": "error", "message": "no", "code": "c", "status": 400}, [Failure(message="no", code="c", status=400)]),
        (
            {"type": "tool.result", "content": "x", "name": "sh", "id": 7, "path": None, "exit_code": "one"},
            [ToolResult(text="x", tool="sh", id="7", copies=(Copy(("content",)),))],
        ),
    ],
)
def test_each_event_is_read(frame, events):
    reader = Reader()
    assert reader.read(frame) == events
    assert reader.native


def test_each_text_block_is_a_result_and_an_image_is_none():
    content = [{"type": "text", "text": "a"}, {"type": "image", "text": "alt", "data": "AAAA"}, "b"]
    found = read({"type": "tool_result", "content": content})
    assert [(result.text, result.copies[0].at) for result in found] == [
        ("a", ("content", 0, "text")),
        ("b", ("content", 2)),
    ]


@pytest.mark.parametrize(
    "frame",
    [
        {"type": "tool_result", "content": 12345},
        {"type": "tool_result", "output": "12345"},
        {"type": "prompt", "content": 12345},
        {"type": "error", "message": 12345},
        *({"type": "usage", "input_tokens": count} for count in ("12345k", -12345, True, 12345.5, 10**30, "nan")),
    ],
)
def test_a_wrong_shape_is_refused_without_quoting_it(frame):
    with pytest.raises(WrongShape) as refusal:
        Reader().read(frame)
    assert "12345" not in str(refusal.value)


def test_every_native_error_counts():
    error = {"type": "error", "message": "prompt is too long"}
    assert len(read(error, error)) == 2


def test_native_events_mix_with_a_providers_stream():
    reader = Reader()
    frames = [{"type": "prompt", "content": "x"}, {"choices": [], "usage": {"prompt_tokens": 5}}, {"type": "compacted"}]
    assert [(len(reader.read(frame)), reader.native) for frame in frames] == [(1, True), (1, False), (1, True)]


def test_a_result_may_bring_its_arguments_and_its_folder():
    (result,) = read({"type": "tool_result", "content": "x", "input": {"command": "ls", "n": 1}, "cwd": "/work"})
    assert (result.command, result.input, result.cwd) == ("ls", {"command": "ls", "n": 1}, "/work")
