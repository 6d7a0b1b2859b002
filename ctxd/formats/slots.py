"""The one walk of a message: a list of slots, each a part and the ways to change it where it lies.

A history takes its parts and its edits from the slots, and a stream its events.
"""

import json
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.events import Event, JsonPath, Keep, Prompt, Said, ToolResult
from ctxd.formats.calls import tool_call
from ctxd.formats.content import results
from ctxd.formats.fields import Json, WrongShape, string
from ctxd.framing import jsontext
from ctxd.history import (
    Called,
    Change,
    Media,
    Message,
    Opaque,
    ParsedMessage,
    Part,
    Result,
    Rules,
    Sight,
    Thought,
    Words,
)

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
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class Slot(Struct, frozen=True):
    part: Part
    change: Callable[[Any], None] | None = None  # edits the message in place; None where the API allows no edit
    # What a stream tells of a result, given the message's place in the frame: each text, with its own places.
    outputs: Callable[[JsonPath], Sequence[ToolResult]] | None = None
    is_streamed: bool = True  # false for a call whose result no stream tells of, such as one that the provider runs
    is_malformed: bool = False  # in a history its message is left unread, while a stream reads on
    kind: str = ""  # the API's name for it, where it may matter after its turn; see `Rules.spent`


_MALFORMED = Slot(Opaque(""), is_malformed=True)


class SlotShape:
    """A Shape whose reading and writing come from one walk of the message, so that they cannot disagree."""

    name: str
    rules: Rules
    unstated_role: str | None = None
    between_words = "\n"  # of one answer

    def slots(self, message: Message) -> list[Slot]:
        raise NotImplementedError

    def say(self, text: str, after: Message | None) -> Message:
        raise NotImplementedError

    def role(self, message: Message) -> Role:
        return role_named(message.get("role") or self.unstated_role)

    def sight(self, message: Message) -> Sight:
        return "all"

    def spent_in(self, message: Message) -> Container[str]:
        """More kinds like those of `Rules.spent`, for this message."""
        return ()

    def read(self, message: Message) -> ParsedMessage:
        if not isinstance(message, dict):
            raise WrongShape("a message is not an object")
        role, parts, stays = self.role(message), [], ""
        for slot in self.slots(message):
            if slot.is_malformed:
                raise WrongShape("a message's content is not a list of objects")
            parts.append(slot.part)
            if slot.kind and slot.kind not in self.rules.spent and slot.kind not in self.spent_in(message):
                stays = slot.kind
        kinds = {type(part) for part in parts}
        if role == "user" and Result in kinds and Words not in kinds:
            role = "tool"
        return ParsedMessage(role, tuple(parts), stays, self.sight(message))

    def write(self, message: Message, changes: Mapping[int, Change]) -> Message | None:
        written: Message = _copied(message)
        slots = self.slots(written)
        # In order: a result's text is settled before an image in it becomes more text.
        for index in sorted(changes):
            if change := slots[index].change:
                change(changes[index])
        if None in changes.values() and all(isinstance(slot.part, Thought) for slot in self.slots(written)):
            return None
        return written


def _copied(value: Any) -> Any:
    """Of JSON, in a fraction of `deepcopy`'s time."""
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


def events_of(shape: SlotShape, message: Message, at: JsonPath) -> list[Event]:
    """A whole message as a stream's events, with the model's words first. `at` is its place in the frame.

    Each text in the user's role is a Prompt, whoever wrote it. The words of any third role are not told.
    """
    role = _ROLES.get(string(message.get("role") or shape.unstated_role))
    events: list[Event] = []
    said: list[str] = []
    for slot in shape.slots(message):
        if not slot.is_streamed:
            continue
        part = slot.part
        if isinstance(part, Words):
            if role == "assistant":
                said.append(part.text)
            elif role == "user" and not part.text.isspace():
                events.append(Prompt(text=part.text))
        elif isinstance(part, Called):
            events.append(replace(part.call, keep="bound for a program") if part.by_program else part.call)
        if slot.outputs:
            events += slot.outputs(at)
    if said and not (text := shape.between_words.join(said)).isspace():
        events.insert(0, Said(text=text))
    return events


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


def each_block(content: object, at: JsonPath, read: Callable[[Json, JsonPath], list[Slot]]) -> list[Slot]:
    """The slots of a list of blocks, which lies at `at` in its message."""
    if not isinstance(content, list):
        return [] if content is None else [_MALFORMED]
    slots: list[Slot] = []
    for index, block in enumerate(content):
        if isinstance(block, dict):
            slots += read(block, (*at, index))
        else:
            slots.append(Slot(Words(block), is_malformed=True) if string(block) else _MALFORMED)
    return slots


def unstreamed(slots: list[Slot]) -> list[Slot]:
    return [replace(slot, is_streamed=False) for slot in slots]


def outputs_in(content: object, at: JsonPath, result: Result, keep: Keep | None = None) -> list[ToolResult]:
    """The result as a stream tells of it, where its text is a string or a list of blocks at `at` in the frame."""
    keep = keep or ("not replaceable" if result.fixed else None)
    return results(
        content, at, id=result.id, tool=result.tool, exit_code=result.exit_code, failed=result.failed, keep=keep
    )


def as_json(value: object) -> str:
    return _ENCODER.encode(value)


def as_exact_json(value: object) -> str:
    """For what is sent. `as_json` rounds a number such as 1e400, and must go on doing so: its text is hashed."""
    return jsontext.dumps_exact(value, _ENCODER)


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


def opaque(block: Json, kind: str | None = None) -> Slot:
    """By default its kind is its type, or else the first of its fields that has a value."""
    marks = cache_marks(block)
    content = {key: value for key, value in block.items() if key not in marks}
    if kind is None:
        kind = string(block.get("type")) or next((key for key, value in content.items() if value is not None), "")
    return Slot(Opaque(json.dumps(content, ensure_ascii=False, sort_keys=True)), kind=kind)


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
        holder[key] = as_exact_json(new) if isinstance(arguments, str) else new

    return [Slot(Called(call), change)]


def media_at(address: str, kind: str) -> Media:
    """What a `data:` URL holds, or else the address."""
    if address.startswith("data:"):
        header, found, data = address.partition(";base64,")
        if found:
            return Media(header.removeprefix("data:") or kind, data)
    return Media(kind, address, encoded=False)
