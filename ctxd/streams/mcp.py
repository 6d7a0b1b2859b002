"""The Model Context Protocol: JSON-RPC requests and responses, both directions on one connection."""

from collections.abc import Sequence

from ctxd.events import Event, ToolResult
from ctxd.formats.calls import tool_call
from ctxd.formats.content import results
from ctxd.formats.copies import with_structured
from ctxd.formats.dialect import Dialect, LastFailure
from ctxd.formats.fields import Json, mapping, name, objects
from ctxd.formats.schemas import worth_keeping
from ctxd.recent import Recent


class Mcp(Dialect):
    keys = ("jsonrpc",)

    def __init__(self, last_failure: LastFailure) -> None:
        super().__init__(last_failure)
        self._server: str | None = None
        self._called = Recent[str]()  # tool by request id
        self._schemas = Recent[Json]()  # by tool

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        id, result = name(frame.get("id")), mapping(frame.get("result"))
        if frame.get("method") == "tools/call":
            return self._call(id, mapping(frame.get("params")))
        if "serverInfo" in result:
            self._server = name(mapping(result["serverInfo"]).get("name"))
        for _, tool in objects(result.get("tools")):
            self._schemas.pop(name(tool.get("name")))
            if schema := worth_keeping(tool.get("outputSchema")):
                self._schemas.put(name(tool.get("name")), schema)
        # The answer to a sampling request has a role, and that to an elicitation an action.
        if ("content" in result or "structuredContent" in result) and not ("role" in result or "action" in result):
            return self._result(id, result)
        return []

    def _full_name(self, tool: str | None) -> str | None:
        return f"mcp__{self._server}__{tool}" if self._server and tool else tool

    def _call(self, id: str | None, params: Json) -> list[Event]:
        tool = name(params.get("name"))
        if not (id and tool):
            return []
        self._called.put(id, tool)
        return [tool_call(id, self._full_name(tool), params.get("arguments"))]

    def _result(self, id: str | None, result: Json) -> list[ToolResult]:
        called = self._called.get(id)
        tool, failed = self._full_name(called), result.get("isError") is True
        return with_structured(
            results(result.get("content"), ("result", "content"), id=id, tool=tool, failed=failed),
            ToolResult(text="", id=id, tool=tool, failed=failed),
            result.get("structuredContent"),
            ("result", "structuredContent"),
            self._schemas.get(called),
        )
