"""What an agent must know to reach this ctxd, and the pieces that the agents' plans share."""

import json
import os
import shlex
from importlib.resources import files

from msgspec import Struct

from ctxd import paths
from ctxd.client.signals import MAX_OVERFLOW_RETRIES
from ctxd.client.wire import MAX_WAIT_S
from ctxd.refs import REF_PATTERN

HOOK_TIMEOUT_S = int(MAX_WAIT_S) + 20  # `ctxd hook` gives up by itself before an agent would kill it
FETCH_COMMANDS = ("ctxd get", "ctxd search")
COMMAND_HELP = "Show this session's window and transcript, or: search WORDS, sessions"
ONLY_LINKS = (
    "ctxd: that folder holds the outputs of every project, so it can only be read one link at a time. "
    "Give a link's whole path, or look through this project's outputs with `ctxd search WORDS`."
)


class Target(Struct, frozen=True):
    executable: str
    flags: dict[str, str]  # those of --config, --socket and --store that the user gave, with absolute paths
    socket: str
    store: str

    @property
    def originals(self) -> str:
        return os.path.join(self.store, paths.ORIGINALS)

    @property
    def flag_words(self) -> list[str]:
        return [word for flag in self.flags.items() for word in flag]

    def hook_command(self, agent: str) -> list[str]:
        return [self.executable, "hook", agent, *self.flag_words]

    def hook_line(self, agent: str) -> str:
        return shell_line(self.hook_command(agent))

    def script(self, agent: str, *sources: str) -> str:
        """A plugin file: its settings, then these files of the `ctxd.agents` package."""
        settings = {
            "agent": agent,
            "command": self.hook_command(agent),
            "socket": self.socket,
            "pinned": "--socket" in self.flags,
            "originals": self.originals,
            "refPattern": REF_PATTERN,
            "fetchCommands": FETCH_COMMANDS,
            "onlyLinks": ONLY_LINKS,
            "commandHelp": COMMAND_HELP,
            "edits": os.path.join(self.store, paths.EDITS),
            "maxRetries": MAX_OVERFLOW_RETRIES,
            "maxWaitMs": HOOK_TIMEOUT_S * 1000,
        }
        header = f"// Written by `ctxd install {agent}`.\nconst CTXD = {json.dumps(settings, indent=2)}\n"
        return "\n".join([header, *map(source, sources)])


def source(path: str) -> str:
    """A file of the `ctxd.agents` package."""
    return (files("ctxd.agents") / path).read_text("utf-8")


def shell_line(words: list[str]) -> str:
    """An agent may substitute its own `$NAME`s in a hook's line first, so no `$` is followed by a name."""
    return shlex.join(words).replace("$", "$''")


def command_hook(event: str, line: str, timeout: int) -> tuple[tuple[str, ...], object]:
    """An item for the `hooks` settings that Claude Code, Codex and Gemini CLI share."""
    return ("hooks", event), {"hooks": [{"type": "command", "command": line, "timeout": timeout}]}
