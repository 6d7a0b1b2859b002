"""The private control line by which a gateway has the daemon's engine decide an event.

An agent resends its whole history with each request, so a line holds only the messages that differ from the last
history on its connection.
"""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from ctxd.apis import SHAPES
from ctxd.daemon.control import Refusal, Reply, parse
from ctxd.engine.engine import Engine
from ctxd.events import Compacting, Event, Failure, Forked, ModelSeen, Outcome, Said, Usage
from ctxd.history import History

SUBMIT = "ctxd.submit"
_LINE_BYTES = 2**20  # of messages, since a history may be larger than the daemon lets one frame be


class _Line(Struct, omit_defaults=True, tag=SUBMIT, tag_field="type"):
    model_seen: ModelSeen | None = None
    compacting: Compacting | None = None
    forked: Forked | None = None
    said: Said | None = None
    usage: Usage | None = None
    failure: Failure | None = None
    history: dict[str, Any] | None = None  # its fields, with its shape's name and no messages
    kept: Annotated[int, Meta(ge=0)] = 0  # how many messages of the last history come first
    added: Sequence[bytes] = ()


class Submissions:
    """One end of one connection."""

    def __init__(self) -> None:
        self._messages: Sequence[bytes] = ()

    def lines_for(self, event: Event) -> list[Struct]:
        """Each gets a reply, and the last one's is the event's."""
        match event:
            case ModelSeen():
                return [_Line(model_seen=event)]
            case Compacting():
                return [_Line(compacting=event)]
            case Forked():
                return [_Line(forked=event)]
            case Said():
                return [_Line(said=event)]
            case Usage():
                return [_Line(usage=event)]
            case Failure():
                return [_Line(failure=event)]
        assert isinstance(event, History)
        last, self._messages = self._messages, event.messages
        differing = (index for index, (old, new) in enumerate(zip(last, event.messages, strict=False)) if old != new)
        kept = next(differing, min(len(last), len(event.messages)))
        fields = asdict(event) | {"shape": event.shape.name, "messages": ()}
        lines: list[Struct] = []
        size = 0
        for index, message in enumerate(event.messages[kept:], kept):
            if size and size + len(message) > _LINE_BYTES:
                lines.append(_Line(kept=kept, added=event.messages[kept:index]))
                kept, size = index, 0
            size += len(message)
        return [*lines, _Line(history=fields, kept=kept, added=event.messages[kept:])]

    async def answer(self, message: dict[str, Any], engine: Engine) -> Reply:
        """Raises Refusal."""
        line = parse(message, _Line)
        event = line.model_seen or line.compacting or line.forked or line.said or line.usage or line.failure
        event = event or self._history(line)
        return {"type": f"{SUBMIT}.reply", "outcome": await submit(engine, event) if event else Outcome()}

    def _history(self, line: _Line) -> History | None:
        """None where the line holds only the start of one."""
        has_content = line.history.get("shape") in SHAPES if line.history else line.added
        if not has_content or line.kept > len(self._messages):
            raise Refusal("bad_control", f"{SUBMIT}: it holds no event, or does not follow from the last")
        self._messages = [*self._messages[: line.kept], *line.added]
        if not line.history:
            return None
        history = History(**line.history)
        return replace(history, shape=SHAPES[line.history["shape"]], messages=self._messages)


async def submit(engine: Engine, event: Event) -> Outcome:
    """How a call ended, and what a compaction taught, is stored at once, for whichever engine is next."""
    outcome = await engine.submit(event)
    if isinstance(event, Usage | Failure | Compacting):
        await engine.flush()
    return outcome
