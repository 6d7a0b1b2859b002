"""A Codex session's transcript as a history. Compactions leave its rows in place, so it goes back to the start."""

from collections.abc import Iterator

from ctxd.agents.codex.stream import is_the_users
from ctxd.formats.fields import Json, mapping


def messages(rows: Iterator[Json]) -> Iterator[Json]:
    """Items of the Responses API, without Codex's own instructions and summaries."""
    for row in rows:
        item = mapping(row.get("payload"))
        if row.get("type") != "response_item" or mapping(row.get("metadata")).get("compaction_output"):
            continue
        if item.get("role") in (None, "assistant") or is_the_users(item):
            yield item
