"""A count of tokens means the same as 1234, "1234" and 1234.0, by every route."""

import json
import re

import pytest

from ctxd import Client
from tests.apis.test_replies import CALLS
from tests.harness import FIXTURES, ctxd
from tests.report.sessions import stories
from tests.streams.captures import NAMES, frames, read

pytestmark = pytest.mark.parametrize("spelling", [str, float])
_ABOUT_TOKENS = re.compile("token|usage|window|eval_count|n_ctx", re.IGNORECASE)
SAVED = sorted(path.relative_to(FIXTURES).as_posix() for path in FIXTURES.glob("transcripts/*/*.json*"))


def respelled(value, spelling, is_count=False):
    if isinstance(value, dict):
        return {k: respelled(v, spelling, is_count or bool(_ABOUT_TOKENS.search(k))) for k, v in value.items()}
    if isinstance(value, list):
        return [respelled(item, spelling, is_count) for item in value]
    return spelling(value) if is_count and type(value) is int else value


def test_in_the_stream_of_every_api_and_agent(spelling):
    native = [{"type": "usage", "input_tokens": 70, "output_tokens": 5, "cached_tokens": 60, "window": 99}]
    for stream in (native, *map(frames, NAMES), *(stream for _, stream in CALLS.values())):
        assert read(*respelled(stream, spelling)) == read(*stream)


@pytest.mark.parametrize("name", SAVED)
def test_in_a_saved_session(home, spelling, name):
    text, copy = (FIXTURES / name).read_text(), home / name.rpartition("/")[2]
    rows = [json.loads(each) for each in (text.splitlines() if name.endswith("l") else [text])]
    told = []
    for saved in (rows, respelled(rows, spelling)):
        copy.write_text("".join(json.dumps(row) + "\n" for row in saved))
        told.append(stories("replay", copy))
    assert told[0] and told[0] == told[1]


def test_from_the_python_client(daemon, spelling):
    Client("s", window=spelling(1000)).usage(spelling(850), spelling(10))
    (status,) = stories("status")
    assert (status["used"], status["window"]) == (860, 1000)


def test_from_a_hook(daemon, spelling):
    sizes = {"sessionId": "s", "contextUsage": {"contextWindow": 1000}, "usage": {"input": 850, "output": 10}}
    payload = {"event": {"type": "before_agent_start", "prompt": "Go on."}, "ctx": respelled(sizes, spelling)}
    assert ctxd("hook", "pi", input=json.dumps(payload).encode()).returncode == 0
    (status,) = stories("status")
    assert (status["used"], status["window"]) == (860, 1000)
