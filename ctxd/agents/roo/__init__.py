"""Roo Code, where it differs from Cline, of which it is a fork. It comes through the gateway."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER
from ctxd.agents.roo import authorship

AGENT = Agent(
    name="roo",
    title="Roo Code",
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    folder_in_instructions=rf"^Current Workspace Directory: {FOLDER}$",
)
