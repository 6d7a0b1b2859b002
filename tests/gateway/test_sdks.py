"""The official SDKs, through a gateway with no setting, against a real llama.cpp server with a small window."""

import pytest

from tests.gateway.talks import Anthropic, Chat, Responses
from tests.llama import MODEL, llama_server

pytestmark = pytest.mark.model

WINDOW = 1024


def with_chat(url, messages, stream):
    import openai

    create = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0).chat.completions.create
    if not stream:
        return create(model=MODEL, messages=messages, max_tokens=4).usage.prompt_tokens
    chunks = create(model=MODEL, messages=messages, max_tokens=4, stream=True, stream_options={"include_usage": True})
    return list(chunks)[-1].usage.prompt_tokens


def with_responses(url, messages, stream):
    import openai

    create = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0).responses.create
    response = create(model=MODEL, input=messages, max_output_tokens=4, stream=stream)
    return (list(response)[-1].response if stream else response).usage.input_tokens


def with_anthropic(url, messages, stream):
    import anthropic

    client = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    if stream:
        with client.messages.stream(model=MODEL, messages=messages, max_tokens=4) as events:
            usage = events.get_final_message().usage
    else:
        usage = client.messages.create(model=MODEL, messages=messages, max_tokens=4).usage
    return usage.input_tokens + (usage.cache_read_input_tokens or 0)


@pytest.fixture(scope="module")
def server():
    with llama_server(WINDOW) as url:
        yield url


@pytest.mark.parametrize(("api", "ask"), [(Chat, with_chat), (Responses, with_responses), (Anthropic, with_anthropic)])
def test_a_conversation_that_the_server_would_refuse_goes_on(start_gateway, server, api, ask):
    import anthropic
    import openai

    gateway, talk, sizes = start_gateway(server, config=None), api(), []
    for turn in range(5):
        sizes.append(ask(gateway.url, talk.read(functions=11).messages, stream=turn % 2 == 0))
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError), match="context size"):
        ask(server, talk.messages, stream=False)
    [session] = gateway.sessions()
    assert session["window"] == WINDOW > max(sizes) and sizes != sorted(sizes)
    assert sizes[-1] < session["used"] <= sizes[-1] + 4
    assert not gateway.logged("overflow_retried")
