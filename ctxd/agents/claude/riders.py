"""A row's *riders* are sent with it but are not in it: images, a skill's text, reminders. The API form has them."""

import re
from collections import defaultdict, deque
from collections.abc import Set

from msgspec import Struct

from ctxd.agents.claude.authorship import typed_meanwhile
from ctxd.formats.content import words
from ctxd.formats.fields import Json, objects, string

OPENING, CLOSING = "<system-reminder>\n", "\n</system-reminder>"
ADDED_TEXT = "from_claude_code"  # as a block's type, it keeps a text from being edited or taken for the user's

# Reminders that Claude Code does not send again by itself.
_LASTING = (
    *("Contents of ", "The following skills were invoked", "A plan file exists from plan mode", "## Exited Plan Mode"),
    *("[SYSTEM NOTIFICATION", "<task-notification>", "A background agent completed a task"),
)
_PLANNING = ("Plan mode is active", "Plan mode still active")
_INVOKED = re.compile(r"(?:Launching skill: |<command-message>)([^<\n]++)")
_NOTIFICATION = "<task-notification>"
_BETWEEN_REMINDERS = re.compile(rf"(?<={CLOSING})\n++(?={OPENING})")


class Riders(Struct):
    media: list[Json] = []  # inside a result
    blocks: list[Json] = []  # beside it. No row can be rebuilt with these
    typed: list[str] = []  # by the user, while a tool ran
    skills: list[str] = []  # each as a reminder, which nobody can take for the user's words
    lasting: list[str] = []  # reminders
    tells_of_planning: bool = False


def reminder(text: str) -> str:
    """Wraps a text as a reminder. A closing tag in it is escaped, or the rest would pass for the user's words."""
    return OPENING + text.replace("</system-reminder>", "<\\/system-reminder>") + CLOSING


def is_lasting(text: str) -> bool:
    return text.startswith(OPENING) and text.startswith(_LASTING, len(OPENING))


def blocks_of(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else [each for _, each in objects(content)]


def riders_in(api: list[Json], rows: list[Json]) -> dict[str, Riders]:
    """Each row's riders, keyed by its result's id, or else by its stripped text."""
    results = (result for row in rows for _, result in objects(row.get("toolResults")))
    outputs = {string(result.get("tool_use_id")): string(result.get("text")).strip() for result in results}
    reader = _Reader(outputs, {string(row.get("text")).strip() for row in rows if row.get("role") == "user"})
    for message in api:
        if message.get("role") == "user":
            reader.read(blocks_of(message))
    return reader.found


class _Reader:
    def __init__(self, outputs: dict[str, str], texts: Set[str]) -> None:
        self.found: dict[str, Riders] = defaultdict(Riders)
        self._outputs, self._texts = outputs, texts
        self._seen = set(texts)

    def read(self, blocks: list[Json]) -> None:
        """Results come first. What follows rides with the last of them, or else with the nearest text of a row."""
        texts = [string(block.get("text")).strip() for block in blocks]
        riders = self.found[next((text for text in texts if text and text in self._texts), "")]
        invoked = deque[tuple[str, Riders]]()  # the skills whose texts are yet to come
        has_results = False
        for block, text in zip(blocks, texts, strict=True):
            own = ""
            if block.get("type") == "tool_result":
                id, has_results = string(block.get("tool_use_id")), True
                own, riders = self._outputs.get(id, ""), self.found[id]
                self._read_result(block, own, riders)
            elif block.get("type") != "text":
                riders.blocks.append(block)
            elif text in self._texts:
                own, riders = text, riders if has_results else self.found[text]
            elif text.startswith(OPENING):
                self._read_reminders(text, riders, may_be_typed=has_results)
            elif invoked:
                name, carrier = invoked.popleft()
                carrier.skills.append(reminder(f"The following skills were invoked:\n\n### Skill: {name}\n\n{text}"))
            elif has_results:
                riders.blocks.append({"type": ADDED_TEXT, "text": text})
            if named := _INVOKED.match(own):
                invoked.append((named[1], riders))

    def _read_result(self, block: Json, output: str, riders: Riders) -> None:
        """Only what follows the tool's own output is Claude Code's."""
        riders.media += [inner for _, inner in objects(block.get("content")) if inner.get("type") != "text"]
        shown = words(block.get("content"))
        self._read_reminders(shown.partition(output)[2] if output else shown, riders, may_be_typed=True)

    def _read_reminders(self, text: str, riders: Riders, *, may_be_typed: bool) -> None:
        for each in _BETWEEN_REMINDERS.split(text[max(text.find(OPENING), 0) :].strip()):
            inside = each.removeprefix(OPENING).removesuffix(CLOSING)
            if reminder(inside) in self._seen or inside[max(inside.find(_NOTIFICATION), 0) :].strip() in self._texts:
                continue  # it is a row of its own, or it was sent twice
            if is_lasting(each):
                self._seen.add(reminder(inside))
                riders.lasting.append(reminder(inside))
            elif inside.startswith(_PLANNING):
                riders.tells_of_planning = True
            elif may_be_typed:
                riders.typed += typed_meanwhile(each)
