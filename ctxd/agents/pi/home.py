"""Where pi keeps its own files."""

from ctxd.paths import agent_home


def home() -> str:
    return agent_home("PI_CODING_AGENT_DIR", "~/.pi/agent")
