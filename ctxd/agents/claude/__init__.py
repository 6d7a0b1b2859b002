"""Claude Code: command hooks, and a plugin module for the results that they cannot replace."""

from ctxd.agents.agent import Agent
from ctxd.agents.claude import authorship, requests
from ctxd.agents.claude.stream import ClaudeCode

AGENT = Agent(
    name="claude",
    title="Claude Code",
    stream=ClaudeCode,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=requests.speaker,
    folder_in_instructions=requests.FOLDER_IN_INSTRUCTIONS,
    folder_in_message=requests.FOLDER_IN_MESSAGE,
)
