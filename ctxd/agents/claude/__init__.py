"""Claude Code: command hooks, and a plugin module for the results that they cannot replace."""

from ctxd.agents.agent import Agent
from ctxd.agents.claude import authorship
from ctxd.agents.claude.stream import ClaudeCode

AGENT = Agent(
    name="claude", title="Claude Code", inserts=authorship.INSERTS, replies_in=authorship.replies_in, stream=ClaudeCode
)
