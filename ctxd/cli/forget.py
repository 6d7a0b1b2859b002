"""Remove one session, or every copy of a text such as a leaked key, from all of the store.

The text is read from stdin, so that it stays out of your shell's history. An original that
holds it gives way to a copy without it. This works beside a running daemon. It asks first.

example:
  ctxd forget --text < leaked.key
  ctxd forget --session fix-tests --yes
"""

import argparse
import getpass
import sys
from contextlib import ExitStack, closing, suppress

from msgspec.structs import replace

from ctxd import paths
from ctxd.cli import options, progress, stores
from ctxd.cli.terminal import printable
from ctxd.errors import CtxdError
from ctxd.session.names import bounded_name
from ctxd.store import Store, forgetting, standby
from ctxd.store.forgetting import Removed
from ctxd.store.redaction import MAX_BYTES, Redaction


def configure(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--session", metavar="ID", help="a session, as `ctxd status` lists it, with its sub-agents")
    what.add_argument("--text", action="store_true", help="the text on stdin")
    parser.add_argument("--yes", action="store_true", help="do not ask")
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    settings = stores.to_tend(args, certain=True)
    with ExitStack() as opened:
        folders = filter(None, (settings.dir, standby.existing(settings.dir)))
        both = [opened.enter_context(closing(Store(replace(settings, dir=folder)))) for folder in folders]
        present = [store for store in both if not store.absent()]
        removed = _text(args, present, settings.dir) if args.text else _session(args, present, settings.dir)
    if settings.remote and (refs := [ref for each in removed for ref in each.originals]):
        print(printable(f"any copies in {settings.remote} remain; remove these with that store's own tools:"))
        print(*refs, sep="\n")
    elif settings.remote:
        print(printable(f"{settings.remote} was not searched, and any copies there remain"))
    return 0


def _session(args: argparse.Namespace, present: list[Store], folder: str) -> list[Removed]:
    session = bounded_name(args.session)
    if not (holders := [store for store in present if forgetting.has_session(store, session)]):
        longer = sorted(name for store in present for name in forgetting.names_from(store, session))
        advice = f"give its whole name, such as {longer[0]}" if longer else "`ctxd status --json` lists them"
        raise CtxdError(f"no session {session[:80]!r} in {folder}; {advice}")
    if not args.yes:
        _confirm(f"Forget the session {session} in {folder}? Its links will stop working.", 0)
    removed = [forgetting.forget_session(store, session) for store in holders]
    print(printable(f"forgot the session {session}: {_counted(removed)}"))
    if shared := {ref for each in removed for ref in each.shared}:
        print(f"originals that stay, since other sessions link to them too: {len(shared):,}")
    return removed


def _text(args: argparse.Namespace, present: list[Store], folder: str) -> list[Removed]:
    redaction = Redaction(_read_text())
    if not args.yes:
        _confirm(f"Remove every copy of this text from {folder}?", "/dev/tty")
    with progress.showing("looking") as show:
        removed = [forgetting.forget_text(store, redaction, show) for store in present]
    if any(each != Removed() for each in removed):
        print(f"forgot the text: it was in {_counted(removed)}")
        print("an agent's own history may still hold it, and ctxd stores it again if that session goes on")
    else:
        print(printable(f"the text is nowhere in {folder}"))
    return removed


def _read_text() -> str:
    try:
        if sys.stdin.isatty():
            return getpass.getpass("The text, on one line (it is not shown): ")
        return paths.config_text(sys.stdin.buffer.read(4 * MAX_BYTES))
    except EOFError:
        return ""
    except UnicodeDecodeError:
        raise CtxdError(f"stdin is not a text in UTF-8 of at most {MAX_BYTES:,} bytes") from None


def _confirm(question: str, keyboard: str | int) -> None:
    """`keyboard` is a path or a descriptor."""
    answer = ""
    with suppress(OSError), open(keyboard, errors="replace") as typed:
        print(printable(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
        answer = typed.readline(100)
    if answer.strip().lower() not in ("y", "yes"):
        raise CtxdError("nothing was forgotten; answer y at a terminal, or give --yes")


def _counted(removed: list[Removed]) -> str:
    counts = {
        "original": sum(len(each.originals) for each in removed),
        "record": sum(each.records for each in removed),
        "other file": sum(each.files for each in removed),
    }
    return ", ".join(f"{count:,} {name}{'s' * (count != 1)}" for name, count in counts.items() if count) or "no texts"
