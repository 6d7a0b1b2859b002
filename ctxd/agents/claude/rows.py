"""The rows that Claude Code offers for compaction, as messages of its API, and a cut's messages as rows again.

A row that is handed back by its handle stays whole. One that is rebuilt has only its text, calls and results, and loses
what rode with it unseen: images, a skill's text, words that the user typed meanwhile. The API form shows those.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from ctxd.agents.claude.authorship import typed_meanwhile
from ctxd.apis.messages.shape import Messages
from ctxd.formats.content import words
from ctxd.formats.fields import Json, objects, string
from ctxd.formats.slots import Slot
from ctxd.history import Called, Media, Message, Result, Words

_REMINDER = "<system-reminder>"
_REBUILDABLE = ("text", "tool_use", "tool_result")


class _Shape(Messages):
    """A message also has `rows`, the positions of those that it came from, and `whole` if no edit may touch it."""

    name = "claude code"

    def slots(self, message: Message) -> list[Slot]:
        slots = super().slots(message)
        if not message.get("whole"):
            return slots
        parts = (slot.part for slot in slots)
        return [Slot(replace(p, fixed=True) if isinstance(p, Words | Called | Result | Media) else p) for p in parts]


SHAPE = _Shape()


def as_messages(rows: list[Json], api: list[Json]) -> list[Message]:
    """Thinking is left out: Claude Code renews its opening reminders at a compaction, which voids every signature."""
    sent = _Sent(api)
    messages: list[Message] = []
    for role, run in groupby(enumerate(rows), key=lambda numbered: numbered[1].get("role")):
        if role == "assistant":
            if kept := [(at, row) for at, row in run if _blocks(row)]:
                content = [block for _, row in kept for block in _blocks(row)]
                messages.append({"role": role, "content": content, "rows": [at for at, _ in kept]})
            continue
        typed: list[Message] = []
        for at, row in run:
            message, meanwhile = sent.complete(row)
            messages.append(message | {"rows": [at]})
            typed += [{"role": "user", "content": [_text(text)], "rides_with": at} for text in meanwhile]
        messages += typed
    return messages


def as_rows(fitted: Sequence[int | bytes], messages: list[Message]) -> list[int | Json]:
    """Each is the position of a row that stays, or a new row."""
    by_rows = {message["rows"][0]: message for message in messages if "rows" in message}
    rows: list[int | Json] = []
    for item in fitted:
        message = messages[item] if isinstance(item, int) else msgspec.json.decode(item)
        before = by_rows[message["rows"][0]]["content"] if "rows" in message else None
        content = _content(message)
        if before is not None and content[: len(before)] == before:
            rows += message["rows"]
            content = content[len(before) :]
        elif not all(map(_can_be_rebuilt, content)):
            rows += message["rows"]
            continue
        elif message.get("rides_with", -1) in rows:
            content = content[1:]
        if content:
            rows.append(_row(message["role"], content))
    return rows


def reminder_bytes(api: list[Json]) -> int:
    """What Claude Code adds to the user's messages, such as CLAUDE.md, and adds again after a cut."""
    texts = (string(block.get("text")) for message in api for block in _content(message))
    return sum(len(text) for text in texts if text.startswith(_REMINDER))


class _Sent:
    """The user's side of the history in API form."""

    def __init__(self, api: list[Json]) -> None:
        self._results: dict[str, tuple[Json, list[Json]]] = {}  # by call: its block, and the blocks up to the next one
        self._attached: dict[str, list[Json]] = {}  # by a text: the images and documents that follow it
        for message in api:
            beside: list[Json] = []
            attached: list[Json] = []
            for block in _content(message) if message.get("role") == "user" else ():
                if block.get("type") == "tool_result":
                    beside = []
                    self._results[string(block.get("tool_use_id"))] = block, beside
                    continue
                beside.append(block)
                if block.get("type") == "text":
                    self._attached[string(block.get("text")).strip()] = attached
                else:
                    attached.append(block)

    def complete(self, row: Json) -> tuple[Message, list[str]]:
        """A user's row with what rides with it, and what the user typed while its tool ran."""
        text, content, typed = string(row.get("text")), list[Json](), list[str]()
        riders = [] if row.get("toolResults") else self._attached.get(text.strip(), [])
        for _, result in objects(row.get("toolResults")):
            output = string(result.get("text"))
            block, beside = self._results.get(string(result.get("tool_use_id")), ({}, []))
            media = [inner for _, inner in objects(block.get("content")) if inner.get("type") != "text"]
            content.append(_result(result, [_text(output), *media] if media else output))
            shown = words(block.get("content"))
            reminders = shown.partition(output.strip())[2] if output.strip() else shown
            typed += typed_meanwhile(f"{reminders}\n{words(beside)}")
            riders += _riders(beside, text)
        if text:
            content.append(_text(text))
        return {"role": "user", "content": content + riders, "whole": bool(riders)}, typed


def _riders(beside: list[Json], own_text: str) -> Iterator[Json]:
    for block in beside:
        text = string(block.get("text")).strip()
        if block.get("type") != "text":
            yield block
        elif not text.startswith(_REMINDER) and text not in own_text:
            yield _rider(text)


def _blocks(row: Json) -> list[Json]:
    calls = [
        {"type": "tool_use", "id": call.get("tool_use_id"), "name": call.get("tool"), "input": call.get("input")}
        for _, call in objects(row.get("toolUses"))
    ]
    return [_text(row["text"]), *calls] if string(row.get("text")) else calls


def _row(role: str, content: list[Json]) -> Json:
    calls = [
        {"tool_use_id": block["id"], "tool": block["name"], "input": block["input"]}
        for block in content
        if block["type"] == "tool_use"
    ]
    results = [
        {"tool_use_id": block["tool_use_id"], "text": words(block["content"]), "isError": block["is_error"]}
        for block in content
        if block["type"] == "tool_result"
    ]
    return {"role": role, "text": words(content), "toolUses": calls} | ({"toolResults": results} if results else {})


def _can_be_rebuilt(block: Json) -> bool:
    inner = (inner for _, inner in objects(block.get("content")))
    return block.get("type") in _REBUILDABLE and all(map(_can_be_rebuilt, inner))


def _content(message: Json) -> list[Json]:
    content = message.get("content")
    return [_text(content)] if isinstance(content, str) else [block for _, block in objects(content)]


def _result(result: Json, content: object) -> Json:
    failed = result.get("isError") is True
    return {"type": "tool_result", "tool_use_id": result.get("tool_use_id"), "content": content, "is_error": failed}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _rider(text: str) -> Json:
    """No row holds it, so Claude Code wrote it. A block of this type is opaque, and no row is rebuilt from it."""
    return {"type": "from_claude_code", "text": text}
