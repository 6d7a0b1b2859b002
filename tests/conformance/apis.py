"""How each API writes a conversation. A new API adds its writer to WRITERS."""

import json

from tests.conformance.conversation import MODEL, Text

SAID = "Working on it."


def as_object(call):
    return call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}


class Writer:
    history = "messages"

    def user(self, text):
        return {"role": "user", "content": text}

    def step(self, id, call):
        """The messages of a call, and of its result."""
        raise NotImplementedError

    def request(self, turns):
        messages = []
        for turn in turns:
            messages += [self.user(turn.text)] if isinstance(turn, Text) else self.step(turn.id, turn.call)
        return {"model": MODEL, self.history: messages}

    def requests(self, turns):
        """One for each model call. Texts that follow each other go out together."""
        ends = [at for at, turn in enumerate(turns) if not isinstance(turn, Text)]
        return [self.request(turns[:end]) for end in (*ends, len(turns))]


class Anthropic(Writer):
    def step(self, id, call):
        use = {"type": "tool_use", "id": id, "name": call.tool, "input": as_object(call)}
        result = {"type": "tool_result", "tool_use_id": id, "content": call.output, "is_error": call.is_error}
        return [
            {"role": "assistant", "content": [{"type": "text", "text": SAID}, use]},
            {"role": "user", "content": [result]},
        ]


class Chat(Writer):
    def step(self, id, call):
        function = {"name": call.tool, "arguments": json.dumps(as_object(call))}
        return [
            {
                "role": "assistant",
                "content": SAID,
                "tool_calls": [{"id": id, "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": id, "content": call.output},
        ]


class Ollama(Writer):
    def step(self, id, call):
        function = {"name": call.tool, "arguments": as_object(call)}
        return [
            {"role": "assistant", "content": SAID, "tool_calls": [{"function": function}]},
            {"role": "tool", "tool_name": call.tool, "content": call.output},
        ]


class Responses(Writer):
    history = "input"

    def user(self, text):
        return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}

    def step(self, id, call):
        if isinstance(call.arguments, str):
            kind, arguments = "custom_tool_call", {"input": call.arguments}
        else:
            kind, arguments = "function_call", {"arguments": json.dumps(call.arguments)}
        return [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": SAID}]},
            {"type": kind, "call_id": id, "name": call.tool, **arguments},
            {"type": f"{kind}_output", "call_id": id, "output": call.output},
        ]


class Gemini(Writer):
    history = "contents"

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def step(self, id, call):
        named, response = {"id": id, "name": call.tool}, {"error" if call.is_error else "output": call.output}
        return [
            {"role": "model", "parts": [{"text": SAID}, {"functionCall": named | {"args": as_object(call)}}]},
            {"role": "user", "parts": [{"functionResponse": named | {"response": response}}]},
        ]


class Interactions(Writer):
    history = "input"

    def user(self, text):
        return {"type": "user_input", "content": [{"type": "text", "text": text}]}

    def step(self, id, call):
        result = {"call_id": id, "name": call.tool, "result": call.output, "is_error": call.is_error}
        return [
            {"type": "model_output", "content": [{"type": "text", "text": SAID}]},
            {"type": "function_call", "id": id, "name": call.tool, "arguments": as_object(call)},
            {"type": "function_result", **result},
        ]


class Bedrock(Writer):
    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def step(self, id, call):
        use = {"toolUseId": id, "name": call.tool, "input": as_object(call)}
        result = {
            "toolUseId": id,
            "content": [{"text": call.output}],
            "status": "error" if call.is_error else "success",
        }
        return [
            {"role": "assistant", "content": [{"text": SAID}, {"toolUse": use}]},
            {"role": "user", "content": [{"toolResult": result}]},
        ]


WRITERS = {
    "anthropic": Anthropic(),
    "chat": Chat(),
    "ollama": Ollama(),
    "responses": Responses(),
    "gemini": Gemini(),
    "interactions": Interactions(),
    "bedrock": Bedrock(),
}
