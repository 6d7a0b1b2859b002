"""Gemini CLI: a JSONL file in which a message is written again whenever it changes, or in older versions one object."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from ctxd.agents.gemini.home import home
from ctxd.agents.gemini.stream import GeminiCli, marks_compression
from ctxd.agents.recording import Builder, Transcript
from ctxd.apis.gemini.shape import function_results
from ctxd.events import Compacted, Event, ToolResult
from ctxd.formats.content import spoken, words
from ctxd.formats.dialect import LastFailure
from ctxd.formats.fields import Json, WrongShape, mapping, name, objects

_EXIT_CODE = re.compile(r"^Exit Code: (\d{1,5})$", re.MULTILINE)
_FOOTER_CHARS = 200


def places() -> tuple[str, tuple[str, ...]]:
    return home(), ("tmp/*/chats",)


def recognises(row: Json) -> bool:
    return row.keys() >= {"sessionId", "projectHash"} or (row.get("type") == "gemini" and "content" in row)


def read(rows: Iterable[Json], file: Path) -> list[Transcript]:
    header: Json = {}
    latest: dict[object, Json] = {}
    for row in rows:
        header = header or row
        for message in _messages(row):
            latest[name(message.get("id")) or len(latest)] = message
    session = name(header.get("sessionId")) or file.name.partition(".")[0]
    is_sub_agent = header.get("kind") == "subagent"  # its folder is named after its session
    builder = Builder("gemini", file.parent.name, session) if is_sub_agent else Builder("gemini", session)
    dialect, messages = GeminiCli(LastFailure()), list(latest.values())
    for message, following in zip(messages, [*messages[1:], {}], strict=False):
        if marks_compression(following):
            builder.add([Compacted()])
        with suppress(WrongShape):
            events = _user(message) if message["type"] == "user" else dialect.read("gemini", message) or []
            builder.add(map(_with_exit_code, events))
    return builder.finish()


def _messages(row: Json) -> Iterator[Json]:
    listed = row.get("messages") or mapping(row.get("$set")).get("messages") or [row]
    return (message for _, message in objects(listed) if message.get("type") in ("user", "gemini"))


def _user(message: Json) -> list[Event]:
    text = words(message.get("content"))
    said = [] if text.startswith("<session_context>") else spoken("user", text)
    return [*function_results(message.get("content"), ()), *said]


def _with_exit_code(event: Event) -> Event:
    if isinstance(event, ToolResult) and (stated := _EXIT_CODE.search(event.text[-_FOOTER_CHARS:])):
        return replace(event, exit_code=int(stated[1]))
    return event
