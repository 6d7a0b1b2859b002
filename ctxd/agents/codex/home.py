"""Where Codex keeps its own files."""

import os

from ctxd.paths import agent_home

_VARIABLE = "CODEX_HOME"


def home() -> str:
    """The folder, spelt as in the key under which Codex trusts a hook."""
    folder = agent_home(_VARIABLE, "~/.codex")
    return os.path.realpath(folder) if os.environ.get(_VARIABLE) else folder
