"""The rows that Claude Code offers for compaction, as messages of its API, and a cut's messages as rows again.

A row that is handed back by its handle stays whole. One that is rebuilt has only its text, calls and results, and loses
what rode with it unseen. So each text that must last is a message that `rides_with` the row, and becomes a row of its
own once that one is rebuilt.
"""

from collections import Counter
from collections.abc import Container, Sequence
from itertools import groupby

import msgspec
from msgspec.structs import replace

from ctxd.agents.claude import restored
from ctxd.agents.claude.riders import ADDED_TEXT, OPENING, Riders, blocks_of, is_lasting, riders_in
from ctxd.apis.messages.rules import is_other_makers, may_be_claudes
from ctxd.apis.messages.shape import Messages
from ctxd.formats.content import words
from ctxd.formats.fields import Json, objects, string
from ctxd.formats.slots import Slot
from ctxd.history import Called, Media, Message, Result, Words

_REBUILDABLE = ("text", "tool_use", "tool_result")


class _Shape(Messages):
    """A message also has `rows`, the positions of those that it came from, and `whole` if no edit may touch it."""

    name = "claude code"

    def spent_in(self, message: Message) -> Container[str]:
        return (ADDED_TEXT,)

    def slots(self, message: Message) -> list[Slot]:
        slots = super().slots(message)
        if not message.get("whole"):
            return slots
        parts = (slot.part for slot in slots)
        return [Slot(replace(p, fixed=True) if isinstance(p, Words | Called | Result | Media) else p) for p in parts]


SHAPE = _Shape()


def as_messages(rows: list[Json], api: list[Json], model: str = "") -> list[Message]:
    """Claude's thinking is left out: Claude Code renews its opening reminders at a compaction, which voids it all.

    Another maker's must come back, and no row can be rebuilt with it. So there the model's rows stay whole.
    """
    sent, thinking = riders_in(api, rows), _thinking_by_call(api)
    signatures = [block.get("signature") for blocks in thinking.values() for block in blocks]
    keeps_thinking = bool(signatures) and (is_other_makers(model) or not may_be_claudes(signatures[-1]))
    messages: list[Message] = []
    for role, run in groupby(_in_sent_order(rows, api), key=lambda numbered: numbered[1].get("role")):
        if role == "assistant":
            kept = [(at, row) for at, row in run if keeps_thinking or _blocks(row)]
            if content := [block for _, row in kept for block in _blocks(row)]:
                weighed = (each for block in content for each in thinking.get(block.get("id", ""), ()))
                content[:0] = [{**each, "signature": ""} for each in weighed] if keeps_thinking else []
                messages.append(
                    {"role": role, "content": content, "rows": [at for at, _ in kept], "whole": keeps_thinking}
                )
            continue
        riding: list[Message] = []
        for at, row in run:
            if not restored.is_note(row):
                message, *beside = _users_row(row, at, sent)
                messages.append(message)
                riding += beside
        messages += riding
    return messages


def as_rows(fitted: Sequence[int | bytes], messages: list[Message]) -> list[int | Json]:
    """Each is the position of a row that stays, or a new row."""
    by_rows = {message["rows"][0]: message for message in messages if "rows" in message}
    rows: list[int | Json] = []
    for item in fitted:
        message = messages[item] if isinstance(item, int) else msgspec.json.decode(item)
        before = by_rows[message["rows"][0]]["content"] if "rows" in message else None
        content = blocks_of(message)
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


def since_compaction(rows: list[Json], api: list[Json]) -> list[Json]:
    """A sub-agent's listing also has the rows from before each compaction. The present ones open as `api` does."""
    opening = {string(block.get("text")).strip() for message in api[:1] for block in blocks_of(message)} - {""}
    start = 0
    for role, run in groupby(enumerate(rows), key=lambda numbered: numbered[1].get("role")):
        if role == "user":
            start = next((at for at, row in run if string(row.get("text")).strip() in opening), start)
    return rows[start:]


def reminder_bytes(api: list[Json]) -> int:
    """What Claude Code adds to the user's messages, such as CLAUDE.md, and adds again after a cut."""
    blocks = (block for message in api for block in blocks_of(message) if not restored.is_note(block))
    texts = (string(block.get("text")) for block in blocks)
    return sum(len(text) for text in texts if text.startswith(OPENING) and not is_lasting(text))


def _in_sent_order(rows: list[Json], api: list[Json]) -> list[tuple[int, Json]]:
    """Each answer whole, and then its results, with their positions.

    A quick tool ends while the model is still writing. Claude Code lists its result there, or else after the answer.
    """
    answers = (blocks_of(message) for message in api if message.get("role") == "assistant")
    by_call = {string(block["id"]): blocks for blocks in answers for block in blocks if "id" in block}
    ordered, held = list[tuple[int, Json]](), list[tuple[int, Json]]()
    whole, seen = Counter[str](), Counter[str]()
    for at, row in enumerate(rows):
        if row.get("role") != "assistant":
            held.append((at, row))
            continue
        names, to_come = _names(_blocks(row)), whole - seen
        if held and not (to_come and names <= to_come):
            ordered += held
            held, whole, seen = [], Counter(), Counter()
        ordered.append((at, row))
        seen += names
        whole = whole or next((_names(by_call[name]) for name in names if name in by_call), whole)
    return ordered + held


def _names(blocks: list[Json]) -> Counter[str]:
    """A call goes by its id, and a text by its words."""
    return Counter(name for block in blocks if (name := string(block.get("id") or block.get("text")).strip()))


def _thinking_by_call(api: list[Json]) -> dict[str, list[Json]]:
    """Each answer's thinking, keyed by the id of that answer's first call."""
    found = {}
    for blocks in map(blocks_of, api):
        if id := next((string(block.get("id")) for block in blocks if block.get("type") == "tool_use"), None):
            found[id] = [block for block in blocks if block.get("type") == "thinking"]
    return found


def _users_row(row: Json, at: int, sent: dict[str, Riders]) -> list[Message]:
    """The row as a message, and then a message for each rider that must last."""
    text, content, riders = string(row.get("text")), list[Json](), list[Riders]()
    for _, result in objects(row.get("toolResults")):
        output = string(result.get("text"))
        riders.append(own := sent.get(string(result.get("tool_use_id")), Riders()))
        content.append(_result(result, [_text(output), *own.media] if own.media else output))
    riders = riders or [sent.get(text.strip(), Riders())]
    if text:
        content.append(_text(text))
    message = {
        "role": "user",
        "content": content + [block for each in riders for block in each.blocks],
        "rows": [at],
        "whole": any(each.blocks or each.skills for each in riders),
        "tells_of_planning": any(each.tells_of_planning for each in riders),
    }
    reminders = [(text, True) for each in riders for text in (*each.skills, *each.lasting)]
    texts = [*reminders, *((text, False) for each in riders for text in each.typed)]
    return [message, *({"role": "user", "content": [_text(t)], "rides_with": at, "whole": w} for t, w in texts)]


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


def _result(result: Json, content: object) -> Json:
    failed = result.get("isError") is True
    return {"type": "tool_result", "tool_use_id": result.get("tool_use_id"), "content": content, "is_error": failed}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
