"""What opencode's requests say about it."""

from ctxd.agents.callers import FOLDER, Incoming, Speaker

FOLDER_IN_INSTRUCTIONS = rf"^<env>\n *Working directory: {FOLDER}$"


def speaker(request: Incoming) -> Speaker | None:
    """A sub-agent has a session of its own."""
    session = request.headers.get("x-opencode-session-id")
    return Speaker(session, side=not request.has_tools) if session else None
