"""The tools that ctxd adds: reading and searching the stored originals."""

import queue
import threading
from typing import Self

import msgspec

from ctxd.errors import CtxdError
from ctxd.formats.fields import Json
from ctxd.mcp import protocol
from ctxd.mcp.stdio import LineWriter
from ctxd.retrieval.retriever import Retriever

MAX_WAITING_CALLS = 256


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
            turn=("string", "Of a transcript: N or A:B"),
            page=("integer", "Of a transcript: the page to read on at"),
        ),
        _tool(
            "ctxd_search",
            "Search what was said, done and printed in this project's sessions, including what has left your context. "
            "Gives the best passages as REF:LINE: [speaker, turn, date] TEXT.",
            query=("string", "A question, or keywords such as a name, a path or an error"),
            limit=("integer", "This many passages; by default, as many as fit in 4 KB"),
        ),
    )
}


class Tools:
    """Answers calls in turn on a thread of its own, so that a slow one holds up no other traffic."""

    def __init__(self, retriever: Retriever, client: LineWriter) -> None:
        self._retriever = retriever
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
                texts, failed = self._retriever.run(protocol.called_tool(call), arguments), False
            except (CtxdError, OSError, msgspec.ValidationError) as error:
                texts = [str(error)]
            except Exception as error:  # the client must get an answer, and the next call a worker
                texts = [f"ctxd failed with {type(error).__name__}"]
            content = [{"type": "text", "text": text} for text in texts]
            self._client.send(protocol.encode(protocol.success(call, {"content": content, "isError": failed})))
