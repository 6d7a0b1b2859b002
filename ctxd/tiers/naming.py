"""The name under which runs of a command count as one command: `npm test` for `cd web && npm test -- --ci | tail`."""

import re

from ctxd.tiers import shell

_MAX_NAME_CHARS = 80
_PREAMBLE = frozenset({"cd", "pushd", "source", ".", "export", "set", "echo", "printf", "sleep", "mkdir", "for"})
_HAS_SUBCOMMANDS = re.compile(
    r"git|gh|npm|pnpm|yarn|bun|deno|cargo|go|docker|podman|kubectl|helm|terraform|aws|gcloud|az|dotnet|mvnw?|gradlew?"
    r"|make|just|pip3?|uv|poetry|apt(-get)?|systemctl|python[\d.]*|node|bash|sh"
)
_SUBCOMMAND = re.compile(r"[\w./][\w./:-]*")


def main_command(script: str) -> list[str]:
    """The words of the first command that does the work, without what wraps it."""
    found: list[str] = []
    for command in shell.commands(script):
        if not found and command.words[0] in _PREAMBLE:
            continue
        if found and command.words != found[-len(command.words) :]:
            break
        found = command.words
    return found


def name_of(tool: str | None, script: str | None) -> str:
    """A command's program, with its subcommand or script if it has one; else the tool."""
    words = main_command(script or "")
    if not words:
        return (tool or "")[:_MAX_NAME_CHARS]
    length = 1
    if _HAS_SUBCOMMANDS.fullmatch(shell.program(words[0])):
        at = 2 if words[1:2] in (["-m"], ["run"], ["compose"], ["--no-pager"]) else 1
        if at < len(words) and _SUBCOMMAND.fullmatch(words[at]):
            length = at + 1
    return " ".join(words[:length])[:_MAX_NAME_CHARS]
