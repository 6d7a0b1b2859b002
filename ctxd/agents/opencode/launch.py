"""opencode takes further settings from a variable, and these name a plugin that reroutes its requests."""

import json
import os

from ctxd.agents import rerouting
from ctxd.agents.launching import Launch, WrapOptions, json_settings, stated_limit
from ctxd.agents.opencode.limit import limit_of
from ctxd.errors import ConfigError

_SETTINGS = "OPENCODE_CONFIG_CONTENT"
_NOTICE = "opencode's calls to Bedrock or over a WebSocket do not go through the gateway"


def launch(options: WrapOptions) -> Launch:
    if "--pure" in options.arguments:
        raise ConfigError("with --pure, opencode loads no plugin, so it cannot be wrapped")
    plugin = rerouting.write_script(options, "opencode/wrapped.js").as_uri()
    try:
        settings = json_settings(os.environ.get(_SETTINGS, ""))
        settings["plugin"] = [*settings.get("plugin", ()), plugin]
    except (ValueError, TypeError) as error:
        raise ConfigError(f"{_SETTINGS}: {error}") from None
    variables = {_SETTINGS: json.dumps(settings)}
    return Launch(options.arguments, rerouting.upstream(options), variables, _NOTICE, limit=stated_limit(limit_of))
