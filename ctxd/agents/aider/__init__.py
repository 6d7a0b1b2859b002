"""aider. It comes through the gateway, and there is nothing to install."""

import re

from ctxd.agents.agent import Agent
from ctxd.agents.callers import NO_SESSION, Incoming, Speaker
from ctxd.formats.inserts import Insert

_INSERTS = (
    Insert("model", r"I spoke to you previously about a number of things\.\n.*"),
    Insert("agent", r"I added these files to the chat: [^\n]*+\nLet me know if there are others we should add\."),
    Insert("agent", r"\^C KeyboardInterrupt\Z"),
)
# LiteLLM's defaults. Where it reads two variables this is the weaker, and aider's flags and files overwrite each.
_USUAL_SERVERS = {
    "OPENAI_API_BASE": "https://api.openai.com/v1",
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENROUTER_API_BASE": "https://openrouter.ai/api/v1",
    "DEEPSEEK_API_BASE": "https://api.deepseek.com/beta",
    "OLLAMA_API_BASE": "http://localhost:11434",
}
# For a commit message or a summary: the system prompt, or the message where an API has that prompt elsewhere.
_SIDE = re.compile(
    rb'"(?:You are an expert software engineer that generates concise, one-line Git commit'
    rb"|\*Briefly\* summarize this partial conversation about programming|# USER\\n|\\nUSER: |# Diffs:\\n)"
)
_OPENING_BYTES = 200


def _speaker(request: Incoming) -> Speaker | None:
    """aider's headers do not name it. What it asks beside the conversation is known by the way that it opens."""
    is_side = not request.has_tools and _SIDE.search(request.messages[0], 0, _OPENING_BYTES)
    return NO_SESSION if is_side else None


AGENT = Agent(
    name="aider",
    title="aider",
    inserts=_INSERTS,
    usual_servers=_USUAL_SERVERS,
    speaker=_speaker,
)
