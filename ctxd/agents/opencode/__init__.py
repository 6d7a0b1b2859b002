"""opencode: one plugin file."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER, Incoming, Speaker
from ctxd.agents.opencode import authorship
from ctxd.agents.opencode.stream import Opencode


def _speaker(request: Incoming) -> Speaker | None:
    """A sub-agent has a session of its own."""
    session = request.headers.get("x-opencode-session-id")
    return Speaker(session, side=not request.has_tools) if session else None


AGENT = Agent(
    name="opencode",
    title="opencode",
    stream=Opencode,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=_speaker,
    folder_in_instructions=rf"^<env>\n *Working directory: {FOLDER}$",
)
