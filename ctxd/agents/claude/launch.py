"""Claude Code takes its address from a variable, and any settings file that sets the variable beats the environment."""

import json
import os
from pathlib import Path
from typing import Any

from ctxd import __version__
from ctxd.agents.claude.home import home, state_file
from ctxd.agents.claude.limit import limit_of
from ctxd.agents.launching import (
    Launch,
    Opening,
    WrapOptions,
    flag_values,
    json_settings,
    read_settings,
    script,
    stated_limit,
    untrusted,
    with_flags,
)
from ctxd.agents.upstreams import fixed
from ctxd.errors import ConfigError
from ctxd.formats.fields import mapping, string

_ADDRESS = "ANTHROPIC_BASE_URL"
_PLUGINS = "CLAUDE_CODE_PLUGIN_DIRS"
_DEFAULT = "https://api.anthropic.com"
_PROJECT_FILES = (".claude/settings.json", ".claude/settings.local.json")
_MANAGED_FILES = (
    "/etc/claude-code/managed-settings.json",
    "/Library/Application Support/ClaudeCode/managed-settings.json",
)
_OTHER_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_ON_WITH_ANTHROPIC = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}
_NOTICE = (
    "through the gateway, Claude Code has no Remote Control, remote settings or message threads, "
    "and may need `[1m]` after a model's name for its 1M window"
)


def launch(options: WrapOptions) -> Launch:
    given = _given_settings(options.arguments)
    in_files = _variables_in_files(options) | mapping(given.get("env"))
    in_force = {**os.environ, **in_files}
    _check_can_be_moved(in_force)
    upstream = options.upstream or string(in_force.get(_ADDRESS)) or _DEFAULT
    # The hints tell a turn from a side request. A custom address turns the others off, unless they are asked for.
    wanted = {"CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1", **(_ON_WITH_ANTHROPIC if upstream == _DEFAULT else {})}
    plugins = os.pathsep.join(filter(None, (string(in_force.get(_PLUGINS)), _write_plugin(options))))
    needed = {_ADDRESS: options.gateway, _PLUGINS: plugins}
    variables = {name: value for name, value in wanted.items() if name not in in_force} | needed
    arguments = options.arguments
    if beaten := {name: value for name, value in needed.items() if name in in_files}:
        file = Path(options.scratch, "settings.json")
        file.write_text(json.dumps(given | {"env": mapping(given.get("env")) | beaten}))
        # The last use of the flag counts, but a subcommand does not know it.
        flag = ["--settings", str(file)]
        arguments = with_flags(arguments, *flag) if given else [*flag, *arguments]
    return Launch(arguments, fixed(upstream), variables, _NOTICE, limit=stated_limit(limit_of))


def opening(message: str, brief: Path | None, arguments: list[str]) -> Opening:
    """The message comes first, or a flag that takes several values would take it too."""
    return Opening([f'{message}\nIts brief: @"{brief}"' if brief else message, *arguments])


def _write_plugin(options: WrapOptions) -> str:
    """Only Claude Code knows where it will compact: that depends on its model, its settings and its remote flags."""
    plugin = Path(options.scratch, "plugin")
    manifest = {"name": "ctxd-wrap", "version": __version__, "description": "Tells ctxd's gateway when to cut"}
    for name, content in (
        (".claude-plugin/plugin.json", json.dumps(manifest)),
        ("hooks/hooks.json", json.dumps({"modules": ["./register.js"]})),
        ("hooks/register.js", script(options, "claude", "claude/command.js", "claude/wrapped.js")),
    ):
        (plugin / name).parent.mkdir(parents=True, exist_ok=True)
        (plugin / name).write_text(content, encoding="utf-8")
    return str(plugin)


def _given_settings(arguments: list[str]) -> dict[str, Any]:
    """`--settings` takes a file or JSON."""
    if not (values := flag_values(arguments, "--settings")):
        return {}
    if not values[-1].lstrip().startswith("{"):
        return read_settings(values[-1])
    try:
        return json_settings(values[-1])
    except ValueError as error:
        raise ConfigError(f"--settings: {error}") from None


def _variables_in_files(options: WrapOptions) -> dict[str, Any]:
    user_file = f"{home()}/settings.json"
    variables = _variables_in(user_file)
    for file in map(os.path.abspath, _PROJECT_FILES):
        found = _variables_in(file)
        if _ADDRESS in found and file != user_file and not (options.upstream or _is_trusted(options.arguments)):
            raise untrusted(file)
        variables |= found
    return variables


def _variables_in(file: str) -> dict[str, Any]:
    return mapping(read_settings(file).get("env"))


def _is_trusted(arguments: list[str]) -> bool:
    if {"-p", "--print"} & set(arguments):  # Claude Code does not ask then
        return True
    projects = mapping(read_settings(state_file()).get("projects"))
    here = Path.cwd()
    return any(mapping(projects.get(str(folder))).get("hasTrustDialogAccepted") for folder in (here, *here.parents))


def _check_can_be_moved(variables: dict[str, Any]) -> None:
    instead = "so it cannot be wrapped; `ctxd install claude` needs no gateway"
    for name in _OTHER_CLOUDS:
        if str(variables.get(name, "")).lower() in ("1", "true", "yes", "on"):
            raise ConfigError(f"with {name} set, Claude Code ignores {_ADDRESS}, {instead}")
    for file in _MANAGED_FILES:
        if _ADDRESS in _variables_in(file):
            raise ConfigError(f"{file} fixes Claude Code's address, {instead}")
