"""A conversation that grows, in each API's own words, and a strict model to hold it with."""

import json
import uuid

from tests.gateway.servers import Reply
from tests.harness import jsonl
from tests.samples import sse

BYTES_PER_TOKEN = 3


def source_file(number, functions=60):
    return "".join(f"def rule_{number}_{n}(order):\n    return order.total * {n}\n" for n in range(functions))


class Talk:
    """As an agent holds it: it knows of no cut, and resends everything."""

    key = "messages"

    def __init__(self, model="small", stream=True):
        self.model, self.stream = f"{model}-{uuid.uuid4().hex[:8]}", stream
        self.task = f"Review the rules for {self.model}."
        self.messages, self.calls = [self.user(self.task)], 0

    @property
    def body(self):
        tools = [{"name": "read"}, {"name": "bash"}]
        return {"model": self.model, "stream": self.stream, self.key: list(self.messages), "tools": tools}

    def user(self, text):
        return {"role": "user", "content": text}

    def read(self, count=1, functions=60):
        for _ in range(count):
            self.add("read", {"path": f"rules_{self.calls}.py"}, source_file(self.calls, functions))
        return self

    def add(self, tool, arguments, output):
        self.calls += 1
        self.messages += self.exchange(f"call_{self.calls}", tool, arguments, output)
        return self

    def send(self, gateway, headers=None, path=None):
        return gateway.send(path or self.path, self.body, headers)

    def reply(self, tokens):
        return Reply(self.streamed(tokens)) if self.stream else Reply(self.whole(tokens))

    def overflow(self, tokens, window):
        message = f"This model's maximum context length is {window} tokens. However, you requested {tokens} tokens."
        return Reply({"error": {"message": message, "code": "context_length_exceeded"}}, 400)

    def model_with(self, window):
        def answer(request):
            tokens = tokens_in(request)
            return self.overflow(tokens, window) if tokens > window else self.reply(tokens)

        return answer


def tokens_in(request):
    return len(json.dumps(request.json, separators=(",", ":"))) // BYTES_PER_TOKEN


class Anthropic(Talk):
    path = "/v1/messages"

    def exchange(self, id, tool, arguments, output):
        return [
            {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": tool, "input": arguments}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": output}]},
        ]

    def whole(self, tokens):
        usage = {"input_tokens": 10, "cache_read_input_tokens": tokens - 10, "output_tokens": 5}
        return {"type": "message", "role": "assistant", "content": [], "stop_reason": "end_turn", "usage": usage}

    def streamed(self, tokens):
        yield sse({"type": "message_start", "message": self.whole(tokens)})
        yield sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}})

    def overflow(self, tokens, window):
        error = {"type": "invalid_request_error", "message": f"prompt is too long: {tokens} tokens > {window} maximum"}
        return Reply({"type": "error", "error": error}, 400)


class Chat(Talk):
    path = "/v1/chat/completions"

    def exchange(self, id, tool, arguments, output):
        call = {"id": id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": id, "content": output}]

    def whole(self, tokens):
        choice = {"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 5}}

    def streamed(self, tokens):
        yield sse({"id": "c", "choices": [{"delta": {"content": "ok"}, "finish_reason": None}], "usage": None})
        yield sse({"id": "c", "choices": [{"delta": {}, "finish_reason": "stop"}]})
        yield sse({"id": "c", "choices": [], "usage": self.whole(tokens)["usage"]}) + b"data: [DONE]\n\n"


class Responses(Talk):
    path, key = "/v1/responses", "input"

    def exchange(self, id, tool, arguments, output):
        return [
            {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": id, "output": output},
        ]

    def whole(self, tokens):
        usage = {"input_tokens": tokens, "output_tokens": 5}
        return {"id": f"resp_{self.model}", "type": "response", "object": "response", "usage": usage}

    def streamed(self, tokens):
        yield sse({"type": "response.created", "response": {"id": f"resp_{self.model}"}})
        yield sse({"type": "response.completed", "response": self.whole(tokens)})


class Gemini(Talk):
    key = "contents"

    @property
    def path(self):
        return f"/v1beta/models/{self.model}:" + ("streamGenerateContent?alt=sse" if self.stream else "generateContent")

    @property
    def body(self):
        return {"contents": list(self.messages)}

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def exchange(self, id, tool, arguments, output):
        return [
            {"role": "model", "parts": [{"functionCall": {"name": tool, "args": arguments}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": tool, "response": {"output": output}}}]},
        ]

    def whole(self, tokens):
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 5}
        return {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}

    def streamed(self, tokens):
        yield sse(self.whole(tokens), newline=b"\r\n")

    def overflow(self, tokens, window):
        message = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        return Reply(json.dumps([{"error": {"code": 400, "message": message}}]).encode(), 400)


class Ollama(Talk):
    path = "/api/chat"

    def exchange(self, id, tool, arguments, output):
        return [
            {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": tool, "arguments": arguments}}]},
            {"role": "tool", "tool_name": tool, "content": output},
        ]

    def whole(self, tokens):
        return {"model": self.model, "done": True, "prompt_eval_count": tokens, "eval_count": 5}

    def reply(self, tokens):
        lines = [jsonl({"model": self.model, "done": False, "message": {"content": "ok"}}), jsonl(self.whole(tokens))]
        return Reply(lines, headers={"Content-Type": "application/x-ndjson"}) if self.stream else super().reply(tokens)

    def overflow(self, tokens, window):
        return Reply({"error": "the input length exceeds the context length"}, 400)


TALKS = [Anthropic, Chat, Responses, Gemini, Ollama]
