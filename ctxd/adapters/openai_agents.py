"""ctxd for an agent of the OpenAI Agents SDK."""

import base64
import inspect
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

from agents import Agent, FunctionTool, ItemHelpers, Model, ModelResponse, RunConfig, ToolOutputImage, function_tool
from agents.models._run_context import get_model_run_owner
from agents.tool_context import ToolContext

from ctxd.adapters.conversations import Conversations, Step, answer_frames, cache_mark, digest_of, token_counts
from ctxd.adapters.tools import Image
from ctxd.client.recovery import ModelCall
from ctxd.client.replies import plain
from ctxd.client.threads import in_thread
from ctxd.client.wire import Frame

__all__ = ["with_ctxd"]

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])

# A stream can be begun again while it has given nothing but these.
_WITHOUT_CONTENT = ("response.created", "response.in_progress", "response.queued", "response.failed", "error")
_ARGUMENTS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
_UNSTEADY = ("id", "status", "provider_data", "created_by")


class _Latest(NamedTuple):
    """A run's latest answer."""

    stamp: str
    said: list[str] | None  # the history with it; None once that lacks anything that the session has seen


# An item cannot carry a stamp, as the SDK sends its items to the provider as they are. These serve every agent of a
# run, across handoffs.
_latest: weakref.WeakKeyDictionary[object, _Latest] = weakref.WeakKeyDictionary()  # by run
_call_stamps: dict[int, str] = {}  # by the identity of a tool call, for as long as it lives
_resolved: ContextVar[tuple["_FittedModel", RunConfig, Model]] = ContextVar("ctxd_model")


def with_ctxd(agent: AnyAgent, *, window: int | None = None) -> AnyAgent:
    """A copy of the agent whose requests are fitted to its model's window. The run's own items stay whole.

    `window` is in tokens, and is needed only for a model that ctxd does not know.
    """
    conversations = Conversations("openai-agents", window)
    bound = conversations.tools("run", ToolContext[Any], lambda run: _call_stamps.get(id(run.tool_call)), _shown)
    added = [function_tool(each) for each in bound]
    model = _FittedModel(agent.model, conversations)
    return cast(AnyAgent, agent.clone(model=model, model_settings=agent.model_settings, tools=[*agent.tools, *added]))


class _FittedModel(Model):
    def __init__(self, model: str | Model | None, conversations: Conversations) -> None:
        self._model = model
        self._conversations = conversations

    @property
    def _inner(self) -> Model:
        """A name is looked up with the run's own provider, or the conversation would go to OpenAI in its place."""
        if isinstance(self._model, Model):
            return self._model
        owner, known, model = _resolved.get((None, None, None))
        config = _run_config() or known or RunConfig()
        if owner is not self or config is not known:
            _resolved.set((self, config, model := config.model_provider.get_model(self._model)))
        return model

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("_model", "_inner"):
            raise AttributeError(name)
        return getattr(self._inner, name)

    async def close(self) -> None:
        if isinstance(self._model, Model):  # else it is its provider's
            await self._model.close()

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._inner._cleanup_on_run_end(owner)

    @property
    def get_retry_advice(self) -> Callable[[Any], Any]:
        """The runner reads this before each call, which it may then make from a task that cannot see its config."""
        return cast(Callable[[Any], Any], self._inner.get_retry_advice)

    async def get_response(self, *args: Any, **named: Any) -> ModelResponse:
        request = dict(zip(_ARGUMENTS, args, strict=False)) | named
        run = get_model_run_owner()
        step, call = await in_thread(self._prepare, run, request)
        response = await call.run_async(lambda fitted: self._inner.get_response(**request | {"input": fitted}))
        await in_thread(self._remember, run, step, request, response.response_id, response.output)
        return response

    async def stream_response(self, *args: Any, **named: Any) -> AsyncIterator[Any]:
        request = dict(zip(_ARGUMENTS, args, strict=False)) | named
        run = get_model_run_owner()
        step, call = await in_thread(self._prepare, run, request)
        while True:
            await in_thread(call.fit)
            held: list[Any] | None = []
            done: list[Any] = []  # some servers do not repeat the items at the end
            events = cast(AsyncGenerator[Any], self._inner.stream_response(**request | {"input": call.messages}))
            try:
                async with aclosing(events):
                    async for event in events:
                        if held is not None and event.type in _WITHOUT_CONTENT:
                            held.append(event)
                            continue
                        if event.type == "response.output_item.done":
                            done.append(event.item)
                        if event.type == "response.completed":
                            output = event.response.output or done
                            await in_thread(self._remember, run, step, request, event.response.id, output)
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

    def _prepare(self, run: object, request: dict[str, Any]) -> tuple[Step, ModelCall]:
        items, conversations = ItemHelpers.input_to_new_input_list(request["input"]), self._conversations
        conversation, previous = request.get("conversation_id"), request.get("previous_response_id")
        if conversation:
            step = conversations.step_on_server(conversation)
        else:
            latest = _latest.get(run) if run else None
            stamp = latest.stamp if latest else conversations.recall(previous or _mark(_said(items)))
            step = conversations.step(stamp, items)
        functions = [each for each in request["tools"] if isinstance(each, FunctionTool)]
        others = {
            "model": getattr(self._inner, "model", None),
            "instructions": request["system_instructions"],
            "tools": [[each.name, each.description, each.params_json_schema] for each in functions],
            "max_output_tokens": request["model_settings"].max_tokens,
            "conversation": conversation or previous,
            **cache_mark(vars(request["model_settings"])),
        }
        return step, ModelCall(step.session, items, others, _frames)

    def _remember(
        self, run: object, step: Step, request: dict[str, Any], response_id: str | None, output: list[Any]
    ) -> None:
        stamp = self._conversations.stamp(step)
        for item in output:
            if getattr(item, "name", None) in ("ctxd_get", "ctxd_search"):
                _call_stamps[id(item)] = stamp
                weakref.finalize(item, _call_stamps.pop, id(item), None)
        said = _said([*ItemHelpers.input_to_new_input_list(request["input"]), *output])
        before = _latest[run].said if run and run in _latest else []
        on_server = request.get("conversation_id") or request.get("previous_response_id")
        is_whole = not on_server and before is not None and said[: len(before)] == before
        if run:
            _latest[run] = _Latest(stamp, said if is_whole else None)
        self._conversations.remember(stamp, _mark(said) if is_whole else None, response_id)


def _run_config() -> RunConfig | None:
    """The SDK passes it to no model, so it is found among the callers."""
    frame = inspect.currentframe()
    while frame:
        is_runners = frame.f_globals.get("__name__", "").startswith("agents.")
        if is_runners and isinstance(config := frame.f_locals.get("run_config"), RunConfig):
            return config
        frame = frame.f_back
    return None


def _shown(run: ToolContext[Any], image: Image) -> ToolOutputImage | None:
    if getattr(run.tool_call, "provider_data", None):  # the SDK's mark on a Chat model's items
        return None
    return ToolOutputImage(image_url=f"data:{image.media_type};base64,{base64.b64encode(image.data).decode()}")


def _said(items: list[Any]) -> list[str]:
    """A digest of each item up to the model's latest, without what the SDK's sessions may change."""
    said: list[str] = []
    answered = 0
    for item in map(plain, items):
        if item.get("type") == "reasoning":
            continue
        if item.get("role") == "assistant" and isinstance(content := item.get("content"), list):
            said.append(digest_of([part.get("text") or part.get("refusal") for part in content]))
        else:
            said.append(digest_of({k: item[k] for k in sorted(item) if k not in _UNSTEADY and item[k] is not None}))
        if item.get("role") == "assistant" or str(item.get("type")).endswith("_call"):
            answered = len(said)
    return said[:answered]


def _mark(said: list[str]) -> str | None:
    """The key by which a later run finds an answer's stamp. Equal histories may share one, as they hold the same."""
    return digest_of(said) if said else None


def _frames(response: Any) -> list[Frame]:
    text = "".join(ItemHelpers.extract_last_text(item) or "" for item in response.output)
    if not (usage := response.usage):
        return []
    # The details may be missing, and older SDKs count no writes.
    read, written = (getattr(usage.input_tokens_details, key, None) for key in ("cached_tokens", "cache_write_tokens"))
    return answer_frames(text, token_counts(usage.input_tokens, usage.output_tokens, read, written))
