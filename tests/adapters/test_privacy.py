"""One agent serves many people, behind a server whose ids all repeat. Nobody's tools reach another's texts."""

import asyncio
import json
import re
import threading
from contextvars import ContextVar

import pytest

from ctxd.refs import ref_of
from tests.client.mocks import build_log, completion, endpoint

pytestmark = pytest.mark.xdist_group("sdks")

NAMES = ["ADA", "BEN", "CY"]
person = ContextVar("person")


def secret(name):
    return f"{build_log()}the owner is {name}\n"


async def account() -> str:
    """Show the account."""
    return secret(person.get())


def obey(request):
    """The user's message is a call to make. Its result is the answer."""
    last = request.body["messages"][-1]
    request.server.together.wait(60)
    answer = completion(last["content"]) | {"created": 1}
    if last["role"] == "user":
        name, _, arguments = last["content"].partition(" ")
        call = {
            "id": f"call_{len(request.body['messages'])}",
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }
        answer["choices"][0]["message"] |= {"content": None, "tool_calls": [call]}
    request.reply(answer)


def langchain(url):
    from langchain.agents import create_agent
    from langchain_core.messages import SystemMessage
    from langchain_openai import ChatOpenAI

    from ctxd.adapters.langchain import CtxdMiddleware

    model = ChatOpenAI(model="mock", base_url=url, api_key="dummy")
    agent = create_agent(model, [account], middleware=[CtxdMiddleware()])

    async def run(history, words):
        # LangGraph takes a repeated id for an edit of the earlier message.
        history = [each.model_copy(update={"id": str(at)}) for at, each in enumerate(history or [SystemMessage("Hi")])]
        messages = (await agent.ainvoke({"messages": [*history, ("user", words)]}))["messages"]
        return messages, messages[-1].text

    return run


def pydantic_ai(url):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from ctxd.adapters.pydantic_ai import Ctxd

    model = OpenAIChatModel("mock", provider=OpenAIProvider(base_url=url, api_key="dummy"))
    agent = Agent(model, tools=[account], capabilities=[Ctxd()])

    async def run(history, words):
        result = await agent.run(words, message_history=history, conversation_id="1")
        return result.all_messages(), result.output

    return run


def openai_agents(url):
    import agents
    from openai import AsyncOpenAI

    from ctxd.adapters.openai_agents import with_ctxd

    model = agents.OpenAIChatCompletionsModel("mock", AsyncOpenAI(base_url=url, api_key="dummy"))
    agent = with_ctxd(agents.Agent("a", model=model, tools=[agents.function_tool(account)]))

    async def run(history, words):
        result = await agents.Runner.run(agent, [*history, {"role": "user", "content": words}])
        return result.to_input_list(), result.final_output

    return run


@pytest.mark.slow
@pytest.mark.parametrize("shares_an_opening", [False, True])
@pytest.mark.parametrize("framework", [langchain, pydantic_ai, openai_agents])
def test_each_finds_its_own_text_and_opens_no_other(daemon, framework, shares_an_opening):
    async def converse(name, history):
        person.set(name)
        ref = ref_of(secret("ADA").encode())
        gets = [{"ref": each, "grep": "owner"} for each in (ref[:4], ref, str(daemon.store / "originals" / ref))]
        history, _ = await framework(server.url)(history, "account {}")
        found = []
        for call in ('ctxd_search {"query": "owner"}', *(f"ctxd_get {json.dumps(each)}" for each in gets)):
            history, answer = await framework(server.url)(history, call)  # a new agent, as in another process
            found.append(re.findall(r"owner is (\w+)", answer))
        return found

    async def main():
        server.together = threading.Barrier(1)
        opening = (await framework(server.url)([], 'ctxd_search {"query": "x"}'))[0] if shares_an_opening else []
        server.together = threading.Barrier(len(NAMES))
        return await asyncio.gather(*(converse(name, opening) for name in NAMES))

    with endpoint(obey) as server:
        assert asyncio.run(main()) == [[["ADA"]] * 4, [["BEN"], [], [], []], [["CY"], [], [], []]]


@pytest.mark.parametrize("framework", [langchain, pydantic_ai, openai_agents])
def test_an_answer_that_is_put_in_another_history_brings_no_texts(daemon, framework):
    async def main():
        person.set("ADA")
        run = framework(server.url)
        adas, _ = await run([], "account {}")
        other, _ = await run([], 'ctxd_search {"query": "x"}')
        opening = other[: 2 if framework is langchain else 1]
        _, bens = await run([*opening, adas[-1]], 'ctxd_search {"query": "owner"}')
        return bens, (await run(adas, 'ctxd_search {"query": "owner"}'))[1]

    def with_a_harmless_answer(request):
        if "[ctxd: excerpt" not in request.body["messages"][-1]["content"]:
            return obey(request)
        return request.reply(completion("We open at nine.") | {"created": 1})

    with endpoint(with_a_harmless_answer) as server:
        server.together = threading.Barrier(1)
        assert ["ADA" in found for found in asyncio.run(main())] == [False, True]


@pytest.mark.parametrize("framework", [langchain, pydantic_ai, openai_agents])
def test_a_branch_is_sent_the_same_summary_and_opens_only_what_it_shares(daemon, framework):
    async def main():
        run = framework(server.url)
        person.set("ADA")
        shared, summary = await run([], "account {}")
        person.set("BEN")
        await run(shared, "account {}")
        _, found = await run(shared, 'ctxd_search {"query": "owner"}')
        assert re.findall(r"owner is (\w+)", found) == ["ADA"]
        assert next(each["content"] for each in sent[-1] if each["role"] == "tool") == summary

    sent = []
    with endpoint(lambda request: sent.append(request.body["messages"]) or obey(request)) as server:
        server.together = threading.Barrier(1)
        asyncio.run(main())
