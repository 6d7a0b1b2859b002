"""The pure parts: reading a request again, reading a response, and telling whose a request is."""

import gzip
import json

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from multidict import CIMultiDict

from ctxd.agents.callers import Speaker
from ctxd.apis import read_request
from ctxd.events import Failure, Usage
from ctxd.gateway.codings import zstd
from ctxd.gateway.identity import speaker_of
from ctxd.gateway.local_windows import is_local
from ctxd.gateway.opening import Opening
from ctxd.gateway.replies import ReplyReader
from ctxd.gateway.request_cache import RecentRequests
from tests.gateway.talks import TALKS, Anthropic, Gemini
from tests.samples import sse

MESSAGES = st.lists(st.sampled_from([{"role": "user", "content": "a"}, {"content": "é\ud83d]"}, {}, 1, 12, "]"]))
LAYOUTS = st.sampled_from([{}, {"indent": 1}, {"separators": (",", ":")}])
ENDINGS = st.sampled_from([{}, {"model": "m", "tools": [{"name": "t"}]}, {"messages": [{"role": "user"}]}])


@given(MESSAGES, st.lists(st.tuples(st.integers(0, 8), MESSAGES, ENDINGS, st.booleans()), max_size=4), LAYOUTS)
def test_a_resent_history_reads_the_same_as_if_it_were_new(opening, changes, layout):
    recent, messages = RecentRequests(), [{"role": "user", "content": "task"}, *opening]
    for dropped, added, ending, is_cut_short in [(0, [], {}, False), *changes]:
        messages = messages[: max(0, len(messages) - dropped)] + added
        payload = json.dumps({"input": messages, **ending}, **layout).encode()[: -3 if is_cut_short else None]
        assert recent.read(payload) == read_request(payload)


def test_the_shared_messages_are_not_read_again():
    recent, talk = RecentRequests(), Anthropic().read(5)
    first = recent.read(json.dumps(talk.body).encode())
    talk.messages[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    second = recent.read(json.dumps(talk.read().body).encode())
    shared = [old is new for old, new in zip(first.history.messages, second.history.messages, strict=False)]
    assert shared == [True] * 10 + [False]


def endings(body, headers, status=200, size=1):
    reader = ReplyReader(status, CIMultiDict(headers))
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    return [ending for piece in [*pieces, b""] for ending in reader.read(piece, last=not piece)]


@pytest.mark.parametrize("coding", ["", "gzip", "zstd", "br"])
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", TALKS)
def test_usage_is_read_however_the_response_is_split_and_compressed(api, stream, coding):
    reply = api(stream=stream).reply(1234)
    body = b"".join(reply.body) if stream else json.dumps(reply.body, indent=1).encode()
    body = {"gzip": gzip.compress, "zstd": zstd.compress, "br": brotli.compress, "": bytes}[coding](body)
    for size in (1, 7, len(body)):
        usage = endings(body, reply.headers | {"Content-Encoding": coding}, size=size)[-1]
        assert (usage.input_tokens, usage.output_tokens, usage.ending) == (1234, 5, "done")


@pytest.mark.parametrize("has_headers", [True, False])
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", TALKS)
def test_blank_lines_that_keep_a_connection_alive_hide_no_usage(api, stream, has_headers):
    reply = api(stream=stream).reply(1234)
    body = b"".join(reply.body) if stream else json.dumps(reply.body).encode()
    headers = reply.headers if has_headers else {}
    assert endings(b"\n\n" + body, headers) == endings(body, headers)


def test_geminis_stream_may_be_one_json_list():
    assert endings(json.dumps([Gemini().whole(99)]).encode(), {}) == [
        Usage(input_tokens=99, output_tokens=5, cached_tokens=0)
    ]


@pytest.mark.parametrize("is_streamed", [True, False])
def test_a_reply_to_a_google_login_is_read_inside_its_envelope(is_streamed):
    said = {"content": {"parts": [{"text": "Done."}]}, "finishReason": "STOP"}
    reply = {"response": Gemini().whole(99) | {"candidates": [said]}, "traceId": "t"}
    reader = ReplyReader(200, {})
    (usage,) = reader.read(sse(reply) if is_streamed else json.dumps(reply).encode(), last=True)
    assert (usage.input_tokens, usage.ending, reader.words.take()) == (99, "done", "Done.")


def test_what_the_model_says_about_errors_and_usage_is_only_text():
    words = json.dumps({"error": {"message": "prompt is too long"}, "usage": {"prompt_tokens": 9}})
    assert endings(sse({"choices": [{"delta": {"content": words}}]}), {}) == []


@pytest.mark.parametrize("body", [b"<h1>Too large</h1>", b"[]", b"{}", b"7", b""])
def test_any_error_body_is_a_failure(body):
    assert endings(body, {}, 413) == [Failure(message=body.decode(), status=413)]


def speaker(headers, body=None, path="/v1/messages", folder=None):
    request = read_request(json.dumps(body or Anthropic().body).encode())
    return speaker_of(CIMultiDict(headers), path, request, None, lambda: Opening(request).session(folder))


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"X-Claude-Code-Session-Id": "s", "x-claude-code-agent-id": "a"}, Speaker("s", "a")),
        ({"X-Claude-Code-Session-Id": "s", "x-claude-code-request-class": "auxiliary"}, Speaker("s", side=True)),
        ({"session-id": "s", "thread-id": "s", "x-codex-turn-metadata": "{damaged"}, Speaker("s")),
        ({"session-id": "s", "thread-id": "t", "x-codex-parent-thread-id": "s"}, Speaker("s", "t")),
        ({"thread-id": "s", "x-codex-turn-metadata": '{"thread_source": "thread_title"}'}, Speaker("s", side=True)),
        ({"x-opencode-session-id": "s", "x-session-id": "s"}, Speaker("s")),
        ({"session_id": "s"}, Speaker("s")),
        ({"X-Ctxd-Session": "s", "session_id": "other"}, Speaker("s")),
    ],
)
def test_a_session_is_known_by_its_header(headers, expected):
    assert replace(speaker(headers), program=None, known_as=None) == expected


def test_a_request_without_tools_is_a_side_request_only_from_a_coding_agent():
    body = Anthropic().body | {"tools": []}
    assert speaker({"x-opencode-session-id": "s"}, body).side and not speaker({"x-ctxd-session": "s"}, body).side
    gemini = {"User-Agent": "GeminiCLI-tui/0.72.0"}
    assert speaker(gemini, path="/m:generateContent").side and not speaker(gemini, path="/m:streamGenerateContent").side


@pytest.mark.parametrize("greeting", [[], [{"role": "assistant", "content": "How can I help?"}]])
def test_with_no_header_a_session_is_known_by_its_opening(greeting):
    def session(task, time, *later):
        messages = [{"role": "system", "content": f"It is {time}."}, *greeting, {"role": "user", "content": task}]
        return speaker({}, {"messages": [*messages, *later]}).session

    marked = [{"type": "text", "text": "Fix it.", "cache_control": {"type": "ephemeral"}}]
    assert session(marked, "noon") == session("Fix it.", "one", *Anthropic().read(2).messages[1:])
    assert session("Fix it.", "noon") != session("Break it.", "noon")


def test_the_same_opening_in_two_folders_is_two_sessions():
    body = Anthropic().body
    assert len({speaker({}, body, folder=folder).session for folder in ("/one", "/two", "/one")}) == 2


def test_only_a_server_nearby_is_asked_for_its_window():
    assert all(map(is_local, ["127.0.0.1", "::1", "localhost", "192.168.1.4", "gpu-box", "host.docker.internal"]))
    assert not any(map(is_local, ["models.example.com", "8.8.8.8"]))
