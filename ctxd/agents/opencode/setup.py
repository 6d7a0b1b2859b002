"""One file in the global plugin folder. It adds its permissions as it loads, so no settings file changes."""

from collections.abc import Iterator

from ctxd import paths
from ctxd.install.edits import Edit, WholeFile
from ctxd.install.installation import Read
from ctxd.install.target import Target

_SHARED = ("relay.js", "fitting.js", "notes.js", "command.js")


def plan(target: Target, read: Read) -> Iterator[Edit]:
    yield WholeFile(
        _plugin(),
        f"the plugin, which allows links into {target.originals}, `ctxd get` and `ctxd search` without asking",
        target.script("opencode", *_SHARED, "opencode/links.js", "opencode/command.js", "opencode/plugin.js"),
    )


def too_broad(target: Target, read: Read) -> str | None:
    opens_the_folder = 'allow(config, "external_directory"' in read(_plugin())
    return f"the external_directory rule in {_plugin()}" if opens_the_folder else None


def _plugin() -> str:
    return f"{paths.config_home()}/opencode/plugins/ctxd.js"


def probe(session: str, output: str) -> dict[str, object]:
    return {"hook": "tool.execute.after", "input": {"sessionID": session, "tool": "bash"}, "output": {"output": output}}
