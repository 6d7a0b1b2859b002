"""aider. It comes through the gateway, and there is nothing to install."""

from ctxd.agents.agent import Agent
from ctxd.agents.aider import requests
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


AGENT = Agent(
    name="aider",
    title="aider",
    inserts=_INSERTS,
    usual_servers=_USUAL_SERVERS,
    speaker=requests.speaker,
)
