"""Command hooks, and a policy for following links. Gemini's own `read_file` cannot leave the workspace."""

import json
from collections.abc import Iterator

from ctxd.agents.gemini.home import home
from ctxd.formats.fields import mapping
from ctxd.install import json_lists
from ctxd.install.edits import Edit, JsonItems, WholeFile
from ctxd.install.installation import Read
from ctxd.install.target import COMMAND_HELP, FETCH_COMMANDS, HOOK_TIMEOUT_S, ONLY_LINKS, Target, command_hook

# The shell would turn a wildcard into another project's link. Gemini matches this against the call's JSON.
_WILDCARD = r"""ctxd get +[^ \x00-][^ \x00;|&]*[*?\[]|ctxd get [^\x00]*/originals[\\"\x27]*/[^ \x00;|&]*[*?\[]"""
# The lowest priorities, so that the user's own rules win.
_POLICY = f"""\
# Written by `ctxd install gemini`.
[[rule]]
toolName = "run_shell_command"
commandPrefix = {json.dumps(FETCH_COMMANDS)}
decision = "allow"
priority = 0

[[rule]]
toolName = "run_shell_command"
commandRegex = '{_WILDCARD}'
decision = "deny"
denyMessage = {json.dumps(ONLY_LINKS)}
priority = 1
"""
_OURS = "# Written by `ctxd install gemini`.\n"
# Gemini's commands are prompts. The hook answers this one, and blocks it.
_COMMAND = f'{_OURS}description = {json.dumps(COMMAND_HELP)}\nprompt = "/ctxd {{{{args}}}}"\n'
# Only Gemini's process can tell of a policy on its command line, so its id joins the payload.
_WITH_PID = """{ printf '{"gemini_pid":%d,' $PPID; tail -c +2; } 2>/dev/null"""


def plan(target: Target, read: Read) -> Iterator[Edit]:
    line = target.hook_line("gemini")
    # Gemini shows the user a hook's stderr. Once a session is enough to say that the daemon is down.
    lines = {"SessionStart": line} | dict.fromkeys(("BeforeAgent", "AfterTool", "AfterAgent"), f"{line} 2>/dev/null")
    lines["AfterTool"] = f"{_WITH_PID} | {lines['AfterTool']}"
    items = [command_hook(event, command, HOOK_TIMEOUT_S * 1000) for event, command in lines.items()]
    yield JsonItems(f"{home()}/settings.json", "hooks", items, comments=True)
    yield WholeFile(
        f"{home()}/policies/ctxd.toml", "permission to run `ctxd get` and `ctxd search` without asking", _POLICY
    )
    command = f"{home()}/commands/ctxd.toml"
    if (read(command) or _OURS).startswith(_OURS):
        yield WholeFile(command, "the command /ctxd", _COMMAND)


def switched_off(read: Read) -> str | None:
    file = f"{home()}/settings.json"
    enabled = mapping(json_lists.parse(read(file), comments=True).get("hooksConfig")).get("enabled")
    return f"hooksConfig.enabled in {file}" if enabled is False else None


def probe(session: str, output: str) -> dict[str, object]:
    response = {"error": {"message": output}}
    return {"hook_event_name": "AfterTool", "session_id": session, "tool_name": "probe", "tool_response": response}
