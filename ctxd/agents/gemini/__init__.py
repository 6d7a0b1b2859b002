"""Gemini CLI: command hooks."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER, Incoming, Speaker
from ctxd.agents.gemini import authorship, clipping
from ctxd.agents.gemini.stream import GeminiCli


def _speaker(request: Incoming) -> Speaker | None:
    """Gemini CLI streams only its turns, so any other request is a side request."""
    if not request.headers.get("user-agent", "").startswith("GeminiCLI"):
        return None
    return Speaker(request.session(), side="streamGenerateContent" not in request.path)


AGENT = Agent(
    name="gemini",
    title="Gemini CLI",
    command_hook="BeforeAgent",
    stream=GeminiCli,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=_speaker,
    folder_in_message=rf"<session_context>(?s:.{{0,2000}}?)\*\*Workspace Directories:\*\*\n +- {FOLDER}\n",
    clipping=clipping,
)
