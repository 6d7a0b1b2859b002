"""What the shapes share: a message is a list of slots, each a part and the way to change it where it lies."""

import copy
import json
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from ctxd.formats.calls import patched_paths, tool_call
from ctxd.formats.fields import Json, WrongShape, string
from ctxd.formats.scripts import scripted
from ctxd.history import Called, Change, Media, Message, Opaque, ParsedMessage, Part, Result, Thought, Words

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}


class Slot(NamedTuple):
    part: Part
    change: Callable[[Any], None] | None = None  # edits the message in place; None where the API allows no edit


class SlotShape:
    """A Shape whose reading and writing come from one walk of the message, so that they cannot disagree."""

    name: str

    def slots(self, message: Message) -> list[Slot]:
        raise NotImplementedError

    def role(self, message: Message) -> Role:
        return role_named(message.get("role"))

    def read(self, message: Message) -> ParsedMessage:
        if not isinstance(message, dict):
            raise WrongShape("a message is not an object")
        role, parts = self.role(message), tuple(slot.part for slot in self.slots(message))
        kinds = {type(part) for part in parts}
        if role == "user" and Result in kinds and Words not in kinds:
            role = "tool"
        return ParsedMessage(role, parts)

    def write(self, message: Message, changes: Mapping[int, Change]) -> Message | None:
        written = copy.deepcopy(message)
        slots = self.slots(written)
        # In order: a result's text is settled before an image in it becomes more text.
        for index in sorted(changes):
            if change := slots[index].change:
                change(changes[index])
        if None in changes.values() and all(isinstance(slot.part, Thought) for slot in self.slots(written)):
            return None
        return written


def role_named(role: object) -> Role:
    if string(role) not in _ROLES:
        raise WrongShape("a message has no known role")
    return _ROLES[string(role)]


def blocks(content: object) -> list[Json]:
    """The list itself, so that a slot can change it."""
    if content is None:
        return []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise WrongShape("a message's content is not a list of objects")
    return content


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def setter(holder: Json, key: str) -> Callable[[Any], None]:
    return lambda value: holder.update({key: value})


def remove(siblings: list[Any], item: object) -> None:
    """By identity, since two blocks may be equal."""
    siblings[:] = [sibling for sibling in siblings if sibling is not item]


def become(block: Json, replacement: Json) -> None:
    """Puts another block in this one's place, under the same cache mark."""
    marks = cache_marks(block)
    block.clear()
    block.update(replacement | marks)


def cache_marks(block: Json) -> Json:
    return {key: block[key] for key in ("cache_control", "prompt_cache_breakpoint") if key in block}


def words(holder: Json, key: str) -> list[Slot]:
    text = string(holder.get(key))
    return [Slot(Words(text), setter(holder, key))] if text else []


def opaque(block: Json) -> Slot:
    marks = cache_marks(block)
    content = {key: value for key, value in block.items() if key not in marks}
    return Slot(Opaque(json.dumps(content, ensure_ascii=False, sort_keys=True)))


def thought(text: object, sealed: object, *, bound: bool) -> Thought:
    """`sealed` is a signature or encrypted text, in base64. It holds all the reasoning, of which `text` may be less."""
    return Thought(max(len(string(text)), len(string(sealed)) * 3 // 4), bound)


def called(
    id: object, tool: object, holder: Json, key: str, *, fixed: bool = False, by_program: bool = False
) -> list[Slot]:
    """A call whose arguments, an object or its JSON text, are at `holder[key]`."""
    arguments = holder.get(key)
    call = tool_call(id, tool, arguments)
    if call.input is None and isinstance(arguments, str) and arguments.strip() not in ("", "{}"):
        return [Slot(Called(call, True, by_program)), Slot(Opaque(as_json(arguments)))]  # they are no JSON object
    if fixed or by_program:
        return [Slot(Called(call, True, by_program))]

    def change(new: Json) -> None:
        holder[key] = as_json(new) if isinstance(arguments, str) else new

    return [Slot(Called(call), change)]


def free_form_call(id: object, tool: object, holder: Json) -> Slot:
    """A call that takes one text, such as a patch. It reads as the argument `input`."""
    call = tool_call(id, tool, {"input": string(holder.get("input"))})
    call = replace(call, path=next(iter(patched_paths(holder.get("input"))), None))

    def change(new: Json) -> None:
        holder["input"] = string(new.get("input")) or as_json(new)

    return Slot(Called(scripted(call, string(holder.get("input"))) if call.tool == "exec" else call), change)


def media_at(address: str, kind: str) -> Media:
    """What a `data:` URL holds, or else the address."""
    if address.startswith("data:"):
        header, found, data = address.partition(";base64,")
        if found:
            return Media(header.removeprefix("data:") or kind, data)
    return Media(kind, address, encoded=False)
