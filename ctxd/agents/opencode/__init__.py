"""opencode: one plugin file."""

from ctxd.agents.agent import Agent
from ctxd.agents.opencode import authorship
from ctxd.agents.opencode.stream import Opencode

AGENT = Agent(
    name="opencode", title="opencode", inserts=authorship.INSERTS, replies_in=authorship.replies_in, stream=Opencode
)
