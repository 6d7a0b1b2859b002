"""Command hooks for every version, and a module that takes over from most of them where Claude Code has modules."""

import json
import re
from collections.abc import Iterator

from ctxd import __version__
from ctxd.install import json_lists
from ctxd.install.edits import Edit, JsonItems, WholeFile
from ctxd.install.installation import Read
from ctxd.install.target import FETCH_COMMANDS, HOOK_TIMEOUT_S, Target, command_hook, shell_line, source
from ctxd.paths import agent_home

_ENDINGS = ("Stop", "StopFailure")
_HEARD_BY_THE_MODULE = ("SessionStart", "UserPromptSubmit", "PostToolUse", "PostToolUseFailure")


def plan(target: Target, read: Read) -> Iterator[Edit]:
    home, line = _home(), target.hook_line("claude")
    unless_module = f'[ -n "$CTXD_CLAUDE_MODULE" ] || {line}'
    plugin = f"{home}/skills/ctxd"
    script = f"{plugin}/keep-failed.sh"
    keep_failed = f'[ -z "$CLAUDE_ENV_FILE" ] || cat {shell_line([script])} >> "$CLAUDE_ENV_FILE"'
    originals = re.sub(r"[\\*?\[\]]", r"\\\g<0>", target.originals)
    rules = [f"Read(/{originals}/**)", *(f"Bash({command}:*)" for command in FETCH_COMMANDS)]
    yield JsonItems(
        f"{home}/settings.json",
        f"hooks, and permission to use {', '.join(rules)} without asking",
        [
            *(command_hook(event, line, HOOK_TIMEOUT_S) for event in _ENDINGS),
            *(command_hook(event, unless_module, HOOK_TIMEOUT_S) for event in _HEARD_BY_THE_MODULE),
            command_hook("SessionStart", keep_failed, HOOK_TIMEOUT_S),
            *((("permissions", "allow"), rule) for rule in rules),
        ],
    )
    manifest = {"name": "ctxd", "version": __version__, "description": "Shortens outputs and makes room"}
    yield WholeFile(script, "a trap that keeps a failed command's whole output", source("claude/keep-failed.sh"))
    yield WholeFile(f"{plugin}/hooks/register.js", "the plugin", target.script("claude", "claude/register.js"))
    yield WholeFile(f"{plugin}/hooks/hooks.json", "the plugin's hooks", '{"modules": ["./register.js"]}\n')
    yield WholeFile(f"{plugin}/.claude-plugin/plugin.json", "the plugin's manifest", f"{json.dumps(manifest)}\n")


def switched_off(read: Read) -> str | None:
    file = f"{_home()}/settings.json"
    return f"disableAllHooks in {file}" if json_lists.parse(read(file), comments=False).get("disableAllHooks") else None


def _home() -> str:
    return agent_home("CLAUDE_CONFIG_DIR", "~/.claude")


def probe(session: str, output: str) -> dict[str, object]:
    return {"hook_event_name": "session.append", "session_id": session, "tool_name": "Bash", "content": output}
