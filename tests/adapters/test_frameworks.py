"""Each framework for real, with its adapter, against a strict scripted model."""

import asyncio
import json
import re
from contextlib import contextmanager

import pytest

from ctxd import ContextOverflow
from tests.adapters.model import ANSWER, ScriptedModel, last_ref, read, sessions, shell, text_of, work, write
from tests.client.mocks import CAUSE, endpoint
from tests.cuts.providers import SYSTEM
from tests.harness import ROOT

pytestmark = pytest.mark.xdist_group("sdks")

WINDOW = 8000
TASK = "Read the manual. Never push to origin."


def langchain(url, api, streamed, window):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    from ctxd.adapters.langchain import CtxdMiddleware

    if api == "anthropic":
        from langchain_anthropic import ChatAnthropic

        model = ChatAnthropic(model="mock", base_url=url, api_key="dummy", max_tokens=100)
    else:
        options = {"use_responses_api": api == "responses", "streaming": streamed, "stream_usage": True}
        model = ChatOpenAI(model="mock", base_url=url, api_key="dummy", **options)
    agent = create_agent(model, [read, write, shell], system_prompt=SYSTEM, middleware=[CtxdMiddleware(window=window)])

    async def run(task):
        given = {"messages": [{"role": "user", "content": task}]}
        state = await agent.ainvoke(given) if streamed else agent.invoke(given)
        return state["messages"][-1].text, str(state["messages"])

    return run


def pydantic_ai(url, api, streamed, window):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from ctxd.adapters.pydantic_ai import Ctxd

    if api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        kind, provider = AnthropicModel, AnthropicProvider
    else:
        kind, provider = OpenAIChatModel if api == "chat" else OpenAIResponsesModel, OpenAIProvider
    name = "gpt-5.5" if api == "responses" else "mock"  # it returns reasoning only to a model that it knows
    model = kind(name, provider=provider(base_url=url, api_key="dummy"), settings={"max_tokens": 100})
    agent = Agent(model, instructions=SYSTEM, tools=[read, write, shell], capabilities=[Ctxd(window=window)])

    async def listen(_, events):
        async for _ in events:
            pass

    async def run(task):
        result = await agent.run(task, event_stream_handler=listen if streamed else None)
        return result.output, result.all_messages_json().decode()

    return run


def openai_agents(url, api, streamed, window):
    import agents
    from openai import AsyncOpenAI

    from ctxd.adapters.openai_agents import with_ctxd

    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    model = kind("mock", AsyncOpenAI(base_url=url, api_key="dummy"))
    tools = [agents.function_tool(tool) for tool in (read, write, shell)]
    settings = agents.ModelSettings(include_usage=True)
    agent = with_ctxd(
        agents.Agent("a", instructions=SYSTEM, model=model, model_settings=settings, tools=tools), window=window
    )

    async def run(task):
        if streamed:
            result = agents.Runner.run_streamed(agent, task, max_turns=100)
            async for _ in result.stream_events():
                pass
        else:
            result = await agents.Runner.run(agent, task, max_turns=100)
        return result.final_output, json.dumps(result.to_input_list())

    return run


SETUPS = [
    *((langchain, api, False) for api in ("chat", "responses", "anthropic")),
    (langchain, "chat", True),
    *((pydantic_ai, api, False) for api in ("chat", "anthropic")),
    (pydantic_ai, "responses", True),
    *((openai_agents, "chat", streamed) for streamed in (False, True)),
    *((openai_agents, "responses", streamed) for streamed in (False, True)),
]
every_setup = pytest.mark.parametrize(
    ("framework", "api", "streamed"),
    [pytest.param(*setup, marks=() if setup[1:] == ("chat", False) else pytest.mark.slow) for setup in SETUPS],
)
every_framework = pytest.mark.parametrize("framework", [langchain, pydantic_ai, openai_agents])


@contextmanager
def agent(model, framework, api="chat", streamed=False, window=WINDOW):
    """Gives a function from a task to the answer and the framework's own record of the run."""
    with endpoint(model) as server, asyncio.Runner() as runner:
        run = framework(server.url, api, streamed, window)
        yield lambda task: runner.run(run(task))


@pytest.mark.slow
@every_setup
def test_a_run_of_three_windows_is_cut_and_finishes(daemon, framework, api, streamed):
    model = ScriptedModel([*work(30), ("ctxd_search", {"query": "p0 line 17"})], WINDOW)
    with agent(model, framework, api, streamed) as run:
        answer, record = run(TASK)
    assert (answer, model.overflows, model.faults) == (ANSWER, 0, [])
    assert all(SYSTEM in text_of(body) and TASK in text_of(body) for body in model.accepted)
    first_file = read("p0").splitlines()
    assert first_file[17] in model.last_text() and first_file[30] not in text_of(model.accepted[-2])
    assert first_file[30] in record and "ctxd get" not in text_of(model.accepted[-2])
    (session,) = sessions()
    assert WINDOW / 4 < session["used"] < WINDOW and not session["estimated"]


@every_setup
def test_an_overflow_is_cut_and_asked_again(daemon, framework, api, streamed):
    model = ScriptedModel(work(12), WINDOW)
    with agent(model, framework, api, streamed, window=None) as run:
        assert run(TASK)[0] == ANSWER
    assert model.overflows and not model.faults and TASK in model.last_text()


@every_setup
def test_an_output_is_shortened_and_its_link_can_be_followed(daemon, framework, api, streamed):
    def follow(body):
        return "ctxd_get", {"ref": last_ref(body), "grep": "module_123"}

    model = ScriptedModel([("shell", {"command": "make"}), follow, ("ctxd_get", {"ref": "0" * 20})], 100_000)
    with agent(model, framework, api, streamed, window=100_000) as run:
        assert run(TASK)[0] == ANSWER
    summary, fetched, missing = map(text_of, model.accepted[1:])
    assert CAUSE in summary and "ctxd_get" in summary and "module_123" not in summary
    assert "compiling module_123.c" in fetched and "useless" in missing


@pytest.mark.slow
@every_framework
def test_two_conversations_of_one_agent_see_nothing_of_each_other(daemon, framework):
    model = ScriptedModel([("shell", {"command": "make secret"})], WINDOW)
    with agent(model, framework) as run:
        run("My name is Ada.")
        model.steps += [*work(30), ("ctxd_search", {"query": "ledger.db"})]
        run(TASK)
    assert not re.search("Ada|secret|quota", model.last_text()) and len(sessions()) == 2


@every_framework
def test_what_can_never_fit_is_a_clear_error(daemon, framework):
    model = ScriptedModel([], 10)
    with agent(model, framework) as run, pytest.raises(ContextOverflow):
        run(TASK)
    assert model.overflows == 2


@pytest.mark.slow
@every_framework
def test_with_no_daemon_a_run_is_cut_and_searched_all_the_same(framework, caplog):
    model = ScriptedModel([*work(12), ("ctxd_search", {"query": "p0 line 17"})], WINDOW)
    with agent(model, framework) as run:
        assert run(TASK)[0] == ANSWER
    line = read("p0").splitlines()[17]
    assert line in model.last_text() and line not in text_of(model.accepted[-2])
    assert not model.overflows and "ctxd" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("number", range(3))
def test_the_manuals_examples_run(daemon, monkeypatch, capsys, number):
    section = (ROOT / "docs/own-agent.md").read_text().partition("\n## Frameworks\n")[2]
    code = re.findall(r"```python\n(.*?)```", section, re.DOTALL)[number]
    model = ScriptedModel([("shell", {"command": "make"})], 100_000)
    with endpoint(model) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "dummy")
        exec(code, {"shell": shell})
    assert ANSWER in capsys.readouterr().out and "ctxd_get" in model.last_text()
