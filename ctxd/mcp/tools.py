"""The tools that ctxd adds: reading and searching the stored originals."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct

from ctxd.errors import CtxdError
from ctxd.mcp import protocol
from ctxd.mcp.protocol import Json
from ctxd.mcp.stdio import Output
from ctxd.refs import ref_of
from ctxd.session.ledger import Fetch
from ctxd.store import Scope, Store, paging, read_from_first, search, search_in_turn

PAGE_BYTES = 48_000  # agents cut an MCP result at about 50 KB
MAX_WAITING_CALLS = 256
_MEDIA_OPENINGS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"%PDF-")


def _tool(name: str, description: str, **parameters: tuple[str, str]) -> Json:
    properties = {key: {"type": kind, "description": meaning} for key, (kind, meaning) in parameters.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": [next(iter(parameters))]},
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }


TOOLS = {
    tool["name"]: tool
    for tool in (
        _tool(
            "ctxd_get",
            "Read the original of an output that ctxd shortened, or a part of it, instead of running the tool again. "
            "Where a summary or a page says `ctxd get REF --lines A:B`, call this with the same values.",
            ref=("string", "The ref or path that the summary gives"),
            lines=("string", "A:B, counted from 1, both included"),
            bytes=("string", "A:B, offsets from 0, for very long lines"),
            grep=("string", "Only the lines that match this regular expression, numbered"),
            context=("integer", "Lines around each match"),
            pointer=("string", "A JSON pointer, such as /items/0"),
        ),
        _tool(
            "ctxd_search",
            "Search the outputs that ctxd shortened in this project. Gives the best lines as REF:LINE: TEXT.",
            query=("string", "Words to look for, as written"),
            limit=("integer", "At most this many lines; 20 by default"),
        ),
    )
}


class _Get(Struct, forbid_unknown_fields=True):
    ref: str
    lines: str | int | None = None
    bytes: str | None = None
    grep: str | None = None
    context: int = 0
    pointer: str | None = None


class _Search(Struct, forbid_unknown_fields=True):
    query: str
    limit: Annotated[int, Meta(ge=1, le=search.MAX_HITS)] = 20


class Stores(Struct, frozen=True):
    to_read: Callable[[], Iterator[Store]]
    count: Callable[[Fetch], None]  # before the answer leaves, since the agent's hook may then tell of it too
    scope: Scope

    def run(self, tool: str | None, arguments: Json) -> list[str]:
        # Models fill optional arguments with null or "", and quote numbers.
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        if tool == "ctxd_get":
            return self._get(msgspec.convert(given, _Get, strict=False))
        return self._search(msgspec.convert(given, _Search, strict=False))

    def _get(self, asked: _Get) -> list[str]:
        data = read_from_first(self.to_read(), asked.ref, self.scope)
        ref = ref_of(data)
        if data.startswith(_MEDIA_OPENINGS) and not asked.bytes:
            raise CtxdError(f"{ref} is an image or a document of {len(data):,} bytes, and not text")
        page = paging.page(
            data,
            ref,
            lines=None if asked.lines is None else str(asked.lines),
            byte_range=asked.bytes,
            grep=asked.grep,
            context=asked.context,
            pointer=asked.pointer,
            max_bytes=PAGE_BYTES,
        )
        choices = {"lines": asked.lines, "bytes": asked.bytes, "grep": asked.grep, "pointer": asked.pointer}
        part = " ".join(f"{name} {choice}" for name, choice in choices.items() if choice is not None)
        self.count(Fetch(route="MCP", size=len(page.body), ref=ref, part=part or None))
        return list(filter(None, [page.body.decode(errors="replace"), page.more and f"[ctxd: {page.more}]"]))

    def _search(self, asked: _Search) -> list[str]:
        hits = search_in_turn(self.to_read(), asked.query, scope=self.scope, limit=asked.limit)
        found = search.render(hits)
        if hits:
            self.count(Fetch(route="ctxd search", size=len(found.encode()), ref=hits[0].ref, part=asked.query))
        return [found]


class Tools:
    """Answers calls in turn on a thread of its own, so that a slow one holds up no other traffic."""

    def __init__(self, stores: Stores, client: Output) -> None:
        self._stores = stores
        self._client = client
        self._calls: queue.Queue[Json | None] = queue.Queue(MAX_WAITING_CALLS)
        self._worker = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> Self:
        self._worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._calls.put(None)
        self._worker.join()

    def answer(self, call: Json) -> None:
        self._calls.put(call)

    def _work(self) -> None:
        while call := self._calls.get():
            arguments, failed = protocol.table(protocol.table(call, "params"), "arguments"), True
            try:
                texts, failed = self._stores.run(protocol.called_tool(call), arguments), False
            except (CtxdError, OSError, msgspec.ValidationError) as error:
                texts = [str(error)]
            except Exception as error:  # the client must get an answer, and the next call a worker
                texts = [f"ctxd failed with {type(error).__name__}"]
            content = [{"type": "text", "text": text} for text in texts]
            self._client.send(protocol.encode(protocol.success(call, {"content": content, "isError": failed})))
