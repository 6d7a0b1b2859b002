"""One file in the global extension folder. pi asks no permission to read a link."""

from collections.abc import Iterator

from ctxd.agents.pi.home import home
from ctxd.install.edits import Edit, WholeFile
from ctxd.install.installation import Read
from ctxd.install.target import Target


def plan(target: Target, read: Read) -> Iterator[Edit]:
    shared = ("relay.js", "fitting.js", "notes.js", "command.js")
    script = target.script("pi", *shared, "pi/limit.js", "pi/command.js", "pi/extension.js")
    yield WholeFile(f"{home()}/extensions/ctxd.js", "the extension", script)


def probe(session: str, output: str) -> dict[str, object]:
    event = {"type": "tool_result", "toolName": "bash", "content": [{"type": "text", "text": output}]}
    return {"event": event, "ctx": {"sessionId": session}}
