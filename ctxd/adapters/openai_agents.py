"""ctxd for an agent of the OpenAI Agents SDK."""

import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, TypeVar, cast

from agents import Agent, FunctionTool, ItemHelpers, Model, ModelResponse, MultiProvider, function_tool
from agents.tool_context import ToolContext

from ctxd.adapters import tools
from ctxd.adapters.conversations import Conversations, answer_frames
from ctxd.client.recovery import ModelCall
from ctxd.client.replies import plain
from ctxd.client.session import Session
from ctxd.client.threads import in_thread
from ctxd.client.wire import Frame

__all__ = ["with_ctxd"]

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

# A stream can be begun again while it has given nothing but these.
_WITHOUT_CONTENT = ("response.created", "response.in_progress", "response.queued", "response.failed", "error")
_ARGUMENTS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")


def with_ctxd(agent: AnyAgent, *, window: int | None = None) -> AnyAgent:
    """A copy of the agent whose requests are fitted to its model's window. The run's own items stay whole.

    `window` is in tokens, and is needed only for a model that ctxd does not know.
    """
    conversations = Conversations("openai-agents", window)

    def ctxd_search(context: ToolContext[Any], query: str) -> str:
        return tools.search_in(conversations.known_by(context.tool_call_id).id, query)

    ctxd_search.__doc__ = tools.ctxd_search.__doc__
    added = [function_tool(tools.ctxd_get), function_tool(ctxd_search)]
    model = _FittedModel(agent.model, conversations)
    return cast(AnyAgent, agent.clone(model=model, model_settings=agent.model_settings, tools=[*agent.tools, *added]))


class _FittedModel(Model):
    def __init__(self, model: str | Model | None, conversations: Conversations) -> None:
        self._model = model
        self._conversations = conversations

    @property
    def _inner(self) -> Model:
        """Found at first use, as the SDK does, so that keys and default clients may be set after the agent is made."""
        if not isinstance(self._model, Model):
            self._model = MultiProvider().get_model(self._model)
        return self._model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_model", "_inner"):
            raise AttributeError(name)
        return getattr(self._inner, name)

    async def close(self) -> None:
        await self._inner.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._inner._cleanup_on_run_end(owner)

    def get_retry_advice(self, request: Any) -> Any:
        return self._inner.get_retry_advice(request)

    async def get_response(self, *args: Any, **named: Any) -> ModelResponse:
        request = dict(zip(_ARGUMENTS, args, strict=False)) | named
        session, call = self._prepare(request)
        response = await call.run_async(lambda fitted: self._inner.get_response(**request | {"input": fitted}))
        self._remember(session, request, response.response_id, response.output)
        return response

    async def stream_response(self, *args: Any, **named: Any) -> AsyncIterator[Any]:
        request = dict(zip(_ARGUMENTS, args, strict=False)) | named
        session, call = self._prepare(request)
        while True:
            await in_thread(call.fit)
            held: list[Any] | None = []
            events = cast(AsyncGenerator[Any], self._inner.stream_response(**request | {"input": call.messages}))
            try:
                async with aclosing(events):
                    async for event in events:
                        if held is not None and event.type in _WITHOUT_CONTENT:
                            held.append(event)
                            continue
                        if event.type == "response.completed":
                            self._remember(session, request, event.response.id, event.response.output)
                            await in_thread(call.report_answer, event.response)
                        ready, held = [*(held or ()), event], None
                        for each in ready:
                            yield each
            except Exception as error:
                if not await in_thread(call.failed, error) or held is None:
                    raise
            else:
                for each in held or ():
                    yield each
                return

    def _prepare(self, request: dict[str, Any]) -> tuple[Session, ModelCall]:
        items = ItemHelpers.input_to_new_input_list(request["input"])
        on_server = request.get("conversation_id") or request.get("previous_response_id")
        session = self._conversations.known_by(on_server or _mark(items) or uuid.uuid4().hex)
        functions = [each for each in request["tools"] if isinstance(each, FunctionTool)]
        others = {
            "model": getattr(self._inner, "model", None),
            "instructions": request["system_instructions"],
            "tools": [[each.name, each.description, each.params_json_schema] for each in functions],
            "max_output_tokens": request["model_settings"].max_tokens,
            "conversation": on_server,
        }
        return session, ModelCall(session, items, others, _frames)

    def _remember(self, session: Session, request: dict[str, Any], response_id: str | None, output: list[Any]) -> None:
        """The SDK tells a model nothing of the run, so the next request is recognised by what this answer adds."""
        items = [*ItemHelpers.input_to_new_input_list(request["input"]), *output]
        searches = [item.call_id for item in output if getattr(item, "name", None) == "ctxd_search"]
        for mark in filter(None, (response_id, _mark(items), *searches)):
            self._conversations.also_known_by(mark, session)


def _mark(items: list[Any]) -> list[object] | None:
    """The conversation's opening, with the ids of the model's first answer. None before there is an answer."""
    opening: list[object] = []
    for item in map(plain, items):
        if item.get("role") in ("user", "system", "developer"):
            opening.append(item.get("content"))
        elif id := item.get("call_id") or (item.get("provider_data") or {}).get("response_id") or item.get("id"):
            return [*opening, id]
    return None


def _frames(response: Any) -> list[Frame]:
    text = "".join(ItemHelpers.extract_last_text(item) or "" for item in response.output)
    return answer_frames(text, response.usage.input_tokens, response.usage.output_tokens) if response.usage else []
