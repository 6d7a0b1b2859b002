"""Codex CLI: command hooks."""

from ctxd.agents.agent import Agent
from ctxd.agents.callers import FOLDER, Incoming, Speaker, json_header
from ctxd.agents.codex import authorship
from ctxd.agents.codex.stream import Codex
from ctxd.formats.fields import mapping, name


def _speaker(request: Incoming) -> Speaker | None:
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


AGENT = Agent(
    name="codex",
    title="Codex",
    command_hook="UserPromptSubmit",
    stream=Codex,
    inserts=authorship.INSERTS,
    replies_in=authorship.replies_in,
    speaker=_speaker,
    folder_in_message=rf"<environment_context>\s*<cwd>{FOLDER}</cwd>",
)
