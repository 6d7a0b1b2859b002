"""What Gemini CLI's requests say about it."""

from ctxd.agents.callers import FOLDER, Incoming, Speaker

FOLDER_IN_MESSAGE = rf"<session_context>(?s:.{{0,2000}}?)\*\*Workspace Directories:\*\*\n +- {FOLDER}\n"


def speaker(request: Incoming) -> Speaker | None:
    """It streams its turns, and nothing else."""
    if not request.headers.get("user-agent", "").startswith("GeminiCLI"):
        return None
    return Speaker(request.session(), side="streamGenerateContent" not in request.path)
