"""One long session in each API's form, through the daemon's real cuts, against that API's rules."""

import base64
import json
import re

import pytest

from ctxd import Client
from ctxd.refs import ref_of
from tests.agents.model import strings
from tests.agents.rules import piece
from tests.cuts.providers import (
    PROVIDERS,
    REMINDER,
    SYSTEM,
    Anthropic,
    Bedrock,
    Chat,
    Gemini,
    Ollama,
    Responses,
    picture,
    prose,
)
from tests.harness import Connection

WINDOW = 8000
STEPS = 45
RULE = "Never push to origin."
REF = re.compile(r"\b[0-9a-f]{20}\b")

pytestmark = pytest.mark.parametrize("api", PROVIDERS)


def tokens(body):
    """A picture counts by its pixels, not by its bytes."""
    text, pictures = re.subn(rb"iVBORw0KGgo[\w+/=]+", b"", piece(body))
    return len(text) // 3 + 640 * pictures


class Run:
    """`keeps_fitted` is a loop that goes on from what it sent. Otherwise it resends its whole history."""

    def __init__(self, provider, connection, keeps_fitted):
        self.provider, self.connection, self.keeps_fitted = provider, connection, keeps_fitted
        self.messages = [*provider.opening(), provider.user(f"Tidy the shop. {RULE}")]
        self.texts, self.pictures, self.sent, self.cuts = [], [], [], []
        for step in range(STEPS):
            self.step(step)
        self.send()

    def send(self):
        sent, signals = self.connection.send(**self.provider.request(self.messages))
        if any(signal["signal"] == "cut" for signal in signals):
            self.cuts.append(len(self.sent))
        self.sent.append(sent)
        if self.keeps_fitted:
            self.messages = without_cache_marks(sent[self.provider.key])
        self.connection.usage(tokens(sent))
        return sent

    def step(self, step):
        provider, said = self.provider, f"Now for part {step}."
        sent = self.send()
        if step % 10 == 9:
            self.messages += [*provider.answer(sent, said, []), provider.user(f"Go on to chapter {step}.")]
            self.messages += provider.reminder()
            return
        written, read, image = prose(f"w{step}", 20), prose(f"r{step}", 30), picture(step) if step % 7 == 3 else None
        calls = [(f"r{step}", "read", {"path": f"{step}.md"}), (f"w{step}", "write", {"path": "a", "content": written})]
        self.messages += provider.answer(sent, said, calls)
        self.messages += provider.results([(f"r{step}", "read", read, image), (f"w{step}", "write", "Written.", None)])
        self.texts += [said, written, read]
        self.pictures += [image] if image else []


def without_cache_marks(messages):
    messages = json.loads(piece(messages))
    for message in messages:
        if isinstance(message.get("content"), list):
            message["content"] = [block for block in message["content"] if "cachePoint" not in block]
    return messages


def reachable(body):
    """All the text in a request and behind its links."""
    texts, seen, client = strings(body), set(), Client()
    for text in texts:
        for ref in set(REF.findall(text)) - seen:
            seen.add(ref)
            texts.append(client.get(ref))
    return "\n".join(texts)


def has(everything, text):
    return text in everything or json.dumps(text)[1:-1] in everything


@pytest.mark.parametrize("keeps_fitted", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["resent", "kept"])
def test_a_session_of_many_windows_keeps_the_rules_and_loses_nothing(daemon, api, keeps_fitted):
    provider = api()
    with Connection(daemon.socket, session="s", window=WINDOW, history=True) as connection:
        run = Run(provider, connection, keeps_fitted)

    assert 3 <= len(run.cuts) <= STEPS / 2
    for number, body in enumerate(run.sent):
        assert provider.fault(body) is None, number
        assert tokens(body) <= WINDOW, number
        assert SYSTEM in strings(body) and RULE in json.dumps(body)
        if number and number not in run.cuts:
            earlier = without_cache_marks(run.sent[number - 1][provider.key])
            assert without_cache_marks(body[provider.key])[: len(earlier)] == earlier, number

    last = run.sent[-1]
    assert run.texts[-1] in strings(last)
    assert strings(last).count(REMINDER) == len(provider.reminder()) * (STEPS // 10)
    everything = reachable(last)
    assert [text[:20] for text in run.texts if not has(everything, text)] == []
    for image in run.pictures:
        assert image in everything or ref_of(base64.b64decode(image)) in everything
    if api in (Anthropic, Bedrock):
        assert all("cache" in json.dumps(body["messages"][-1]) for body in run.sent[1:9])


@pytest.mark.slow
def test_the_providers_own_sdk_accepts_each_cut(daemon, api):
    provider = api()
    with Connection(daemon.socket, session="s", window=WINDOW, history=True) as connection:
        run = Run(provider, connection, keeps_fitted=False)
    check = sdk_check(api)
    for number in run.cuts:
        check(run.sent[number])
    assert run.cuts


def sdk_check(api):
    if api is Bedrock:
        from botocore.session import get_session
        from botocore.validate import validate_parameters

        shape = get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
        return lambda body: validate_parameters(body, shape)
    if api is Gemini:
        from google.genai.types import Content

        return lambda body: [Content.model_validate(content) for content in body["contents"]]
    if api is Ollama:
        from ollama import Message

        def message(fields):
            return Message(**fields | {"images": [{"value": image} for image in fields.get("images", ())]})

        return lambda body: list(map(message, body["messages"]))

    from anthropic.types import MessageParam
    from openai.types.chat import ChatCompletionMessageParam
    from openai.types.responses import ResponseInputItemParam
    from pydantic import TypeAdapter

    kinds = {Anthropic: MessageParam, Chat: ChatCompletionMessageParam, Responses: ResponseInputItemParam}
    adapter = TypeAdapter(list[kinds[api]])
    return lambda body: exhaust(adapter.validate_python(body[api.key]))


def exhaust(value):
    """pydantic checks an Iterable field only as it is read."""
    if not isinstance(value, str | bytes) and hasattr(value, "__iter__"):
        for item in value.values() if isinstance(value, dict) else value:
            exhaust(item)
