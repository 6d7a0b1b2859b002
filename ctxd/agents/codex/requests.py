"""What Codex's requests say about it."""

from ctxd.agents.callers import FOLDER, Incoming, Speaker, json_header
from ctxd.formats.fields import mapping, name

FOLDER_IN_MESSAGE = rf"<environment_context>\s*<cwd>{FOLDER}</cwd>"


def speaker(request: Incoming) -> Speaker | None:
    headers = request.headers
    if not (thread := headers.get("thread-id")):
        return None
    about = json_header(headers.get("x-codex-turn-metadata", ""))
    side = about.get("request_kind", "turn") != "turn" or about.get("thread_source") == "thread_title"
    session = headers.get("session-id") or thread
    if session == thread:
        session = name(headers.get("x-codex-parent-thread-id")) or thread
    compaction = mapping(about.get("compaction"))
    is_full = (compaction.get("trigger"), compaction.get("reason")) == ("auto", "context_limit")
    return Speaker(session, None if session == thread else thread, side, "codex", is_full)
