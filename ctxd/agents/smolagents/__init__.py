"""The agents of smolagents. They come through the gateway, and there is nothing to install."""

from ctxd.agents.agent import Agent
from ctxd.agents.smolagents import requests
from ctxd.formats.inserts import Insert

_INSERTS = (
    # For a stream, which tells of a message without the action before it.
    Insert("tool", r"Observation:\nExecution logs:\n.*"),
    Insert("agent", r"Now proceed and carry out this plan\.(?=\n|\Z)"),
)


AGENT = Agent(
    name="smolagents",
    title="smolagents",
    inserts=_INSERTS,
    speaker=requests.speaker,
)
