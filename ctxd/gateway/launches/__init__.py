"""How `ctxd wrap` points each agent at a gateway for one run. This reads settings, and sends nothing."""

import os
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from ctxd import paths
from ctxd.budget.windows import table_window
from ctxd.errors import ConfigError
from ctxd.events import AgentLimit
from ctxd.gateway.addresses import ChooseLimit
from ctxd.gateway.launches import claude, codex, gemini, rerouted, sdks
from ctxd.gateway.launches.launch import Launch, Wish

AGENTS: dict[str, Callable[[Wish], Launch]] = {
    "claude": claude.launch,
    "codex": codex.launch,
    "gemini": gemini.launch,
    "opencode": rerouted.opencode,
    "pi": rerouted.pi,
}


def plan(program: str, wish: Wish) -> Launch:
    """Raises ConfigError."""
    name = os.path.basename(program)
    if name in AGENTS:
        launch = AGENTS[name](replace(wish, program=program))
    elif wish.upstream:
        launch = sdks.launch(wish.upstream, wish)
    else:
        raise ConfigError(
            f"{name!r} is not one of {', '.join(AGENTS)}; for any other program, name its model's server: "
            "`ctxd wrap --upstream URL -- COMMAND`"
        )
    variables = launch.variables | _past_the_proxy() | {paths.WRAPPED: name}
    return replace(launch, variables=variables, limit=launch.limit or _plain_limit(name, launch))


def _plain_limit(name: str, launch: Launch) -> ChooseLimit | None:
    """A share is of the window that the agent believes in, whatever ctxd's settings or the server say."""

    def limit(model: str, _: Mapping[str, str]) -> AgentLimit:
        shared = int(launch.window_share * (table_window(model) or 0)) if launch.window_share < 1 else None
        return AgentLimit(name, min(filter(None, (shared, launch.max_tokens)), default=None))

    return limit if launch.window_share < 1 or launch.max_tokens else None


def _past_the_proxy() -> dict[str, str]:
    """A proxy could not reach the gateway, and would learn its secret."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
        return {}
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},127.0.0.1" if exempt else "127.0.0.1")
