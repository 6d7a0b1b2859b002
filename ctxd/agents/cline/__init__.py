"""Cline, and what its forks share with it. It comes through the gateway, and there is nothing to install."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER
from ctxd.agents.cline import authorship, requests

AGENT = Agent(
    name="cline",
    title="Cline",
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_instructions=rf"^(?:Current|Primary) Working Directory: {FOLDER}$",
)
