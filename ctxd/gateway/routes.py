"""Which model API a path belongs to. A path here is the upstream's, without its query."""

import re
from urllib.parse import unquote

from msgspec import Struct

from ctxd.apis import APIS
from ctxd.apis.api import Api, usual_error_body
from ctxd.formats.fields import Json


class Route(Struct, frozen=True):
    """A path whose requests hold a history."""

    api: Api
    side: bool = False  # it counts or compacts the history, and is no turn of the conversation
    model: str | None = None  # where the path names it


_PATHS = [
    (re.compile(rf"(?:{path})\Z"), api, side)
    for api in APIS
    for path, side in ((api.turn_path, False), (api.side_path, True))
    if path
]


def route_of(path: str) -> Route | None:
    path = unquote(path).rstrip("/")
    for pattern, api, side in _PATHS:
        if found := pattern.search(path):
            return Route(api, side, found.groupdict().get("model"))
    return None


def local_servers_root(raw_path: str) -> str | None:
    """What comes before the API's own path, for an API that local servers speak."""
    for pattern, api, side in _PATHS:
        if api.has_local_servers and not side and (found := pattern.search(raw_path.rstrip("/"))):
            return raw_path[: found.start()]
    return None


def error_body(route: Route | None, status: int, message: str) -> Json:
    """An error of the gateway's own, in the form that the API's clients can show."""
    return (route.api.error_body if route else usual_error_body)(status, message)
