"""Codex keeps its provider and gets another address for it. A new provider would hide its past sessions."""

import json
import os
import tomllib
from collections.abc import Mapping
from typing import Any

from ctxd.config_sources import flatten
from ctxd.dialects.fields import string
from ctxd.errors import ConfigError
from ctxd.gateway.addresses import ChooseUpstream, fixed
from ctxd.gateway.launches.launch import Launch, Wish, flag_values, read_settings, with_flags
from ctxd.paths import agent_home

_SYSTEM_SETTINGS = "/etc/codex/config.toml"
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_WINDOW_SHARE = 0.95  # what Codex counts as usable; it compacts at 0.9
_NOTICE = "through the gateway, Codex uses no WebSocket and not its shared background server"


def launch(wish: Wish) -> Launch:
    settings = _settings(wish.arguments)
    provider = string(settings.get("model_provider")) or "openai"
    if "--oss" in wish.arguments:
        provider = [string(settings.get("oss_provider")), *flag_values(wish.arguments, "--local-provider")][-1]
    if provider in _LOCAL_PORTS and f"model_providers.{provider}.base_url" not in settings:
        port = os.environ.get("CODEX_OSS_PORT") or _LOCAL_PORTS[provider]
        found = wish.upstream or os.environ.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        return _to_local_server(found, wish)
    if provider != "openai" and not any(key.startswith(f"model_providers.{provider}.") for key in settings):
        raise ConfigError(f"Codex's config.toml does not describe its provider {provider!r}, so it cannot be wrapped")
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    found = wish.upstream or string(settings.get(key))
    upstream: ChooseUpstream = fixed(found) if found else default_upstream
    arguments = with_flags(wish.arguments, "-c", f"{key}={json.dumps(wish.gateway)}")
    return Launch(arguments, upstream, notice=_NOTICE, window_share=_WINDOW_SHARE, secret_shows=True)


def default_upstream(headers: Mapping[str, str]) -> str:
    """Each request shows its login, which Codex may keep in a keyring."""
    return "https://chatgpt.com/backend-api/codex" if "chatgpt-account-id" in headers else "https://api.openai.com/v1"


def _to_local_server(upstream: str, wish: Wish) -> Launch:
    """Codex also calls the server's own API, at the address less its `/v1`."""
    root = upstream.rstrip("/").removesuffix("/v1")
    return Launch(wish.arguments, fixed(root), {"CODEX_OSS_BASE_URL": f"{wish.gateway}/v1"})


def _settings(arguments: list[str]) -> dict[str, Any]:
    """By dotted key. A project's own config.toml is left out, so that a repository cannot choose who gets the key."""
    home = agent_home("CODEX_HOME", "~/.codex")
    profiles = [f"{home}/{name}.config.toml" for name in flag_values(arguments, "-p", "--profile")]
    settings: dict[str, Any] = {}
    for file in (_SYSTEM_SETTINGS, f"{home}/config.toml", *profiles[-1:]):
        settings |= flatten(read_settings(file, tomllib.loads))
    for override in flag_values(arguments, "-c", "--config"):
        key, _, value = override.partition("=")
        try:
            settings |= flatten({key.strip(): tomllib.loads(f"value={value}")["value"]})
        except tomllib.TOMLDecodeError:
            settings[key.strip()] = value.strip()
    return settings
