"""A Gemini CLI session's transcript as a history. Compressions only append to it, so it goes back to the start."""

from collections.abc import Iterator
from itertools import groupby

from ctxd.agents.gemini.stream import marks_compression
from ctxd.formats.content import texts
from ctxd.formats.fields import Json, name, objects

_NOT_THE_USERS = ("<session_context>", "<hook_context>")


def messages(rows: Iterator[Json]) -> Iterator[Json]:
    """Contents of the Gemini API."""
    for row in _latest_of_each(rows):
        parts = [{"text": text} for _, text in texts(row.get("content"), ()) if text]
        if row.get("type") == "gemini":
            yield from _step(parts, [call for _, call in objects(row.get("toolCalls")) if call.get("result")])
        elif row.get("type") == "user" and (typed := [p for p in parts if not p["text"].startswith(_NOT_THE_USERS)]):
            yield {"role": "user", "parts": typed}


def _latest_of_each(rows: Iterator[Json]) -> list[Json]:
    """A row is written again as its calls run. A compression writes its summary and copies of what it keeps at once."""
    latest: dict[str | None, Json] = {}
    for _, written_together in groupby(rows, key=lambda row: "type" in row):
        batch = list(written_together)
        if not any(map(marks_compression, batch)):
            latest |= {name(row.get("id")): row for row in batch}
    return list(latest.values())


def _step(said: list[Json], calls: list[Json]) -> Iterator[Json]:
    made = [{"functionCall": {key: call.get(key) for key in ("id", "name", "args")}} for call in calls]
    if said or made:
        yield {"role": "model", "parts": said + made}
    if calls:
        yield {"role": "user", "parts": [part for call in calls for _, part in objects(call["result"])]}
