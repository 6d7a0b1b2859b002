"""`fit`: the caller's messages go to the daemon and come back in the caller's own form."""

import base64
import copy
import json
from types import SimpleNamespace

import anyio
import pytest

from ctxd import AsyncClient, Client, CtxdError
from ctxd.adapters.tools import tools_for
from ctxd.client.history import Outgoing
from ctxd.refs import ref_of
from tests.client.mocks import CAUSE, build_log
from tests.cuts.providers import PROVIDERS, Bedrock, Chat, picture, prose


def history(api, steps=12):
    messages = [*api.opening(), api.user("Tidy the shop")]
    for step in range(steps):
        messages += api.answer(api.request(messages), f"Part {step}.", [(f"c{step}", "read", {"path": f"{step}.md"})])
        messages += api.results([(f"c{step}", "read", prose(step, 30), None)])
    return messages


def with_a_log():
    api = Chat()
    call = api.answer(None, "Building.", [("1", "bash", {"command": "make"})])
    return [api.user("Build it"), *call, *api.results([("1", "bash", build_log(), None)])]


def test_each_apis_messages_are_cut_in_their_own_form(daemon):
    for api in (provider() for provider in PROVIDERS):
        client, messages = Client(window=8000), history(api)
        given = copy.deepcopy(messages)
        fitted = client.fit(messages)
        assert messages == given and fitted[-1] is messages[-1] and api.fault(api.request(fitted)) is None
        assert client.fit(messages) == client.fit(fitted) == fitted != messages
        assert [signal.signal for signal in client.signals()] == ["cut"]


def test_the_async_client_fits_too(daemon):
    messages = history(Chat())
    assert len(json.dumps(anyio.run(AsyncClient(window=8000).fit, messages))) < len(json.dumps(messages))


@pytest.mark.xdist_group("sdks")
def test_what_fits_comes_back_as_the_same_objects(daemon):
    from openai.types.chat import ChatCompletionMessage

    messages = [Chat().user("Hello"), ChatCompletionMessage(role="assistant", content="Hi"), Chat().user("Hello")]
    fitted = Client(window=8000).fit(messages)
    assert fitted is not messages and list(map(id, fitted)) == list(map(id, messages))
    assert Client().fit([]) == []


def test_results_are_shortened_unless_the_program_does_that_itself(daemon):
    summary = Client().fit(with_a_log())[-1]["content"]
    assert CAUSE in summary and len(summary) < len(build_log()) / 2
    client = Client()
    client.tier("another output")
    assert client.fit(with_a_log()) == with_a_log()


@pytest.mark.slow
def test_geminis_objects_are_cut_and_their_pictures_stored(daemon):
    from google.genai.types import Content, Part

    client, messages = Client(window=12_000), [Content(role="user", parts=[Part(text="Look around")])]
    pictures = [base64.b64decode(picture(step)) for step in range(12)]
    for step, data in enumerate(pictures):
        answer = Part.from_function_response(name="read", response={"output": prose(step, 30)})
        messages.append(Content(role="model", parts=[Part.from_function_call(name="read", args={"page": step})]))
        messages.append(Content(role="user", parts=[answer, Part.from_bytes(data=data, mime_type="image/png")]))
    fitted = [Content.model_validate(message) for message in client.fit(messages)]
    assert fitted[-1] is messages[-1] and fitted != messages
    assert "an image" in tools_for(client)[0](ref_of(pictures[0]))


def test_bytes_are_still_bytes_in_a_changed_message():
    image = base64.b64decode(picture(0))
    outgoing = Outgoing(Bedrock().results([("1", "read", "text", image)]))
    assert outgoing.messages == Bedrock().results([("1", "read", "text", picture(0))])
    restored = outgoing.restored(Bedrock().results([("1", "read", "stub", picture(0))]))
    assert restored == Bedrock().results([("1", "read", "stub", image)])


@pytest.mark.parametrize(
    "message",
    [
        "Hello",
        ("user", "Hello"),
        SimpleNamespace(role="user"),
        {"type": "human", "content": "Hi"},
        {"role": "user", "content": [object()]},
    ],
)
def test_an_unknown_message_is_named(message):
    with pytest.raises(TypeError, match=rf"messages\[1\], a {type(message).__name__}") as raised:
        Client().fit([Chat().user("Hello"), message])
    assert isinstance(raised.value, CtxdError)
