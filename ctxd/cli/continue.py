"""Start an agent in this folder, and have it carry on a session's work.

Use it to change agents, as when one has reached a usage limit. With no SESSION it takes this project's latest session
in which any agent did some work. `ctxd sessions` lists them. What follows `--` goes to the agent.

examples:
  ctxd continue codex
  ctxd continue claude 3fa9c2 -- --model opus
"""

import argparse
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ctxd import paths
from ctxd.agents import TITLES, WRAPPABLE, switched_off
from ctxd.agents.launching import Opening
from ctxd.cli import options
from ctxd.cli.terminal import cannot_run, complain
from ctxd.config_sources import Sources
from ctxd.daemon import embedded
from ctxd.errors import CtxdError
from ctxd.gateway import wrapping
from ctxd.install.installation import Installation
from ctxd.projects import current_folder
from ctxd.session import handoff
from ctxd.session.listing import Listed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help=f"{', '.join(WRAPPABLE)}, or the path of one")
    parser.add_argument("session", metavar="SESSION", nargs="?", help="a session's id, or the start of one")
    parser.set_defaults(passed_on=[])
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    if (name := os.path.basename(args.agent)) not in WRAPPABLE:
        raise CtxdError(
            f"{name[:80]!r} is not one of {', '.join(WRAPPABLE)}; `ctxd handoff` prints a brief for any other"
        )
    sources, launcher = options.sources(args), WRAPPABLE[name]()
    request = {"type": "ctxd.handoff", "session": args.session, "cwd": current_folder()}
    if not (request["cwd"] and shutil.which(args.agent)):
        return cannot_run(args.agent, FileNotFoundError(0, "not found" if request["cwd"] else "this folder is gone"))
    reply = embedded.request(sources, request | {"type": "ctxd.choose"})
    session = msgspec.convert(reply["session"], Listed)
    message = f"continue session {session.id}"
    if _has_hooks(name, sources):
        opening = launcher.opening(message, None, args.passed_on)
    else:
        brief = str(embedded.request(sources, request | {"session": session.session})["brief"])
        file = _written_for_this_run(handoff.with_origin(brief, session, TITLES, time.time()))
        opening = launcher.opening(message, file, args.passed_on)
    complain(handoff.carrying_on(session, None, TITLES, time.time()).removeprefix("ctxd: "))
    return _start(args.agent, opening)


def _has_hooks(agent: str, sources: Sources) -> bool:
    """Whether the agent will ask this daemon for the brief by itself."""
    with suppress(CtxdError):
        installation = Installation(agent)
        if not installation.receipt or installation.receipt.target.socket != sources.socket:
            return False
        is_whole = all(os.path.exists(edit.path) for edit in installation.receipt.edits)
        is_off = os.environ.get(paths.HOOKS_OFF) == agent or switched_off(agent, installation.read)
        return is_whole and not is_off and bool(embedded.find_daemon(sources, tiering=False))
    return False


def _written_for_this_run(brief: str) -> Path:
    """Puts the brief in a private folder of its own, since any user could read it in an argument."""
    folder = tempfile.mkdtemp(prefix="ctxd-continue-")
    wrapping.remove_at_the_end(folder)
    file = Path(folder, "brief.md")
    file.touch(0o600)
    file.write_text(brief, encoding="utf-8")
    return file


def _start(program: str, opening: Opening) -> int:
    try:
        wrapping.become(program, opening.arguments, opening.variables)
    except OSError as error:
        return cannot_run(program, error)
