"""Codex CLI: command hooks."""

from ctxd.agents.agent import Agent
from ctxd.agents.codex import authorship
from ctxd.agents.codex.stream import Codex

AGENT = Agent(name="codex", title="Codex", inserts=authorship.INSERTS, replies_in=authorship.replies_in, stream=Codex)
