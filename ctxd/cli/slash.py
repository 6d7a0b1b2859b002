"""What `/ctxd` shows a person inside an agent. `ctxd hook` answers it in place of the model, which sees none of it."""

import os
import subprocess
import sys
import time

import msgspec

from ctxd import paths
from ctxd.agents import AGENTS, TITLES
from ctxd.cli.session_table import as_text, session_table
from ctxd.cli.terminal import counted, printable, size
from ctxd.engine.snapshot import AgentState, Snapshot
from ctxd.errors import CtxdError
from ctxd.formats.fields import Json, positive, string
from ctxd.session.listing import Listed
from ctxd.session.names import bounded_name

_FROM_A_PLUGIN = "ctxd.command"
_RECENT, _LISTED = 5, 30
_WIDTH = 100
_MAX_WORDS_CHARS = 2000
_WAIT_S = 20
_USAGE = "Also: /ctxd search WORDS, and /ctxd sessions [WORDS]"
_TO_CARRY_ON = (
    'To carry one on, open a new conversation with "continue ID". For another agent, run: ctxd continue AGENT ID'
)


def answer(agent: str, payload: Json, flags: dict[str, str]) -> Json | None:
    """A reply that blocks the prompt, and shows its reason. None unless a person has typed the command."""
    events = [_FROM_A_PLUGIN, *(each.command_hook for each in AGENTS if each.name == agent and each.command_hook)]
    name, verb, words = (*string(payload.get("prompt")).split(maxsplit=2), "", "", "")[:3]
    if name != "/ctxd" or payload.get("hook_event_name") not in events or payload.get("agent_id"):
        return None
    commands = _Commands(string(payload.get("session_id")), string(payload.get("cwd")), flags)
    try:
        text = _text(commands, verb, words.replace("\0", " ")[:_MAX_WORDS_CHARS], positive(payload.get("tokens")))
    except CtxdError as error:
        text = str(error)
    return {"decision": "block", "reason": "\n".join(map(printable, text.strip().split("\n")))}


class _Commands:
    """ctxd's own, run as in the session's shell but with no shell."""

    def __init__(self, session: str, folder: str, flags: dict[str, str]) -> None:
        self.session, self._folder = bounded_name(session), folder
        self._flags = [f"{flag}={value}" for flag, value in flags.items() if value]

    def output(self, name: str, *arguments: str) -> str:
        command = [sys.executable, "-P", "-m", "ctxd", name, *self._flags, *arguments]
        variables = os.environ | {"CTXD_SESSION": self.session}
        try:
            done = subprocess.run(
                command, cwd=self._folder or None, env=variables, input=b"", capture_output=True, timeout=_WAIT_S
            )
        except subprocess.TimeoutExpired:
            raise CtxdError(f"`ctxd {name}` took over {_WAIT_S} s; run it in a terminal") from None
        except (OSError, ValueError) as error:
            raise CtxdError(f"`ctxd {name}` could not be run: {error}") from None
        if not done.stdout:
            raise CtxdError(done.stderr.decode(errors="replace").removeprefix("ctxd: "))
        return done.stdout.decode(errors="replace")

    def sessions(self, words: str = "") -> list[Listed]:
        listing = self.output("sessions", "--json", f"--limit={_LISTED}", "--", *words.split())
        return msgspec.json.decode(listing, type=dict[str, list[Listed]])["sessions"]


def _text(commands: _Commands, verb: str, words: str, tokens: int | None) -> str:
    if verb == "search" and words:
        return commands.output("search", "--", words)
    if verb == "sessions":
        found = commands.sessions(words)
        return (
            _table(found) if found else f"No session of this project {'holds those words' if words else 'is stored'}."
        )
    if verb:
        return "Use /ctxd, /ctxd search WORDS or /ctxd sessions [WORDS]"
    state = msgspec.json.decode(commands.output("status", "--json"), type=Snapshot)
    own = next((each for each in state.sessions if each.session == commands.session and not each.agent), None)
    lines = _about(own, tokens) if own else ["This session: nothing is stored under its name yet."]
    if not (state.daemon or os.environ.get(paths.WRAPPED)):  # a gateway needs none
        lines.append("No daemon answers, so outputs pass unchanged. See `ctxd doctor`.")
    others = [each for each in commands.sessions() if each.session != commands.session and each.has_work]
    if others:
        lines += ["", "Other sessions of this project:", _table(others[:_RECENT])]
    return "\n".join([*lines, "", _USAGE])


def _about(own: AgentState, tokens: int | None) -> list[str]:
    """`tokens` is the agent's own count, which may be newer than the daemon's."""
    used, about = tokens or own.used, "about " if own.estimated and not tokens else ""
    fill = f"{about}{used:,} tokens" if used else "not measured yet"
    if own.window and used:
        fill = f"{100 * used // own.window}% full, {about}{used:,} of {own.window:,} tokens"
    saved = f"{size(own.savings.net_bytes)} saved (about {own.savings.estimated_net_tokens:,} tokens)"
    work = f"{counted(own.cuts, 'cut')}, {counted(own.savings.outputs, 'output')} shortened, {saved}"
    return [f"This session: {fill}", work, *([f"Transcript: {own.transcript}"] if own.transcript else [])]


def _table(sessions: list[Listed]) -> str:
    return as_text(lambda _: session_table(sessions, TITLES, time.time(), _WIDTH)) + _TO_CARRY_ON
