"""Which model API a path belongs to, and how that API words an error."""

import re
from http import HTTPStatus
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct

Api = Literal["anthropic", "responses", "chat", "gemini", "ollama"]


class Route(Struct, frozen=True):
    """A path whose requests hold a history."""

    api: Api
    side: bool = False  # it counts or compacts the history, and is no turn of the conversation
    model: str | None = None  # where the path names it


_BY_ENDING = {
    "/messages": Route("anthropic"),
    "/messages/count_tokens": Route("anthropic", side=True),
    "/responses": Route("responses"),
    "/responses/input_tokens": Route("responses", side=True),
    "/responses/compact": Route("responses", side=True),
    "/chat/completions": Route("chat"),
    "/api/chat": Route("ollama"),
}
_GEMINI = re.compile(r"/(?:models/(?P<model>[^/:]+)|[^/:]+):(?P<method>(?:streamG|g)enerateContent|countTokens)$")


def route_of(path: str) -> Route | None:
    """`path` is the upstream's, without its query."""
    path = unquote(path).rstrip("/")
    if found := _GEMINI.search(path):
        return Route("gemini", side=found["method"] == "countTokens", model=found["model"])
    return next((route for ending, route in _BY_ENDING.items() if path.endswith(ending)), None)


def error_body(route: Route | None, status: int, message: str) -> dict[str, object]:
    """An error of the gateway's own, in the form that the API's clients can show."""
    name = HTTPStatus(status).name
    match route.api if route else None:
        case "anthropic":
            kind = "api_error" if status >= 500 else "permission_error" if status == 403 else "invalid_request_error"
            return {"type": "error", "error": {"type": kind, "message": message}}
        case "gemini":
            kind = "UNAVAILABLE" if status >= 500 else "PERMISSION_DENIED" if status == 403 else "INVALID_ARGUMENT"
            return {"error": {"code": status, "message": message, "status": kind}}
        case "ollama":
            return {"error": message}
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": name.lower()}}
