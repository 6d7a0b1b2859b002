"""opencode takes further settings from a variable, and these name a plugin that reroutes its requests."""

import json
import os
from pathlib import Path

from ctxd.agents import rerouting
from ctxd.agents.launching import Launch, Opening, WrapOptions, json_settings, stated_limit
from ctxd.agents.opencode.limit import limit_of
from ctxd.errors import ConfigError
from ctxd.install.target import source

_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_NOTICE = "opencode's calls to Bedrock or over a WebSocket do not go through the gateway"


def launch(options: WrapOptions) -> Launch:
    if "--pure" in options.arguments:
        raise ConfigError("with --pure, opencode loads no plugin, so it cannot be wrapped")
    variables = _loading(rerouting.write_script(options, "opencode", "opencode/command.js", "opencode/wrapped.js"))
    return Launch(options.arguments, rerouting.upstream(options), variables, _NOTICE, limit=stated_limit(limit_of))


def opening(message: str, brief: Path | None, arguments: list[str]) -> Opening:
    """Its screen attaches no file to a first message, so a plugin does."""
    arguments = [*arguments, message] if "run" in arguments else [*arguments, "--prompt", message]
    if not brief:
        return Opening(arguments)
    plugin = brief.with_name("opening.js")
    plugin.write_text(source("opencode/opening.js"), encoding="utf-8")
    return Opening(arguments, _loading(plugin) | {"CTXD_BRIEF": str(brief)})


def _loading(plugin: Path) -> dict[str, str]:
    try:
        settings = json_settings(os.environ.get(_SETTINGS, ""))
        settings["plugin"] = [*settings.get("plugin", ()), plugin.as_uri()]
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{_SETTINGS}: {error}") from None
    return {_SETTINGS: json.dumps(settings)}
