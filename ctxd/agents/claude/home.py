"""Where Claude Code keeps its own files."""

from ctxd.paths import agent_home

_VARIABLE = "CLAUDE_CONFIG_DIR"


def home() -> str:
    return agent_home(_VARIABLE, "~/.claude")


def state_file() -> str:
    """It lies beside `~/.claude`, or inside the folder that the variable names."""
    return f"{agent_home(_VARIABLE, '~')}/.claude.json"
