"""A caller's list of messages as a request for the daemon, and the daemon's answer as such a list again. No I/O."""

import base64
import json
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from ctxd.client.replies import plain
from ctxd.client.wire import Frame
from ctxd.errors import CtxdError

_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_RESPONSES_BLOCKS = ("input_text", "input_image", "input_file", "output_text")


class UnknownMessage(CtxdError, TypeError):
    """A message is not in the form of any model API."""


class Outgoing:
    """Raises UnknownMessage."""

    def __init__(self, messages: Sequence[object]) -> None:
        self._binary: dict[str, bytes] = {}
        self._given: defaultdict[str, deque[object]] = defaultdict(deque)
        self.messages: list[Frame] = []
        for index, message in enumerate(messages):
            text = self._json(index, message)
            self._given[text].append(message)
            self.messages.append(json.loads(text))
        self.key = _key(self.messages)

    def restored(self, fitted: list[Frame]) -> list[Any]:
        """Each message that is unchanged is the caller's own object. One that has changed is a dict."""
        messages = []
        for message in fitted:
            same = self._given.get(json.dumps(message))
            messages.append(same.popleft() if same else self._with_bytes(message))
        return messages

    def _json(self, index: int, message: object) -> str:
        fields, problem = plain(message), "has no role that a model API knows"
        try:
            if isinstance(fields, dict) and _is_known(fields):
                return json.dumps(fields, default=self._encoded)
        except (TypeError, ValueError, RecursionError) as error:
            problem = f"cannot be written as JSON ({error})"
        raise UnknownMessage(
            f"messages[{index}], a {type(message).__name__}, {problem}, so ctxd leaves the history alone; pass the "
            "dicts or SDK objects that the model's API takes, or use the adapter for your framework in ctxd.adapters"
        )

    def _encoded(self, value: object) -> object:
        """The SDKs of Bedrock and Gemini take images and signatures as bytes."""
        if isinstance(value, bytes):
            text = base64.b64encode(value).decode()
            self._binary[text] = value
            return text
        if not isinstance(fields := plain(value), dict):
            raise TypeError(f"it holds a {type(value).__name__}")
        return fields

    def _with_bytes(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._with_bytes(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._with_bytes(item) for item in value]
        return self._binary.get(value, value) if isinstance(value, str) and value else value


def _is_known(message: Frame) -> bool:
    if "role" in message and "parts" not in message:
        return message["role"] in _ROLES
    is_item = isinstance(message.get("type"), str) and ("content" not in message or message["type"] == "reasoning")
    return is_item or "parts" in message


def _key(messages: list[Frame]) -> str:
    """The field in which these messages' API takes them."""
    if any("parts" in message for message in messages):
        return "contents"
    return "input" if any(map(_is_responses_item, messages)) else "messages"


def _is_responses_item(message: Frame) -> bool:
    content = message.get("content")
    blocks = content if isinstance(content, list) else []
    kinds = (block.get("type") for block in blocks if isinstance(block, dict))
    return "role" not in message or "tools" in message or any(kind in _RESPONSES_BLOCKS for kind in kinds)
