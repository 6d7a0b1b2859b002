"""What pi's requests say about it."""

from ctxd.agents.callers import FOLDER, UPSTREAM_HEADER, Incoming, Speaker

FOLDER_IN_INSTRUCTIONS = rf"^Current working directory: {FOLDER}$|^<cwd>\n{FOLDER}\n</cwd>"


def speaker(request: Incoming) -> Speaker | None:
    """pi is known only when it is wrapped. It asks for a summary with no tools."""
    return Speaker(request.session(), side=not request.has_tools) if UPSTREAM_HEADER in request.headers else None
