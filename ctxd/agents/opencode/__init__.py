"""opencode: one plugin file."""

from ctxd.agents.agent import Agent
from ctxd.agents.opencode import authorship, requests
from ctxd.agents.opencode.stream import Opencode

AGENT = Agent(
    name="opencode",
    title="opencode",
    stream=Opencode,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_instructions=requests.FOLDER_IN_INSTRUCTIONS,
)
