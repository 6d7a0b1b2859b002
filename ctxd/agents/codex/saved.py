"""Codex: a JSONL "rollout" for each thread. Early versions wrote the API's items with nothing around them."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxd.agents.codex.home import home
from ctxd.agents.codex.stream import Codex, is_the_users
from ctxd.agents.recording import Builder, Transcript
from ctxd.events import Event, Prompt, ToolCall, ToolResult
from ctxd.formats.content import spoken
from ctxd.formats.dialect import LastFailure
from ctxd.formats.fields import Json, WrongShape, integer, mapping, name, string

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (\d{1,5})$", re.MULTILINE)
_HEADER_CHARS = 200


def places() -> tuple[str, tuple[str, ...]]:
    return home(), ("sessions", "archived_sessions")


def recognises(row: Json) -> bool:
    wrapped = row.get("type") in ("session_meta", "response_item") and "payload" in row
    return wrapped or row.keys() >= {"id", "timestamp", "instructions"}


def read(rows: Iterable[Json], file: Path) -> list[Transcript]:
    dialect = Codex(LastFailure())
    builder: Builder | None = None
    for row in rows:
        if "payload" not in row:
            row = {"type": "response_item", "payload": row}
        kind, payload = string(row.get("type")), mapping(row["payload"])
        builder = builder or _builder(payload if kind == "session_meta" or "instructions" in payload else {}, file)
        with suppress(WrongShape):
            events = [event for event in dialect.read(kind, row) or [] if not isinstance(event, Prompt)]
            builder.add([*(_completed(event, payload) for event in events), *_prompts(kind, payload)])
    return builder.finish() if builder else []


def _builder(meta: Json, file: Path) -> Builder:
    thread, cwd = name(meta.get("id")) or file.name.partition(".")[0], name(meta.get("cwd"))
    spawn = mapping(mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn"))
    if parent := name(meta.get("parent_thread_id") or spawn.get("parent_thread_id")):
        return Builder("codex", parent, thread, cwd)
    return Builder("codex", thread, None, cwd)


def _prompts(kind: str, payload: Json) -> Sequence[Event]:
    if kind == "compacted":
        return spoken("user", payload.get("message"))
    if kind == "response_item" and is_the_users(payload):
        return spoken("user", payload.get("content"))
    return []


def _completed(event: Event, payload: Json) -> Event:
    """With what a live hook is told apart: a patch's text, and a command's bare output and exit code."""
    if isinstance(event, ToolCall) and not event.input and (text := string(payload.get("input"))):
        return replace(event, input={"input": text})
    if not isinstance(event, ToolResult):
        return event
    if event.text.startswith('{"output":'):
        with suppress(ValueError, RecursionError):
            wrapped = json.loads(event.text)
            if isinstance(wrapped["output"], str) and "metadata" in wrapped:
                return replace(
                    event, text=wrapped["output"], exit_code=integer(mapping(wrapped["metadata"]).get("exit_code"))
                )
    stated = _EXIT_CODE.search(event.text, 0, _HEADER_CHARS)
    return replace(event, exit_code=int(stated[1])) if stated else event
