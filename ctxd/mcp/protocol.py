"""The little of MCP that ctxd speaks itself, in the handshake revisions and in the stateless one. No I/O."""

from ctxd import __version__
from ctxd.formats.fields import Json, mapping
from ctxd.framing import jsontext

HANDSHAKE_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_REVISION = "2026-07-28"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
_UNSUPPORTED_REVISION = -32022

_REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
_SERVER_INFO = {"name": "ctxd", "version": __version__}
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}


def parse(line: bytes) -> object:
    """The line's JSON, or None."""
    try:
        return jsontext.decode(line.removeprefix(b"\xef\xbb\xbf"))
    except jsontext.Unreadable:
        return None


def encode(message: Json) -> bytes:
    return jsontext.encode(message) + b"\n"


def has_id(message: Json) -> bool:
    return isinstance(message.get("id"), str | int | float)


def called_tool(request: Json) -> str | None:
    name = table(request, "params").get("name")
    return name if request.get("method") == "tools/call" and isinstance(name, str) else None


def table(parent: Json, key: str) -> Json:
    """The object at `key`; empty when it is missing or something else."""
    return mapping(parent.get(key))


def success(request: Json, result: Json) -> Json:
    if _stateless_revision(request):
        result = result | {"resultType": "complete", "_meta": {SERVER_INFO_KEY: _SERVER_INFO}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def failure(request: Json, code: int, message: str, **details: object) -> Json:
    return {"jsonrpc": "2.0", "id": request.get("id"), "error": {"code": code, "message": message, **details}}


def listing(request: Json, tools: list[Json]) -> Json:
    return success(request, {"tools": tools} | (_UNCACHED if _stateless_revision(request) else {}))


def answer_alone(request: Json, tools: list[Json]) -> Json:
    """The reply of a server that has only these tools, to any request but a call of one of them."""
    revision = _stateless_revision(request)
    if revision not in (None, STATELESS_REVISION):
        revisions = {"supported": [*HANDSHAKE_REVISIONS, STATELESS_REVISION], "requested": revision}
        return failure(request, _UNSUPPORTED_REVISION, "unsupported protocol version", data=revisions)
    offer: Json = {"capabilities": {"tools": {}}}
    match request["method"]:
        case "initialize":
            wanted = table(request, "params").get("protocolVersion")
            agreed = wanted if wanted in HANDSHAKE_REVISIONS else HANDSHAKE_REVISIONS[-1]
            return success(request, offer | {"protocolVersion": agreed, "serverInfo": _SERVER_INFO})
        case "server/discover":
            return success(request, offer | {"supportedVersions": [STATELESS_REVISION]} | _UNCACHED)
        case "ping":
            return success(request, {})
        case "tools/list":
            return listing(request, tools)
        case "tools/call":
            return failure(request, INVALID_PARAMS, f"the tools are {', '.join(tool['name'] for tool in tools)}")
    return failure(request, METHOD_NOT_FOUND, "method not found")


def _stateless_revision(request: Json) -> object:
    return table(table(request, "params"), "_meta").get(_REVISION_KEY)
