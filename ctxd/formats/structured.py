"""A tool result that an API takes as a JSON value, not as text."""

from msgspec.structs import replace

from ctxd.events import Copy, JsonPath, ToolResult
from ctxd.formats.copies import with_structured
from ctxd.framing import jsontext


def structured_results(blank: ToolResult, value: object, at: JsonPath, as_text: Copy) -> list[ToolResult]:
    """The value's large strings, so that its form stays. With none, the whole value, which `as_text` then replaces."""
    texts = with_structured([], blank, value, at)
    return texts or [replace(blank, text=jsontext.encode(value).decode(), copies=(as_text,))]
