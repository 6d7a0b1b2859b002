"""Claude Code: command hooks, and a plugin module for the results that they cannot replace."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER, Incoming, Speaker, json_header
from ctxd.agents.claude import authorship
from ctxd.agents.claude.stream import ClaudeCode


def _speaker(request: Incoming) -> Speaker | None:
    headers = request.headers
    if not (session := headers.get("x-claude-code-session-id")):
        return None
    is_idle = json_header(headers.get("x-ctxd-limit", "")).get("is_idle")  # then a compaction says nothing of its limit
    return Speaker(
        session,
        headers.get("x-claude-code-agent-id"),
        side=not request.has_tools or headers.get("x-claude-code-request-class") in ("auxiliary", "compaction"),
        program="claude",
        is_full=headers.get("x-claude-code-compaction") == "auto" and not is_idle,
        model=_wide_model(request),
    )


def _wide_model(request: Incoming) -> str | None:
    """Claude Code turns the `[1m]` after a model's name into a header."""
    is_wide = "context-1m" in request.headers.get("anthropic-beta", "")
    return f"{request.model}[1m]" if is_wide and request.model and "[" not in request.model else None


AGENT = Agent(
    name="claude",
    title="Claude Code",
    stream=ClaudeCode,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=_speaker,
    folder_in_instructions=rf"^ - Primary working directory: {FOLDER}$",
    folder_in_message=rf"<system-reminder>\s*# Environment\n[^\n]*\n - Primary working directory: {FOLDER}\n",
)
