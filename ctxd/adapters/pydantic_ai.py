"""ctxd as a capability of a pydantic-ai agent."""

import copy
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, TypeAlias

from pydantic_ai import FunctionToolset, RetryModelRequest, RunContext
from pydantic_ai import messages as own
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext

from ctxd.adapters import views
from ctxd.adapters.conversations import Conversations, Step, answer_frames, cache_mark, token_counts
from ctxd.adapters.tools import Image
from ctxd.client.recovery import ModelCall
from ctxd.client.threads import in_thread
from ctxd.client.wire import Frame

__all__ = ["Ctxd"]

# What one view stands for: a whole response, or one part of a request.
Unit: TypeAlias = own.ModelResponse | own.ModelRequest

_STAMP = "ctxd"  # in an answer's `metadata`, which is saved with it and sent to no model


@dataclass
class Ctxd(AbstractCapability[Any]):
    """Fits each request to the model's window. The run's own messages stay whole.

    `window` is in tokens, and is needed only for a model that ctxd does not know.
    """

    window: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._conversations = Conversations("pydantic-ai", self.window)
        self._call: ModelCall | None = None  # the latest attempt
        self._step: Step | None = None

    async def for_run(self, ctx: RunContext[Any]) -> "Ctxd":
        return copy.copy(self)

    def get_toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset(self._conversations.tools("ctx", RunContext[Any], _callers_stamp, _shown), id="ctxd")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        units = _units(request_context.messages)
        shown = views.numbered([_view(unit) for unit in units])
        if request_context.attempt == 1 or not self._step:
            self._step = await in_thread(self._conversations.step_in, _stamp(ctx.messages), shown)
        call = ModelCall(self._step.session, shown[:], _other_fields(request_context), _frames)
        if self._call and request_context.attempt > 1:
            call.retries, call.was_refused = self._call.retries, self._call.was_refused
        self._call = call
        await in_thread(call.fit)
        if call.messages == shown:
            return request_context
        fitted = views.rebuilt(units, shown, call.messages, _changed, _added)
        return replace(request_context, messages=_joined(fitted))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: own.ModelResponse
    ) -> own.ModelResponse:
        if self._call is None or self._step is None:
            return response
        if request_context.streaming:  # what has reached the user stands, and the next request is cut
            await in_thread(self._call.report_answer, response)
        elif await in_thread(self._call.answered, response):
            raise RetryModelRequest()
        stamp = await in_thread(self._conversations.stamp, self._step)
        return replace(response, metadata=(response.metadata or {}) | {_STAMP: stamp})

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> own.ModelResponse:
        if self._call is not None and await in_thread(self._call.failed, error):
            raise RetryModelRequest()
        raise error


def _stamp(messages: list[own.ModelMessage]) -> object:
    """The latest stamp. A program may add words of its own in the model's name, and those have none."""
    return next(filter(None, ((message.metadata or {}).get(_STAMP) for message in reversed(messages))), None)


def _callers_stamp(ctx: RunContext[Any]) -> object:
    """The stamp of the answer that called the tool. An earlier one may belong to an opening that others share."""
    return _stamp([message for message in ctx.messages if isinstance(message, own.ModelResponse)][-1:])


def _shown(_: RunContext[Any], image: Image) -> own.BinaryContent:
    return own.BinaryContent(image.data, media_type=image.media_type)


def _other_fields(request: ModelRequestContext) -> Frame:
    parameters = request.model_request_parameters
    return {
        "model": request.model.model_name,
        "system": [part.content for part in parameters.instruction_parts or ()],
        "tools": [[each.name, each.description, each.parameters_json_schema] for each in parameters.tool_defs.values()],
        "max_tokens": (request.model_settings or {}).get("max_tokens"),
        **cache_mark(request.model_settings, request.model.settings),
    }


def _frames(response: own.ModelResponse) -> list[Frame]:
    usage, cut_short = response.usage, response.finish_reason == "length"
    for_an_hour = getattr(usage, "cache_write_1h_tokens", None)  # older versions lack it
    cache = (usage.cache_read_tokens, usage.cache_write_tokens, for_an_hour)
    return answer_frames(
        response.text or "", token_counts(usage.input_tokens, usage.output_tokens, *cache), cut_short=cut_short
    )


def _units(messages: list[own.ModelMessage]) -> list[Unit]:
    units: list[Unit] = []
    for message in messages:
        if isinstance(message, own.ModelRequest) and message.parts:
            units += [replace(message, parts=[part]) for part in message.parts]
        else:
            units.append(message)
    return units


def _joined(units: list[Unit]) -> list[own.ModelMessage]:
    messages: list[own.ModelMessage] = []
    for kind, group in groupby(units, type):
        run: list[Any] = list(group)
        if issubclass(kind, own.ModelRequest):
            run = [replace(run[-1], parts=[part for request in run for part in request.parts])]
        messages += run
    return messages


def _view(unit: Unit) -> Frame | None:
    """Parts that set up the conversation, such as a system prompt or a change of tools, are never cut."""
    if isinstance(unit, own.ModelResponse):
        natives = (part for part in unit.parts if isinstance(part, own.NativeToolReturnPart))
        spent = [part.tool_name for part in natives if "tool_search" not in part.tool_name]
        return views.answer(views.numbered([_response_view(part) for part in unit.parts]), spent)
    part = next(iter(unit.parts), None)
    if isinstance(part, own.UserPromptPart):
        return {"role": "user", "content": views.numbered([_item_view(item) for item in _items(part)])}
    if isinstance(part, own.ToolReturnPart):
        blocks = views.numbered([_item_view(item) for item in _items(part)])
        if part.tool_kind:  # the framework reads its own tools' results, so they keep their form
            blocks.append({"type": "tool_reference"})
        return views.result(part.tool_call_id, blocks, failed=part.outcome != "success")
    if isinstance(part, own.SystemPromptPart):
        return {"role": "system", "content": part.content}
    return None


def _items(part: own.UserPromptPart | own.ToolReturnPart) -> list[Any]:
    if isinstance(part, own.UserPromptPart):
        return [part.content] if isinstance(part.content, str) else list(part.content)
    return [part.model_response_str(wrap_if_error=False), *part.files]


def _item_view(item: object) -> Frame | None:
    if isinstance(item, str | own.TextContent):
        return views.text(item if isinstance(item, str) else item.content)
    if isinstance(item, own.BinaryContent):
        return views.media(item.media_type, base64=item.base64)
    if isinstance(item, own.FileUrl):
        return views.media("image" if isinstance(item, own.ImageUrl) else "document", url=item.url)
    return None


def _response_view(part: own.ModelResponsePart) -> Frame | None:
    if isinstance(part, own.TextPart):
        return views.text(part.content)
    if isinstance(part, own.ThinkingPart):
        return views.thinking(part.content, part.signature if part.provider_name in ("anthropic", "bedrock") else None)
    if isinstance(part, own.ToolCallPart):
        signed = bool(part.tool_kind or (part.provider_details or {}).get("thought_signature"))
        return views.call(part.tool_call_id, part.tool_name, part.args, signed=signed)
    if isinstance(part, own.FilePart):
        return _item_view(part.content)
    if isinstance(part, own.CompactionPart):
        return {"type": "compaction", "content": part.content}
    if isinstance(part, own.NativeToolReturnPart):
        return {"type": part.tool_name, "content": part.model_response_str()}
    return None


def _added(view: Frame) -> Unit:
    return own.ModelRequest([own.UserPromptPart(view["content"])])


def _changed(unit: Unit, before: Frame, after: Frame) -> Unit:
    if isinstance(unit, own.ModelResponse):
        parts = views.rebuilt(unit.parts, before["content"], after["content"], _changed_part, _added_part)
        return replace(unit, parts=parts)
    (part,) = unit.parts
    assert isinstance(part, own.UserPromptPart | own.ToolReturnPart)
    old, new = (
        views.result_blocks(v) if isinstance(part, own.ToolReturnPart) else v["content"] for v in (before, after)
    )
    items = views.rebuilt(_items(part), old, new, lambda _, __, view: view["text"], lambda view: view["text"])
    content: Any = "\n\n".join(items) if all(isinstance(item, str) for item in items) else items
    return replace(unit, parts=[replace(part, content=content)])


def _changed_part(part: own.ModelResponsePart, _: Frame, view: Frame) -> own.ModelResponsePart:
    if isinstance(part, own.ToolCallPart):
        return replace(part, args=view["input"])
    return replace(part, content=view["text"]) if isinstance(part, own.TextPart) else part


def _added_part(view: Frame) -> own.ModelResponsePart:
    return own.TextPart(view["text"])
