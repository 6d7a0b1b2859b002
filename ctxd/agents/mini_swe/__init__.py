"""mini-swe-agent in its text mode. It comes through the gateway, and there is nothing to install."""

from ctxd.agents.agent import Agent
from ctxd.agents.mini_swe import authorship

AGENT = Agent(name="mini_swe", title="mini-swe-agent", inserts=authorship.INSERTS)
