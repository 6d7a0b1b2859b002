"""The coding agents that ctxd knows. Each is a folder, and an entry in AGENTS. All else here is derived from that."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ctxd.agents import aider, claude, cline, codex, gemini, mini_swe, opencode, pi, roo, smolagents
from ctxd.agents.agent import Hooks, Launcher, Saved, Setup, SetupWithSwitch
from ctxd.agents.host import Disabled, Host
from ctxd.errors import CtxdError
from ctxd.formats.fields import Json, WrongShape

# Where a frame or a request could be either of two agents', the earlier one is asked first.
AGENTS = (
    *(claude.AGENT, opencode.AGENT, gemini.AGENT, codex.AGENT, pi.AGENT),
    *(roo.AGENT, cline.AGENT, mini_swe.AGENT, smolagents.AGENT, aider.AGENT),
)

TITLES = {agent.name: agent.title for agent in AGENTS}


def loaders(module: str) -> dict[str, Callable[[], Any]]:
    """For each agent whose folder has this module, by name, a function that imports it."""
    paths = {agent.name: f"{__name__}.{agent.name}.{module}" for agent in AGENTS}
    return {name: partial(import_module, path) for name, path in paths.items() if find_spec(path)}


# A command offers only the agents that have the module that it needs.
HOOKED: dict[str, Callable[[], Hooks]] = loaders("hooks")
INSTALLABLE: dict[str, Callable[[], Setup]] = loaders("setup")
REPLAYABLE: dict[str, Callable[[], Saved]] = loaders("saved")
WRAPPABLE: dict[str, Callable[[], Launcher]] = loaders("launch")


async def answer_hook(agent: str, payload: Json, host: Host, *, disabled: bool = False) -> Json | None:
    """What the agent's hook or plugin should do about the payload; None for nothing."""
    if agent not in HOOKED:
        raise CtxdError(f"no hooks for {agent[:40]!r}; ctxd has them for {', '.join(HOOKED)}")
    try:
        return await HOOKED[agent]().answer(payload, Disabled(host) if disabled else host)
    except WrongShape as error:
        raise CtxdError(f"the hook's payload or the transcript is malformed: {error}") from None


def switched_off(agent: str, read: Callable[[str], str]) -> str | None:
    """The setting that stops the agent's hooks, if it has one. `read` gives a file's text."""
    setup = INSTALLABLE[agent]()
    return setup.switched_off(read) if isinstance(setup, SetupWithSwitch) else None
