"""Codex: a JSONL "rollout" for each thread. Early versions wrote the API's items with nothing around them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from msgspec.structs import replace

from ctxd.agents.codex.home import home
from ctxd.agents.codex.items import authored_blocks, output_and_exit_code
from ctxd.agents.codex.stream import Codex
from ctxd.agents.recording import Builder, Transcript
from ctxd.events import Event, ToolResult
from ctxd.formats.dialect import LastFailure
from ctxd.formats.fields import Json, WrongShape, mapping, name, string

_LATEST_ITEMS = 24  # about six answers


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
            builder.add(map(_unwrapped, dialect.read(kind, row) or []), row.get("timestamp"))
    return builder.finish() if builder else []


def messages(rows: Iterable[Json]) -> Iterator[Json]:
    """Items of the Responses API, back to the start, since a compaction leaves the rows before it in place.

    An item cannot say who wrote a text. So the summaries are left out, with all else that Codex says is its own.
    """
    for row in rows:
        item = mapping(row.get("payload"))
        if row.get("type") != "response_item" or mapping(row.get("metadata")).get("compaction_output"):
            continue
        if item.get("role") in (None, "assistant"):
            yield item
        elif item["role"] == "user" and (blocks := [block for author, block in authored_blocks(item) if not author]):
            yield item | {"content": blocks}


def latest_messages(newest_first: Iterator[Json]) -> Iterator[Json]:
    """The model's last few answers and their results, oldest first."""
    since_compaction = takewhile(lambda row: row.get("type") != "compacted", newest_first)
    items = (item for item in messages(since_compaction) if item.get("role") != "user")
    latest = list(islice(items, _LATEST_ITEMS))[::-1]
    calls = {string(item.get("call_id")) for item in latest if "output" not in item}
    return (item for item in latest if "output" not in item or string(item.get("call_id")) in calls)


def _builder(meta: Json, file: Path) -> Builder:
    thread, cwd = name(meta.get("id")) or file.name.partition(".")[0], name(meta.get("cwd"))
    spawn = mapping(mapping(mapping(meta.get("source")).get("subagent")).get("thread_spawn"))
    parent = name(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))
    builder = Builder("codex", parent or thread, thread if parent else None, cwd)
    builder.transcript.is_fork = bool(meta.get("forked_from_id"))
    return builder


def _unwrapped(event: Event) -> Event:
    """Takes a command's output out of Codex's JSON, since a live hook gets it bare."""
    return replace(event, text=output_and_exit_code(event.text)[0]) if isinstance(event, ToolResult) else event
