"""pi: one extension file."""

from ctxd.agents.agent import Agent
from ctxd.agents.pi import authorship

AGENT = Agent(name="pi", title="pi", inserts=authorship.INSERTS, replies_in=authorship.replies_in)
