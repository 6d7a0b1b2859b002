"""pi: one extension file."""

from ctxd.agents.agent import Agent
from ctxd.agents.pi import authorship
from ctxd.agents.pi.stream import Pi

AGENT = Agent(name="pi", title="pi", inserts=authorship.INSERTS, replies_in=authorship.replies_in, stream=Pi)
