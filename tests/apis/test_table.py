"""What is derived from the table of APIs, and the two lists that cannot be."""

import json
import re
from importlib.resources import files

import pytest

from ctxd.apis import APIS, REQUESTS, RESPONSES, SHAPES, read_request
from ctxd.client.history import Outgoing
from ctxd.gateway.routes import error_body, local_servers_root, route_of
from tests.streams.captures import read


def test_the_client_sends_each_shapes_messages_under_a_key_that_reads_as_that_shape():
    keys = set()
    for shape in SHAPES.values():
        more = [{"type": "reasoning"}] if shape is RESPONSES else []  # its plain texts are valid in Chat too
        outgoing = Outgoing([shape.say("Hello", None), *more])
        assert read_request(json.dumps({outgoing.key: outgoing.messages}).encode()).history.shape is shape
        keys.add(outgoing.key)
    assert keys == set(REQUESTS.history_keys)


def test_the_plugins_look_for_a_history_under_every_apis_key():
    [listed] = re.findall(
        r"const historyKey = \(body\) => (\[.*?\])", files("ctxd.agents").joinpath("fitting.js").read_text()
    )
    assert set(json.loads(listed)) == set(REQUESTS.history_keys)


@pytest.mark.parametrize(
    ("path", "api", "side", "model", "root"),
    [
        ("/v1/messages", "anthropic", False, None, ""),
        ("/a/v1/messages/count_tokens", "anthropic", True, None, None),
        ("/a/v1/chat/completions/", "chat", False, None, "/a"),
        ("/api/chat", "ollama", False, None, ""),
        ("/codex/responses", "responses", False, None, "/codex"),
        ("/v1/responses/compact", "responses", True, None, None),
        ("/v1/responses/input_tokens", "responses", True, None, None),
        ("/v1beta/models/pro%3AstreamGenerateContent", "gemini", False, "pro", None),
        ("/v1internal:generateContent", "gemini", False, None, None),
        ("/v1beta/models/pro:countTokens", "gemini", True, "pro", None),
    ],
)
def test_a_path_tells_its_api(path, api, side, model, root):
    route = route_of(path)
    assert (route.api.name, route.side, route.model, local_servers_root(path)) == (api, side, model, root)


@pytest.mark.parametrize("path", ["/v1/models", "/v1/messages/batches", "/v1/responses/resp_1", "/v1/mymessages"])
def test_any_other_path_holds_no_history(path):
    assert route_of(path) is None and local_servers_root(path) is None


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
def test_the_gateways_own_error_reads_as_a_failure_and_shows_an_ending_field(api):
    body = api.error_body(502, "no way through")
    assert [event.message for event in read(body)] == ["no way through"]
    assert not api.turn_path or body.keys() & api.ending_fields


def test_an_error_on_a_path_of_no_api_has_the_usual_layout():
    assert error_body(None, 403, "no")["error"]["code"] == "forbidden"


HELLO = [{"role": "user", "content": "Hello"}]
PARTS = [{"parts": [{"text": "Hello"}]}]
RULES = [{"text": "Be brief."}, {"text": "Be kind."}]


@pytest.mark.parametrize(
    "body",
    [
        {"system": [{"type": "text", **rule} for rule in RULES], "messages": HELLO},
        {"messages": [{"role": "user", "content": [{"text": "Hello"}]}], "system": RULES},
        {"instructions": "Be brief.\nBe kind.", "input": HELLO},
        {"contents": PARTS, "system_instruction": {"parts": RULES}},
        {"request": {"systemInstruction": {"parts": RULES}, "contents": PARTS}},
    ],
)
def test_a_request_gives_its_instructions_once(body):
    assert "\n".join(REQUESTS.instructions(read_request(json.dumps(body).encode()))) == "Be brief.\nBe kind."
