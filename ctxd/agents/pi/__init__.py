"""pi: one extension file."""

from ctxd.agents.agent import Agent
from ctxd.agents.pi import authorship, requests
from ctxd.agents.pi.stream import Pi

AGENT = Agent(
    name="pi",
    title="pi",
    stream=Pi,
    inserts=authorship.INSERTS,
    speaker=requests.speaker,
    folder_in_instructions=requests.FOLDER_IN_INSTRUCTIONS,
)
