"""Gemini CLI: command hooks."""

from ctxd.agents.agent import Agent
from ctxd.agents.gemini import authorship
from ctxd.agents.gemini.stream import GeminiCli

AGENT = Agent(
    name="gemini", title="Gemini CLI", inserts=authorship.INSERTS, replies_in=authorship.replies_in, stream=GeminiCli
)
