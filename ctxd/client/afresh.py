"""A history begun again from the brief, for an overflow where the daemon makes no cuts. No I/O."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from ctxd.client.replies import plain
from ctxd.client.wire import Frame

# An earlier brief, or a warning that the program has shown to the model.
_OWN_WORDS = re.compile(r"\A(?:# Handoff brief from ctxd.*?<!-- end of brief -->\s*|ctxd: [^\n]*\Z)", re.DOTALL)


def afresh(messages: Sequence[object], brief: str) -> list[Any]:
    """The system prompt, then the brief and the latest request as one message: some models refuse two in a row."""
    system = takewhile(lambda message: plain(message).get("role") in ("system", "developer"), messages)
    with_brief = (_with_brief(plain(message), brief) for message in reversed(messages))
    return [*system, next(filter(None, with_brief), {"role": "user", "content": brief})]


def _with_brief(message: Frame, brief: str) -> Frame | None:
    """None unless the user wrote it."""
    key = "parts" if "parts" in message else "content"
    content = message.get(key) if message.get("role") == "user" else None
    if isinstance(content, str) and (request := _OWN_WORDS.sub("", content)).strip():
        return message | {key: f"{brief}\n\n{request}"}
    if not isinstance(content, list | tuple):
        return None
    blocks = [block for block in map(plain, content) if not _text(block) or _OWN_WORDS.sub("", _text(block))]
    first_text = next(filter(_text, blocks), None)
    if first_text is None or any(map(_is_tool_result, blocks)):
        return None
    kind = {"type": first_text["type"]} if isinstance(first_text, dict) and "type" in first_text else {}
    return message | {key: [kind | {"text": brief}, *blocks]}


def _text(block: object) -> str:
    text = block.get("text") if isinstance(block, dict) else block
    return text if isinstance(text, str) else ""


def _is_tool_result(block: object) -> bool:
    """Anthropic, Gemini and Bedrock send results in the user's name."""
    return isinstance(block, dict) and (
        block.get("type") == "tool_result"
        or any(block.get(key) for key in ("functionResponse", "function_response", "toolResult"))
    )
