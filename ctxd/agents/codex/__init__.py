"""Codex CLI: command hooks."""

from ctxd.agents.agent import Agent
from ctxd.agents.codex import authorship, requests
from ctxd.agents.codex.stream import Codex

AGENT = Agent(
    name="codex",
    title="Codex",
    command_hook="UserPromptSubmit",
    stream=Codex,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_message=requests.FOLDER_IN_MESSAGE,
)
