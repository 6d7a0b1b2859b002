"""opencode: one plugin file."""

from ctxd.agents.agent import Agent
from ctxd.agents.opencode import authorship

AGENT = Agent(name="opencode", title="opencode", inserts=authorship.INSERTS, replies_in=authorship.replies_in)
