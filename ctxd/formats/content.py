"""The text in a message's or a result's content: a string, or a list of blocks."""

import copy
import json
from collections.abc import Awaitable, Callable
from typing import Any

from ctxd.events import Copy, Event, JsonPath, Keep, Prompt, Said, ToolResult
from ctxd.formats.fields import WrongShape, mapping, string

SLOT = "\0ctxd\0"  # stands where a replacement is to go

_MANY_BLOCKS = 4
_TEXT_BLOCKS = ("text", "input_text", "output_text", None)


def texts(content: object, at: JsonPath) -> list[tuple[JsonPath, str]]:
    """Each text, with its place in the frame. Images and other blocks have none."""
    if isinstance(content, str):
        return [(at, content)]
    found: list[tuple[JsonPath, str]] = []
    for index, block in enumerate(content if isinstance(content, list) else ()):
        if isinstance(block, str):
            found.append(((*at, index), block))
        elif not isinstance(block, dict):
            continue
        elif block.get("type") in _TEXT_BLOCKS and isinstance(block.get("text"), str):
            found.append(((*at, index, "text"), block["text"]))
        elif block.get("type") == "resource" and (text := string(mapping(block.get("resource")).get("text"))):
            found.append(((*at, index, "resource", "text"), text))
    return found


def outputs(content: object, at: JsonPath) -> list[tuple[Copy, str]]:
    """Each text that is an output, and where its replacement goes. Many text blocks in a row are one output."""
    if isinstance(content, str):
        return [(Copy(at), content)]
    found = texts(content, at)
    places = [path[len(at)] for path, _ in found if len(path) > len(at) and "resource" not in path[len(at) :]]
    if not isinstance(content, list) or len(places) < max(_MANY_BLOCKS, len(found)):
        return [(Copy(path), text) for path, text in found]
    first, stop = int(places[0]), int(places[-1]) + 1
    if stop - first > len(places) or any("json" in mapping(block) for block in content):
        return [(Copy(path), text) for path, text in found]  # a text between two images may be about one of them
    # The last block's other fields are kept, as a cache marker stands there.
    merged = {**content[stop - 1], "text": SLOT} if isinstance(content[stop - 1], dict) else SLOT
    return [(around_slot(at, [*content[:first], merged, *content[stop:]]), "\n".join(text for _, text in found))]


def around_slot(at: JsonPath, value: object) -> Copy:
    """A place that becomes `value`, with the replacement for the string `SLOT` in it."""
    before, _, after = json.dumps(value, separators=(",", ":")).partition(json.dumps(SLOT))
    return Copy(at, before + '"', '"' + after, escaped=True, is_value=True)


def filled(place: Copy, replacement: str) -> str | bytes:
    """What the place holds once its result is replaced: a string, or any value as JSON."""
    text = place.before + (json.dumps(replacement)[1:-1] if place.escaped else replacement) + place.after
    return text.encode() if place.is_value else text


async def with_outputs_replaced(content: object, replacement_of: Callable[[str], Awaitable[str | None]]) -> Any:
    """A string or a list of blocks with its outputs replaced; None when none is."""
    holder, changed = [copy.deepcopy(content)], False
    for place, text in outputs(content, (0,)):
        if (replacement := await replacement_of(text)) is not None:
            parent: Any = holder
            for step in place.at[:-1]:
                parent = parent[step]
            value = filled(place, replacement)
            parent[place.at[-1]], changed = json.loads(value) if place.is_value else value, True
    return holder[0] if changed else None


def words(content: object) -> str:
    return "\n".join(text for _, text in texts(content, ()) if text)


def spoken(role: object, content: object) -> list[Event]:
    """The model's words as one text. In the user's role each block stays apart, since each may have its own author."""
    if role == "user":
        return [Prompt(text=text) for _, text in texts(content, ()) if text and not text.isspace()]
    text = words(content) if role in ("assistant", "model") else ""
    return [Said(text=text)] if text and not text.isspace() else []


def results(
    content: object,
    at: JsonPath,
    *,
    id: str | None,
    tool: str | None = None,
    command: str | None = None,
    path: str | None = None,
    exit_code: int | None = None,
    failed: bool = False,
    keep: Keep | None = None,
) -> list[ToolResult]:
    """One result for each output in a tool's content, or an empty one: a silent edit still changed its file."""
    if content is not None and not isinstance(content, (str, list)):
        raise WrongShape("a tool result's content is neither a string nor a list of blocks")
    return [
        ToolResult(
            text=text,
            copies=(place,) if place.at else (),
            id=id,
            tool=tool,
            command=command,
            path=path,
            exit_code=exit_code,
            failed=failed,
            keep=keep,
        )
        for place, text in outputs(content, at) or [(Copy(()), "")]
    ]
