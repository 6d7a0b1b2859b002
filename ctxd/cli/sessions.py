"""List this project's sessions, newest first. It works with the daemon down.

With WORDS it lists only the sessions that have them all, in a message or an output. It exits 1 if there is none, except
with --json. The project is the current folder's git repository with its worktrees, or else the folder.

To carry one on, say "continue ID" to an agent, or run `ctxd continue AGENT ID`.

examples:
  ctxd sessions
  ctxd sessions --all refund rounding
"""

import argparse
import sys
import time
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ctxd.agents import TITLES
from ctxd.cli import options, stores
from ctxd.cli.terminal import complain, counted, write_out
from ctxd.daemon import embedded
from ctxd.errors import CtxdError
from ctxd.framing import jsontext
from ctxd.projects import current_folder
from ctxd.session import substance
from ctxd.session.listing import Listed
from ctxd.session.record import Record
from ctxd.store import Store, records
from ctxd.store.search.holders import MAX_READING_S, Holders

_SHOWN = 30
_MAX_WORDS = 32


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", metavar="WORDS", nargs="*", help="words that a session must have")
    parser.add_argument("--all", action="store_true", help="list the sessions of every project")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--limit", metavar="N", type=int, help=f"list at most N (default: {_SHOWN}, or with --json all)"
    )
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    if args.limit is not None and args.limit < 1:
        raise CtxdError("--limit must be at least 1")
    request = {"type": "ctxd.sessions", "cwd": current_folder(), "all": args.all}
    sessions = msgspec.convert(embedded.request(options.sources(args), request)["sessions"], list[Listed])
    if words := substance.subject_words(" ".join(args.words))[:_MAX_WORDS]:
        sessions = _holding(words, sessions, args)
    shown = sessions[: args.limit or (None if args.json else _SHOWN)]
    if args.json:
        write_out(jsontext.printable(msgspec.json.encode({"sessions": shown})) + b"\n")
    elif shown:
        _show(shown, args.all)
        if len(sessions) > len(shown):
            print(f"{counted(len(sessions) - len(shown), 'older session')} left out; --limit N shows more")
    else:
        place = "no session" if args.all else "no session of this project"
        hint = "" if args.all else "; --all lists every project's"
        complain(f"{place} {'holds those words' if words else 'is stored'}{hint}")
    return 1 if words and not shown and not args.json else 0


def _holding(words: list[str], sessions: list[Listed], args: argparse.Namespace) -> list[Listed]:
    found, is_cut_short = set[str](), False
    for store in {store.files.root: store for store in stores.to_read(args) if not store.absent()}.values():
        holders = Holders(store, words)
        found |= {each.session for each in sessions if holders.holds(each.session, _recorded(store, each))}
        is_cut_short |= holders.is_cut_short
        store.close()
    if is_cut_short:
        complain(f"the search stopped after {MAX_READING_S:.0f} s, so older sessions may be missing")
    return [each for each in sessions if each.session in found]


def _recorded(store: Store, session: Listed) -> str:
    """The texts in a session's record. They are searched too, since an older store has few transcripts."""
    texts = [session.request or "", session.session]
    for value in store.load_records(records.SESSION, [records.session_key(session.session, None)]).values():
        with suppress(msgspec.DecodeError):
            journal = msgspec.json.decode(value, type=Record).journal
            texts += [*(each.text for each in journal.requests), journal.last_words, *journal.files]
    return "\n".join(texts)


def _show(sessions: list[Listed], is_of_all: bool) -> None:
    from ctxd.cli.session_table import as_text, session_table

    # Only its whole name reaches a session from another project.
    rows = [replace(each, id=each.session) for each in sessions] if is_of_all else sessions
    sys.stdout.write(as_text(lambda width: session_table(rows, TITLES, time.time(), width)))
