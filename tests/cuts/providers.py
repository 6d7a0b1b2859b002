"""Six model APIs: how a loop writes a history for each, and what a strict endpoint refuses."""

import base64
import hashlib
import json
import random
import struct
from itertools import groupby, pairwise

from tests.agents.rules import AnthropicRules, GeminiRules, ResponsesRules, piece

SYSTEM = "You maintain the shop's code."
REMINDER = "Prices are in euros."
MARK = {"cache_control": {"type": "ephemeral"}}


def picture(number):
    """In base64: a PNG's header for 800 by 600 pixels, and bytes that only this picture has."""
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 800, 600)
    return base64.b64encode(header + random.Random(number).randbytes(3000)).decode()


def prose(seed, lines):
    pick = random.Random(seed).choice
    words = ("cart", "price", "stock", "order", "refund", "coupon", "total", "basket", "invoice", "tax")
    return "\n".join(f"{seed} line {line}: {' '.join(pick(words) for _ in range(8))}" for line in range(lines))


def alternate(roles):
    return roles[0] == "user" and all(role != following for role, following in pairwise(roles))


class Provider:
    """A call is (id, tool, arguments), and a result is (id, tool, text, picture or None)."""

    key = "messages"

    def opening(self):
        return []

    def user(self, text):
        return {"role": "user", "content": text}

    def reminder(self):
        """An instruction in the middle of the history, where the API takes one."""
        return [{"role": "system", "content": REMINDER}]

    def request(self, messages):
        return {"model": "mock", self.key: messages}


class Anthropic(Provider):
    def request(self, messages):
        *earlier, last = messages
        if isinstance(last["content"], list):  # the cache mark moves with each request
            last = last | {"content": [*last["content"][:-1], last["content"][-1] | MARK]}
        return {"model": "mock", "max_tokens": 100, "system": SYSTEM, "messages": [*earlier, last]}

    def answer(self, sent, text, calls):
        thinking = {"type": "thinking", "thinking": "Let me see.", "signature": AnthropicRules.signature(sent)}
        uses = [{"type": "tool_use", "id": id, "name": tool, "input": arguments} for id, tool, arguments in calls]
        return [{"role": "assistant", "content": [thinking, {"type": "text", "text": text}, *uses]}]

    def results(self, results):
        def block(id, _, text, image):
            source = {"type": "base64", "media_type": "image/png", "data": image}
            content = [{"type": "text", "text": text}, {"type": "image", "source": source}] if image else text
            return {"type": "tool_result", "tool_use_id": id, "content": content}

        return [{"role": "user", "content": [block(*result) for result in results]}]

    def fault(self, body):
        if any(block["type"] == "text" and not block["text"].strip() for _, block in AnthropicRules.blocks(body)):
            return "text content blocks must be non-empty"
        roles = [role for role, _ in groupby(message["role"] for message in body["messages"])]
        if any((earlier, role) in (("assistant", "system"), ("system", "user")) for earlier, role in pairwise(roles)):
            return "role 'system' must follow a 'user' message, and precede an 'assistant' message or end the array"
        for message in body["messages"]:
            is_result = [isinstance(block, dict) and block["type"] == "tool_result" for block in message["content"]]
            if is_result != sorted(is_result, reverse=True):
                return "tool_result blocks must come first"
        return AnthropicRules.fault(body)


class Chat(Provider):
    def opening(self):
        return [{"role": "system", "content": SYSTEM}]

    def answer(self, sent, text, calls):
        functions = [(id, {"name": tool, "arguments": json.dumps(arguments)}) for id, tool, arguments in calls]
        uses = [{"id": id, "type": "function", "function": function} for id, function in functions]
        return [{"role": "assistant", "content": text} | ({"tool_calls": uses} if uses else {})]

    def results(self, results):
        messages = [{"role": "tool", "tool_call_id": id, "content": text} for id, _, text, _ in results]
        urls = [{"url": f"data:image/png;base64,{image}"} for *_, image in results if image]
        return messages + [self.user([{"type": "image_url", "image_url": url}]) for url in urls]

    def fault(self, body):
        waiting = []
        for message in body["messages"]:
            if not (message.get("content") or message.get("tool_calls") or message["role"] == "tool"):
                return "a message must have content or tool_calls"
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    return "a message with role 'tool' must answer a preceding message with 'tool_calls'"
                waiting.remove(message["tool_call_id"])
            elif waiting:
                break
            for call in message.get("tool_calls") or ():
                waiting.append(call["id"])
                if not isinstance(json.loads(call["function"]["arguments"]), dict):
                    return "arguments must be a JSON object"
        return "each 'tool_call_id' must be answered by a tool message" if waiting else None


class Ollama(Chat):
    def answer(self, sent, text, calls):
        uses = [{"function": {"name": tool, "arguments": arguments}} for _, tool, arguments in calls]
        return [{"role": "assistant", "content": text, "thinking": "Let me see.", "tool_calls": uses}]

    def results(self, results):
        return [
            {"role": "tool", "tool_name": tool, "content": text} | ({"images": [image]} if image else {})
            for _, tool, text, image in results
        ]

    def fault(self, body):
        waiting = []
        for message in body["messages"]:
            functions = [call["function"] for call in message.get("tool_calls", ())]
            if not isinstance(message["content"], str) or not all(isinstance(f["arguments"], dict) for f in functions):
                return "json: cannot unmarshal"
            if message["role"] == "tool":
                if not waiting or waiting.pop(0) != message["tool_name"]:
                    return "a result is out of its call's order"
            elif waiting:
                break
            waiting += [function["name"] for function in functions]
        return "a call has no result" if waiting else None


class Responses(Provider):
    key = "input"

    def opening(self):
        return [{"role": "developer", "content": SYSTEM}]

    def answer(self, sent, text, calls):
        number = hashlib.sha256(piece([sent, text, calls])).hexdigest()[:8]
        said = [{"type": "output_text", "text": text, "annotations": []}]
        return [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": ResponsesRules.SEALED},
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": said},
            *(
                {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(arguments)}
                for id, tool, arguments in calls
            ),
        ]

    def results(self, results):
        def item(id, _, text, image):
            shown = {"type": "input_image", "image_url": f"data:image/png;base64,{image}"}
            output = [{"type": "input_text", "text": text}, shown] if image else text
            return {"type": "function_call_output", "call_id": id, "output": output}

        return [item(*result) for result in results]

    def fault(self, body):
        for earlier, item in zip([{}, *body["input"]], body["input"], strict=False):
            if item.get("id", "").startswith("msg_") and earlier.get("id") != item["id"].replace("msg_", "rs_"):
                return "Item of type 'message' was provided without its required 'reasoning' item."
            blocks = item.get("content") or item.get("output")
            prefix = "output_" if item.get("role") == "assistant" else "input_"
            if isinstance(blocks, list) and not all(block["type"].startswith(prefix) for block in blocks):
                return f"Invalid value: supported types begin with {prefix}"
        return ResponsesRules.fault(body)


class Gemini(Provider):
    key = "contents"

    def __init__(self):
        self._signed = set()

    def request(self, messages):
        return {"contents": messages, "systemInstruction": {"parts": [{"text": SYSTEM}]}}

    def reminder(self):
        return []

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def answer(self, sent, text, calls):
        parts = [{"text": text}, *({"functionCall": {"name": tool, "args": args}} for _, tool, args in calls)]
        signed = parts[1 if calls else 0]
        signed["thoughtSignature"] = GeminiRules.SEALED
        self._signed.add(piece(signed))
        return [{"role": "model", "parts": parts}]

    def results(self, results):
        def part(_, tool, text, image):
            attached = {"parts": [{"inlineData": {"mimeType": "image/png", "data": image}}]} if image else {}
            return {"functionResponse": {"name": tool, "response": {"output": text}, **attached}}

        return [{"role": "user", "parts": [part(*result) for result in results]}]

    def fault(self, body):
        if not alternate([content["role"] for content in body["contents"]]):
            return "Please ensure that multiturn requests alternate between user and model."
        for part in (part for content in body["contents"] for part in content["parts"]):
            if "thoughtSignature" in part and piece(part) not in self._signed:
                return "Corrupted thought signature."
            if not isinstance(part.get("functionResponse", {}).get("response", {}), dict):
                return "Invalid value at 'function_response.response'"
        return GeminiRules.fault(body)


class Bedrock(Provider):
    def request(self, messages):
        *earlier, last = messages
        last = last | {"content": [*last["content"], {"cachePoint": {"type": "default"}}]}
        return {"modelId": "mock", "system": [{"text": SYSTEM}], "messages": [*earlier, last]}

    def reminder(self):
        return []

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def answer(self, sent, text, calls):
        thinking = {"text": "Let me see.", "signature": AnthropicRules.signature(self._for_claude(sent))}
        uses = [{"toolUse": {"toolUseId": id, "name": tool, "input": arguments}} for id, tool, arguments in calls]
        content = [{"reasoningContent": {"reasoningText": thinking}}, {"text": text}, *uses]
        return [{"role": "assistant", "content": content}]

    def results(self, results):
        def block(id, _, text, image):
            shown = [{"image": {"format": "png", "source": {"bytes": image}}}] if image else []
            return {"toolResult": {"toolUseId": id, "content": [{"text": text}, *shown]}}

        return [{"role": "user", "content": [block(*result) for result in results]}]

    def fault(self, body):
        if not alternate([message["role"] for message in body["messages"]]):
            return "A conversation must start with a user message and alternate between user and assistant roles."
        return Anthropic().fault(self._for_claude(body))

    @staticmethod
    def _for_claude(body):
        def block(given):
            ((kind, value),) = given.items()
            if kind == "reasoningContent":
                return {"type": "thinking", **value["reasoningText"]}
            if kind == "toolUse":
                return {"type": "tool_use", "id": value["toolUseId"], **value}
            if kind == "toolResult":
                return {"type": "tool_result", "tool_use_id": value["toolUseId"], **value}
            return {"type": kind, kind: value}

        def message(given):
            return given | {"content": [block(each) for each in given["content"] if "cachePoint" not in each]}

        return body | {"messages": list(map(message, body["messages"]))}


PROVIDERS = [Anthropic, Chat, Responses, Gemini, Ollama, Bedrock]
