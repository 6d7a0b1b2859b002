"""Gemini CLI: command hooks."""

from ctxd.agents.agent import Agent
from ctxd.agents.gemini import authorship, clipping, requests
from ctxd.agents.gemini.stream import GeminiCli

AGENT = Agent(
    name="gemini",
    title="Gemini CLI",
    command_hook="BeforeAgent",
    stream=GeminiCli,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_message=requests.FOLDER_IN_MESSAGE,
    clipping=clipping,
)
