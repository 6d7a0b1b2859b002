"""Headers whose value is JSON. `ctxd wrap` imports this before it starts the agent, so it imports little."""

from ctxd.formats.fields import Json, mapping
from ctxd.framing import jsontext
from ctxd.refs import to_bytes


def json_header(value: str) -> Json:
    try:
        return mapping(jsontext.decode(to_bytes(value)))
    except jsontext.Unreadable:
        return {}
