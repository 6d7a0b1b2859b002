"""ctxd as middleware for LangChain's `create_agent`."""

import base64
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from ctxd.adapters import views
from ctxd.adapters.conversations import Conversations, Step, answer_frames, cache_mark, token_counts
from ctxd.adapters.tools import Image
from ctxd.client.recovery import ModelCall
from ctxd.client.threads import in_thread
from ctxd.client.wire import Frame

__all__ = ["CtxdMiddleware"]

Block = str | dict[str, Any]

# A provider's own finished calls, as LangChain, OpenAI and Gemini name them.
_SPENT_BLOCKS = (
    *("server_tool_call", "server_tool_result", "executable_code", "code_execution_result"),
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"),
)
# Content blocks that repeat one of `tool_calls`, each with the key of its arguments.
_CALL_BLOCKS = {"tool_use": "input", "tool_call": "args", "function_call": "arguments"}
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_TAKE_IMAGES_FROM_TOOLS = ("anthropic", "bedrock_converse", "google_genai")  # and OpenAI's Responses, but not its Chat
_STAMP = "ctxd"  # in an answer's `response_metadata`, which is saved with it and sent to no model


class CtxdMiddleware(AgentMiddleware[Any, Any, Any]):
    """Fits each request to the model's window. The agent's state keeps the whole history.

    `window` is in tokens, and is needed only for a model that ctxd does not know.
    """

    def __init__(self, *, window: int | None = None) -> None:
        self._conversations = Conversations("langchain", window)
        bound = self._conversations.tools("runtime", ToolRuntime, _callers_stamp, _shown)
        self.tools = [tool(each, parse_docstring=True) for each in bound]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        step, call, fitted_request = self._prepare(request)
        return self._stamped(step, call.run(lambda fitted: handler(fitted_request(fitted))))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        step, call, fitted_request = await in_thread(self._prepare, request)
        response = await call.run_async(lambda fitted: handler(fitted_request(fitted)))
        return await in_thread(self._stamped, step, response)

    def _prepare(
        self, request: ModelRequest[Any]
    ) -> tuple[Step, ModelCall, Callable[[list[Frame]], ModelRequest[Any]]]:
        shown = views.numbered([_view(message) for message in request.messages])

        def fitted_request(fitted: list[Frame]) -> ModelRequest[Any]:
            return request.override(messages=views.rebuilt(request.messages, shown, fitted, _changed, _added))

        step = self._conversations.step_in(_stamp(request.state["messages"]), shown)
        return step, ModelCall(step.session, shown[:], _other_fields(request), _frames), fitted_request

    def _stamped(self, step: Step, response: ModelResponse[Any]) -> ModelResponse[Any]:
        """A copy, since a cache may give one message to many."""
        stamp = {_STAMP: self._conversations.stamp(step)}
        result = [
            each.model_copy(update={"response_metadata": each.response_metadata | stamp})
            if isinstance(each, AIMessage)
            else each
            for each in response.result
        ]
        return replace(response, result=result)


def _stamp(messages: list[AnyMessage]) -> object:
    """The latest stamp. A program may add words of its own in the model's name, and those have none."""
    return next(filter(None, (message.response_metadata.get(_STAMP) for message in reversed(messages))), None)


def _callers_stamp(runtime: ToolRuntime) -> object:
    """The stamp of the answer that called the tool. An earlier one may belong to an opening that others share."""
    return _caller(runtime).get(_STAMP)


def _caller(runtime: ToolRuntime) -> dict[str, Any]:
    """The metadata of the answer that holds the call."""
    answers = (message for message in reversed(runtime.state["messages"]) if isinstance(message, AIMessage))
    return next((answer.response_metadata for answer in answers), {})


def _shown(runtime: ToolRuntime, image: Image) -> list[Block] | None:
    caller = _caller(runtime)
    if caller.get("model_provider") in _TAKE_IMAGES_FROM_TOOLS or caller.get("object") == "response":
        return [{"type": "image", "base64": base64.b64encode(image.data).decode(), "mime_type": image.media_type}]
    return None


def _other_fields(request: ModelRequest[Any]) -> Frame:
    model = request.model
    names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
    return {
        "model": next((name for name in names if isinstance(name, str)), None),
        "system": request.system_prompt,
        "tools": [each if isinstance(each, dict) else convert_to_openai_tool(each) for each in request.tools],
        "max_tokens": request.model_settings.get("max_tokens") or getattr(model, "max_tokens", None),
        **cache_mark(request.model_settings, getattr(model, "__dict__", None)),
    }


def _frames(response: ModelResponse[Any]) -> list[Frame]:
    for message in response.result:
        if isinstance(message, AIMessage) and (usage := message.usage_metadata):
            reason = message.response_metadata.get("finish_reason") or message.response_metadata.get("stop_reason")
            cut_short = reason in ("length", "max_tokens", "MAX_TOKENS", "model_context_window_exceeded")
            return answer_frames(message.text, _counts(usage), cut_short=cut_short)
    return []


def _counts(usage: Mapping[str, Any]) -> Frame:
    details = usage.get("input_token_details") or {}
    # Where Anthropic gives its writes by lifetime, LangChain sets `cache_creation` to zero.
    brief, for_an_hour = (details.get(f"ephemeral_{ttl}_input_tokens") or 0 for ttl in ("5m", "1h"))
    written = brief + for_an_hour or details.get("cache_creation")
    return token_counts(usage["input_tokens"], usage["output_tokens"], details.get("cache_read"), written, for_an_hour)


def _blocks(message: AnyMessage) -> list[Block]:
    return [message.content] if isinstance(message.content, str) else message.content


def _view(message: AnyMessage) -> Frame:
    blocks = views.numbered([_block_view(block, message) for block in _blocks(message)])
    if isinstance(message, ToolMessage):
        return views.result(message.tool_call_id, blocks, failed=message.status == "error")
    if isinstance(message, AIMessage):
        signed = message.additional_kwargs.get(_GEMINI_SIGNATURES, {})
        calls = [*message.tool_calls, *message.invalid_tool_calls]
        blocks += [views.call(each["id"], each["name"], each["args"], signed=each["id"] in signed) for each in calls]
        return views.answer(blocks, _SPENT_BLOCKS)
    role = "system" if isinstance(message, SystemMessage) else getattr(message, "role", "user")
    return {"role": role, "content": blocks}


def _block_view(block: Block, message: AnyMessage) -> Frame | None:
    """A provider's own blocks are understood as they are. LangChain's standard ones are translated."""
    if isinstance(block, str):
        return views.text(block)
    kind = block.get("type")
    if kind in _CALL_BLOCKS:
        return None
    if kind in ("image", "audio", "video", "file") and (block.get("base64") or block.get("url")):
        return views.media(block.get("mime_type") or kind, base64=block.get("base64"), url=block.get("url"))
    if kind in ("reasoning", "thinking"):
        signature = block.get("signature") or (block.get("extras") or {}).get("signature")
        is_gemini = str(message.response_metadata.get("model_provider")).startswith("google")
        return views.thinking(block.get(kind) or "", None if is_gemini else signature)
    if kind == "reasoning_content":  # Bedrock
        return views.thinking(block[kind].get("text") or "", block[kind].get("signature"))
    if kind == "non_standard":
        return dict(block["value"])
    return block


def _added(view: Frame) -> AnyMessage:
    return HumanMessage(view["content"])


def _changed(message: AnyMessage, before: Frame, after: Frame) -> AnyMessage:
    if isinstance(message, ToolMessage):
        content = _content(message, views.result_blocks(before), views.result_blocks(after))
        return message.model_copy(update={"content": content})
    message = message.model_copy(update={"content": _content(message, _without_calls(before), _without_calls(after))})
    if isinstance(message, AIMessage):
        arguments = {block["id"]: block["input"] for block in after["content"] if block.get("type") == "tool_use"}
        return _with_arguments(message, arguments)
    return message


def _without_calls(view: Frame) -> list[Frame]:
    return [block for block in view["content"] if block.get("type") != "tool_use"]


def _content(message: AnyMessage, before: list[Frame], after: list[Frame]) -> str | list[Block]:
    def changed(block: Block, _: Frame, view: Frame) -> Block:
        return view["text"] if isinstance(block, str) else block | {"text": view["text"]}

    if isinstance(message.content, str):
        return "\n\n".join(view["text"] for view in after if view["text"])
    return views.rebuilt(message.content, before, after, changed, dict)


def _with_arguments(message: AIMessage, arguments: dict[str | None, Any]) -> AIMessage:
    """Providers read a call's arguments from `tool_calls` or from the content, so both must change."""
    new = {each["id"]: arguments[each["id"]] for each in message.tool_calls if arguments[each["id"]] != each["args"]}

    def block_with(block: Block) -> Block:
        if isinstance(block, str) or block.get("type") not in _CALL_BLOCKS:
            return block
        id, key = block.get("call_id") or block.get("id"), _CALL_BLOCKS[block["type"]]
        if id not in new:
            return block
        return block | {key: json.dumps(new[id]) if key == "arguments" else new[id]}

    calls = [{**each, "args": new.get(each["id"], each["args"])} for each in message.tool_calls]
    content = message.content if isinstance(message.content, str) else list(map(block_with, message.content))
    return message.model_copy(update={"tool_calls": calls, "content": content})
