"""A strict model on loopback that reads files until it has seen enough, behind three APIs, streamed or not."""

import json
import re
import uuid

from tests.agents.model import strings
from tests.agents.rules import AnthropicRules, ResponsesRules, piece
from tests.client.mocks import build_log
from tests.cuts.providers import Anthropic, Chat, Responses, prose
from tests.harness import ctxd

ANSWER = "All read."


def read(path: str) -> str:
    """Read a file."""
    return prose(path, 40)


def write(path: str, content: str) -> dict:
    """Write a file."""
    return {"written": path}


def shell(command: str) -> str:
    """Run a command."""
    return build_log()


def work(steps):
    for number in range(steps):
        yield (
            ("write", {"path": "a", "content": prose(number, 30)})
            if number % 3 == 2
            else ("read", {"path": f"p{number}"})
        )


def sessions():
    return json.loads(ctxd("status", "--json").stdout)["sessions"]


class ScriptedModel:
    """A step is (tool, arguments), or a function of the request that gives one. After the last comes ANSWER."""

    def __init__(self, steps, window):
        self.steps, self.window = list(steps), window
        self.accepted, self.overflows, self.faults = [], 0, []

    def __call__(self, request):
        body = request.body
        api = _Responses() if "input" in body else _Anthropic() if "/messages" in request.path else _Chat()
        tokens = len(piece(body)) // 3
        if tokens > self.window:
            self.overflows += 1
            return api.refuse(request, tokens, self.window)
        if fault := not body.get("previous_response_id") and api.fault(body):
            self.faults.append(fault)
            return request.reply({"error": {"message": fault}}, 400)
        self.accepted.append(body)
        step = self.steps.pop(0) if self.steps else None
        step = step(body) if callable(step) else step
        calls = [(f"call_{uuid.uuid4().hex[:8]}", *step)] if step else []
        said = api.answer(body, f"Step {len(self.accepted)}." if step else ANSWER, calls)
        reply = api.reply(said, tokens) | {"id": f"id_{uuid.uuid4().hex[:8]}", "model": "mock"}
        return _stream(request, api.events(reply)) if body.get("stream") else request.reply(reply)

    def last_text(self):
        return text_of(self.accepted[-1])


def text_of(body):
    return "\n".join(strings({key: value for key, value in body.items() if key != "tools"}))


def last_ref(body):
    return re.findall(r"\b[0-9a-f]{20}\b", text_of(body))[-1]


def _stream(request, events):
    lines = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    text = "".join(f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True))
    request.reply(text.encode(), **{"content-type": "text/event-stream"})


class _Chat(Chat):
    def refuse(self, request, tokens, window):
        message = f"This model's maximum context length is {window} tokens. "
        message += f"However, your messages resulted in {tokens} tokens."
        request.reply({"error": {"message": message, "code": "context_length_exceeded"}}, 400)

    def reply(self, said, tokens):
        choice = {"index": 0, "message": said[0], "finish_reason": "tool_calls" if "tool_calls" in said[0] else "stop"}
        usage = {"prompt_tokens": tokens, "completion_tokens": 20, "total_tokens": tokens + 20}
        return {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}

    def events(self, reply):
        (choice,) = reply["choices"]
        delta = choice.pop("message")
        for index, call in enumerate(delta.get("tool_calls", ())):
            call["index"] = index
        chunk = reply | {"object": "chat.completion.chunk"}
        return [chunk | {"choices": [choice | {"delta": delta}], "usage": None}, chunk | {"choices": []}]


class _Anthropic(Anthropic):
    def refuse(self, request, tokens, window):
        request.reply(AnthropicRules.error(AnthropicRules.too_long(tokens, window), True), 400)

    def reply(self, said, tokens):
        reason = "tool_use" if said[0]["content"][-1]["type"] == "tool_use" else "end_turn"
        usage = {"input_tokens": 10, "cache_read_input_tokens": tokens - 10, "output_tokens": 20}
        return said[0] | {"type": "message", "stop_reason": reason, "usage": usage}

    def events(self, reply):
        events = [{"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}]
        for index, block in enumerate(reply["content"]):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events.append({"type": "content_block_stop", "index": index})
        ending = {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]}
        return [*events, ending, {"type": "message_stop"}]


class _Responses(Responses):
    def refuse(self, request, tokens, window):
        """It names no sizes, and in a stream it comes after the HTTP 200."""
        body = ResponsesRules.error(ResponsesRules.too_long(tokens, window), True)
        if not request.body.get("stream"):
            return request.reply(body, 400)
        begun = self.reply([], 0) | {"id": "refused", "model": "mock", "status": "in_progress", "usage": None}
        failed = begun | {"status": "failed", "error": body["error"]}
        events = [{"type": "response.created", "response": begun}, {"type": "response.failed", "response": failed}]
        return _stream(request, [event | {"sequence_number": number} for number, event in enumerate(events)])

    def reply(self, said, tokens):
        usage = {"input_tokens": tokens, "output_tokens": 20, "total_tokens": tokens + 20}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        output = [{"id": f"fc_{uuid.uuid4().hex[:8]}"} | item for item in said]
        fields = {"object": "response", "created_at": 1, "status": "completed", "output": output, "usage": usage}
        return fields | {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}

    def events(self, reply):
        events = [{"type": "response.created", "response": reply | {"output": [], "status": "in_progress"}}]
        for index, item in enumerate(reply["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            events.append({"type": "response.output_item.added", "item": item, **place})
            for block in item.get("content", ()):
                delta = {"delta": block["text"], "content_index": 0, "logprobs": []}
                events.append({"type": "response.output_text.delta", **delta, **place})
            events.append({"type": "response.output_item.done", "item": item, **place})
        events.append({"type": "response.completed", "response": reply})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]
