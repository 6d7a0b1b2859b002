"""opencode and pi may change provider in mid-session, so a script inside them says where each request was bound."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from ctxd.agents.launching import Launch, WrapOptions, json_settings, stated_limit
from ctxd.agents.opencode import limit as opencode_limit
from ctxd.agents.pi import limit as pi_limit
from ctxd.errors import ConfigError
from ctxd.gateway.addresses import ChooseUpstream, checked_upstream, fixed
from ctxd.install.target import source

_PI_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config")


def opencode(options: WrapOptions) -> Launch:
    try:
        settings = json_settings(os.environ.get("OPENCODE_CONFIG_CONTENT", ""))
        settings["plugin"] = [*settings.get("plugin", ()), _script(options, "opencode/wrapped.js").as_uri()]
    except (ValueError, TypeError) as error:
        raise ConfigError(f"OPENCODE_CONFIG_CONTENT: {error}") from None
    if "--pure" in options.arguments:
        raise ConfigError("with --pure, opencode loads no plugin, so it cannot be wrapped")
    notice = "opencode's calls to Bedrock or over a WebSocket do not go through the gateway"
    variables = {"OPENCODE_CONFIG_CONTENT": json.dumps(settings)}
    return Launch(options.arguments, _upstream(options), variables, notice, limit=stated_limit(opencode_limit.limit_of))


def pi(options: WrapOptions) -> Launch:
    calls_no_model = bool(options.arguments) and options.arguments[0] in _PI_SUBCOMMANDS
    flag = [] if calls_no_model else ["-e", str(_script(options, "pi/limit.js", "pi/wrapped.js"))]
    notice = "pi's calls to Bedrock or over a WebSocket do not go through the gateway"
    return Launch([*flag, *options.arguments], _upstream(options), notice=notice, limit=stated_limit(pi_limit.limit_of))


def _script(options: WrapOptions, *agents_parts: str) -> Path:
    parts = [source("reroute.js"), *map(source, agents_parts)]
    script = Path(options.scratch, "ctxd-gateway.js")
    script.write_text("\n".join([f"const GATEWAY = {json.dumps(options.gateway)}", *parts]), encoding="utf-8")
    return script


def _upstream(options: WrapOptions) -> ChooseUpstream:
    """The script keeps each request's whole path, so only the scheme, host and port of `--upstream` count."""
    if options.upstream:
        return fixed(urlsplit(checked_upstream(options.upstream))._replace(path="").geturl())
    return _named_upstream


def _named_upstream(headers: Mapping[str, str]) -> str:
    return checked_upstream(headers.get("x-ctxd-upstream", ""))
