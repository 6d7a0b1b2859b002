"""What a tool returns, as the content of a result. No I/O."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from ctxd.client.replies import plain

_BLOCK_TYPES = (
    *("text", "image", "audio", "document", "resource", "resource_link", "image_url"),
    *("input_text", "output_text", "input_image", "input_file"),
)
_UNTYPED_BLOCKS = ({"text"}, {"json"}, {"image"}, {"document"})  # Bedrock's
_LONG_CHARS = 1024


def content_of(output: object) -> str | list[Any]:
    """Text and content blocks stay as they are. Data becomes its JSON."""
    if isinstance(output, bytes | bytearray):
        raise TypeError(f"output must be text, content blocks or data that JSON can hold, not {type(output).__name__}")
    if output is None or isinstance(output, str):
        return output or ""
    if isinstance(output, list) and any(map(_is_block, blocks := list(map(plain, output)))):
        return blocks
    return json.dumps(output, ensure_ascii=False, default=_fields, skipkeys=True)


def _is_block(item: object) -> bool:
    if isinstance(item, dict):
        return item.get("type") in _BLOCK_TYPES or set(item) in _UNTYPED_BLOCKS
    return isinstance(item, str) and len(item) >= _LONG_CHARS


def _fields(value: Any) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, set | frozenset) else str(value)
