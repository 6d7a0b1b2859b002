"""Codex keeps its provider and gets another address for it. A new provider would hide its past sessions."""

import json
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ctxd.agents.codex import catalog, limit
from ctxd.agents.codex.home import home as codex_home
from ctxd.agents.launching import Launch, Opening, WrapOptions, env_settings, flag_values, read_settings, with_flags
from ctxd.agents.upstreams import ChooseUpstream, fixed
from ctxd.config_sources import flatten
from ctxd.errors import ConfigError
from ctxd.formats.fields import string
from ctxd.projects import current_folder

_SYSTEM_SETTINGS = "/etc/codex/config.toml"
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}
_BUILT_IN_HEADERS = {"OPENAI_PROJECT": "openai-project", "OPENAI_ORGANIZATION": "openai-organization"}
_NOTICE = "through the gateway, Codex uses no WebSocket and not its shared background server"


def launch(options: WrapOptions) -> Launch:
    home = codex_home()
    folder = next((os.path.realpath(given) for given in reversed(flag_values(options.arguments, "-C", "--cd"))), None)
    settings = _settings(options.arguments, home, folder or current_folder())
    provider = string(settings.get("model_provider")) or "openai"
    if "--oss" in options.arguments:
        provider = [string(settings.get("oss_provider")), *flag_values(options.arguments, "--local-provider")][-1]
    models = cache(partial(catalog.read, options.program, home, settings, is_openai=provider == "openai"))
    return replace(
        _pointed(provider, settings, home, options),
        limit=lambda model, _: limit.limit_of(model, models(), settings),
        cwd=folder,
    )


def opening(message: str, brief: Path | None, arguments: list[str]) -> Opening:
    """Codex attaches no text, but may read any file unasked."""
    return Opening([*arguments, f"{message}\nFirst read all of its brief: {brief}" if brief else message])


def _pointed(provider: str, settings: dict[str, Any], home: str, options: WrapOptions) -> Launch:
    """The address must be an argument, which any user can read. So the secret goes from a variable into a header."""
    if provider in _LOCAL_PORTS and f"model_providers.{provider}.base_url" not in settings:
        port = os.environ.get("CODEX_OSS_PORT") or _LOCAL_PORTS[provider]
        found = options.upstream or os.environ.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        return _to_local_server(found, options)
    if provider == "openai":
        key, (variable, header) = "openai_base_url", _header_to_borrow(home)
        overrides = {}
    elif any(key.startswith(f"model_providers.{provider}.") for key in settings):
        key, variable, header = f"model_providers.{provider}.base_url", "CTXD_GATEWAY_SECRET", "x-ctxd-secret"
        overrides = {f"model_providers.{provider}.env_http_headers.{header}": variable}
    else:
        raise ConfigError(f"Codex's config.toml does not describe its provider {provider!r}, so it cannot be wrapped")
    address, _, secret = options.gateway.rpartition("/")
    users_own = os.environ.get(variable, "").strip() if provider == "openai" else ""
    in_commands = f"shell_environment_policy.set.{variable}"  # the model's commands get the variable as it was
    overrides |= {key: address} | ({} if in_commands in settings else {in_commands: users_own})
    flags = (word for name, value in overrides.items() for word in ("-c", f"{name}={json.dumps(value)}"))
    found = options.upstream or string(settings.get(key))
    upstream: ChooseUpstream = fixed(found) if found else default_upstream
    variables = {variable: secret + users_own}
    return Launch(with_flags(options.arguments, *flags), upstream, variables, _NOTICE, secret_header=header)


def _header_to_borrow(home: str) -> tuple[str, str]:
    """The built-in provider takes no new header, but fills two from variables, unless Codex's `.env` sets those."""
    taken = read_settings(f"{home}/.env", env_settings)
    for variable, header in _BUILT_IN_HEADERS.items():
        if variable not in taken:
            return variable, header
    raise ConfigError(
        f"{home}/.env sets both {' and '.join(_BUILT_IN_HEADERS)}; export one of them in your shell instead"
    )


def default_upstream(headers: Mapping[str, str]) -> str:
    """Goes by each request's headers, since Codex may keep its login in a keyring that ctxd cannot read."""
    return "https://chatgpt.com/backend-api/codex" if "chatgpt-account-id" in headers else "https://api.openai.com/v1"


def _to_local_server(upstream: str, options: WrapOptions) -> Launch:
    """Codex also calls the server's own API, at the address less its `/v1`."""
    root = upstream.rstrip("/").removesuffix("/v1")
    return Launch(options.arguments, fixed(root), {"CODEX_OSS_BASE_URL": f"{options.gateway}/v1"})


def _settings(arguments: list[str], home: str, folder: str | None) -> dict[str, Any]:
    """By dotted key. A project's own config.toml gives only sizes, so that it cannot choose who gets the key."""
    profiles = [f"{home}/{name}.config.toml" for name in flag_values(arguments, "-p", "--profile")]
    settings: dict[str, Any] = {}
    for file in (_SYSTEM_SETTINGS, f"{home}/config.toml", *profiles[-1:]):
        settings |= flatten(read_settings(file, tomllib.loads))
    for each in _trusted_folders(Path(folder), settings) if folder else ():
        with suppress(ConfigError):  # Codex itself says what is wrong with it
            project = read_settings(f"{each}/.codex/config.toml", tomllib.loads)
            settings |= {key: project[key] for key in limit.SETTINGS if key in project}
    for override in flag_values(arguments, "-c", "--config"):
        key, _, value = override.partition("=")
        try:
            settings |= flatten({key.strip(): tomllib.loads(f"value={value}")["value"]})
        except tomllib.TOMLDecodeError:
            settings[key.strip()] = value.strip()
    return settings


def _trusted_folders(folder: Path, settings: dict[str, Any]) -> list[Path]:
    """From the project's root down to the folder, if Codex trusts the project."""
    upwards = [folder, *folder.parents]
    root = next((index for index, each in enumerate(upwards) if os.path.exists(each / ".git")), 0)
    levels = (settings.get(f"projects.{each}.trust_level") for each in upwards[: root + 1])
    return upwards[root::-1] if next(filter(None, levels), None) == "trusted" else []
