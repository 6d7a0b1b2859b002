"""Where Gemini CLI keeps its own files."""

from ctxd.paths import agent_home


def home() -> str:
    return f"{agent_home('GEMINI_CLI_HOME', '~')}/.gemini"
