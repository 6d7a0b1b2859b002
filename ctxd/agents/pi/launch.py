"""pi takes an extension from a flag, and this one reroutes its requests."""

from pathlib import Path

from ctxd.agents import rerouting
from ctxd.agents.launching import Launch, Opening, WrapOptions, stated_limit
from ctxd.agents.pi.limit import limit_of

_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config")
_SCRIPTS = ("pi/limit.js", "pi/command.js", "pi/wrapped.js")
_NOTICE = "pi's calls to Bedrock or over a WebSocket do not go through the gateway"


def launch(options: WrapOptions) -> Launch:
    calls_no_model = bool(options.arguments) and options.arguments[0] in _SUBCOMMANDS
    flag = [] if calls_no_model else ["-e", str(rerouting.write_script(options, "pi", *_SCRIPTS))]
    arguments = [*flag, *options.arguments]
    return Launch(arguments, rerouting.upstream(options), notice=_NOTICE, limit=stated_limit(limit_of))


def opening(message: str, brief: Path | None, arguments: list[str]) -> Opening:
    return Opening([*([f"@{brief}"] if brief else []), message, *arguments])
