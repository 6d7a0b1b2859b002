"""What becomes of each line between an MCP client and the wrapped server. One thread drives each direction."""

import threading
from collections.abc import Callable
from typing import TypeVar

from ctxd.formats.fields import Json
from ctxd.formats.schemas import NOTHING_FREE
from ctxd.mcp import protocol
from ctxd.mcp.link import Link
from ctxd.mcp.protocol import table
from ctxd.mcp.tools import TOOLS
from ctxd.recent import remember

MAX_REMEMBERED = 4096  # unanswered requests, and tools

_WATCHED = ("initialize", "server/discover", "tools/list", "tools/call")
_MAX_ARGUMENT_CHARS = 4096
_Key = TypeVar("_Key")


class McpRelay:
    def __init__(self, link: Link, answer: Callable[[Json], None]) -> None:
        """`answer` takes the calls of ctxd's own tools."""
        self._link = link
        self._answer = answer
        self._lock = threading.Lock()
        self._requests: dict[object, Json] = {}
        self._tools: dict[str, Json] = {}  # the server's own
        self._server_info: Json = {}
        self._declares_tools = True

    @property
    def awaits_server(self) -> bool:
        return bool(self._requests)

    def from_client(self, line: bytes) -> bytes:
        """What the server gets: the line, or nothing."""
        message = protocol.parse(line)
        if not isinstance(message, dict):
            return line
        if message.get("method") in _WATCHED and protocol.has_id(message):
            name = protocol.called_tool(message)
            if name in TOOLS and name not in self._tools:
                self._answer(message)
                return b""
            self._remember(self._requests, message["id"], _outline(message))
        elif message.get("method") == "notifications/cancelled":
            self._take_request({"id": table(message, "params").get("requestId")})
        return line

    def from_server(self, line: bytes) -> bytes:
        """What the client gets."""
        message = protocol.parse(line) if self._requests else None
        # The server numbers its own requests, so an id alone does not make a response.
        if not isinstance(message, dict) or "method" in message or not (request := self._take_request(message)):
            return line
        result = table(message, "result")
        server_info = table(result, "serverInfo") or table(table(result, "_meta"), protocol.SERVER_INFO_KEY)
        self._server_info = self._server_info or server_info
        if request["method"] == "tools/call":
            return self._link.through(self._context(request), line) if result else line
        changed = self._listed(request, message) if request["method"] == "tools/list" else self._greeted(message)
        return protocol.encode(changed) if changed else line

    def _greeted(self, response: Json) -> Json | None:
        if not (result := table(response, "result")):
            return None
        capabilities = table(result, "capabilities")
        self._declares_tools = isinstance(capabilities.get("tools"), dict)
        if self._declares_tools:
            return None
        return response | {"result": result | {"capabilities": capabilities | {"tools": {}}}}

    def _listed(self, request: Json, response: Json) -> Json | None:
        result = table(response, "result")
        if not isinstance(listed := result.get("tools"), list):
            has_none = not self._declares_tools or table(response, "error").get("code") == protocol.METHOD_NOT_FOUND
            return protocol.listing(request, list(TOOLS.values())) if has_none else None
        for tool in listed:
            if isinstance(tool, dict) and isinstance(name := tool.get("name"), str):
                self._remember(self._tools, name, {key: tool[key] for key in ("name", "outputSchema") if key in tool})
        added = [tool for name, tool in TOOLS.items() if name not in self._tools]
        if result.get("nextCursor") or not added:
            return None
        return response | {"result": result | {"tools": [*listed, *added]}}

    def _context(self, call: Json) -> list[Json]:
        """All that the engine must know to read a call's result: the server's name, the schema and the call."""
        name = protocol.called_tool(call) or ""
        # A client that kept its list of tools from an earlier run may hold a schema that has not been seen here.
        tool = self._tools.get(name) or {"name": name, "outputSchema": NOTHING_FREE}
        known = [{"serverInfo": {"name": self._server_info.get("name")}}, {"tools": [tool]}]
        return [*({"jsonrpc": "2.0", "id": "ctxd", "result": result} for result in known), call]

    def _remember(self, memory: dict[_Key, Json], key: _Key, value: Json) -> None:
        with self._lock:
            remember(memory, key, value, MAX_REMEMBERED)

    def _take_request(self, response: Json) -> Json | None:
        with self._lock:
            return self._requests.pop(response["id"], None) if protocol.has_id(response) else None


def _outline(request: Json) -> Json:
    """The request without the bulk that a call may carry, such as a file to write."""
    params = table(request, "params")
    arguments = {
        name: value[:_MAX_ARGUMENT_CHARS] if isinstance(value, str) else value
        for name, value in table(params, "arguments").items()
    }
    return request | {"jsonrpc": "2.0", "params": params | {"arguments": arguments}}
