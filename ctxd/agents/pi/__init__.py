"""pi: one extension file."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER, UPSTREAM_HEADER, Incoming, Speaker
from ctxd.agents.pi import authorship
from ctxd.agents.pi.stream import Pi


def _speaker(request: Incoming) -> Speaker | None:
    """pi is known only when it is wrapped. It asks for a summary with no tools."""
    return Speaker(request.session(), side=not request.has_tools) if UPSTREAM_HEADER in request.headers else None


AGENT = Agent(
    name="pi",
    title="pi",
    stream=Pi,
    inserts=authorship.INSERTS,
    speaker=_speaker,
    folder_in_instructions=rf"^Current working directory: {FOLDER}$|^<cwd>\n{FOLDER}\n</cwd>",
)
