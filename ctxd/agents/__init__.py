"""The coding agents that ctxd plugs into. Each is a folder, and a name in AGENTS.

- `hooks.answer` turns a hook's payload into events, and their outcomes into its reply.
- `setup.plan` yields the edits that install it.
- `setup.probe` is a payload for `ctxd doctor`, and `setup.switched_off`, if there, names a setting that stops hooks.
"""

import importlib
from collections.abc import Callable
from types import ModuleType

from ctxd.agents import claude, cline, codex, gemini, opencode, pi
from ctxd.agents.host import Disabled, Host
from ctxd.errors import CtxdError
from ctxd.formats.fields import Json, WrongShape
from ctxd.session.judge import Judge

# Where two agents' streams have a frame of the same type, the earlier one is asked first.
AGENTS = (claude.AGENT, opencode.AGENT, gemini.AGENT, codex.AGENT, pi.AGENT, cline.AGENT)
INSTALLABLE = {agent.name: agent for agent in AGENTS if agent.stream}
JUDGE = Judge(
    (each for agent in AGENTS for each in agent.inserts), (agent.replies_in for agent in AGENTS if agent.replies_in)
)


async def answer_hook(agent: str, payload: Json, host: Host, *, disabled: bool = False) -> Json | None:
    """What the agent's hook or plugin should do about the payload; None for nothing."""
    try:
        reply: Json | None = await part_of(agent, "hooks").answer(payload, Disabled(host) if disabled else host)
    except WrongShape as error:
        raise CtxdError(f"the hook's payload or the transcript is malformed: {error}") from None
    return reply


def switched_off(agent: str, read: Callable[[str], str]) -> str | None:
    """The setting that stops the agent's hooks, if it has one. `read` gives a file's text."""
    find = getattr(part_of(agent, "setup"), "switched_off", None)
    return find(read) if find else None


def part_of(agent: str, module: str) -> ModuleType:
    if agent not in INSTALLABLE:
        raise CtxdError(f"no agent {agent[:40]!r}; ctxd knows {', '.join(INSTALLABLE)}")
    return importlib.import_module(f"ctxd.agents.{agent}.{module}")
