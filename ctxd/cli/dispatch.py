"""Finds the subcommand, parses its arguments and turns what goes wrong into one line."""

import argparse
import difflib
import gc
import importlib
import os
import re
import signal
import sys
from typing import NoReturn

from ctxd import __version__
from ctxd.cli.terminal import complain
from ctxd.errors import CtxdError
from ctxd.refs import REF_PATTERN

COMMANDS = {
    "replay": "show what ctxd would have done to an agent's saved sessions",
    "run": "run a command and print its output, shortened",
    "pipe": "pass an SSE or JSONL stream through ctxd",
    "get": "print a stored original, or part of it",
    "search": "search what was said, done and printed",
    "serve": "run the daemon",
    "status": "show sessions, windows and savings",
    "top": "show them live",
    "report": "show what ctxd did in a session, and why",
    "watch": "print signals as they fire",
    "sessions": "list this project's sessions, or find one by its words",
    "continue": "carry on a session's work in another agent",
    "handoff": "print a session's brief",
    "install": "plug ctxd into systemd or an agent",
    "uninstall": "undo an install",
    "doctor": "check the daemon, config, store and agents",
    "check": "validate the config file",
    "fsck": "verify and repair the store",
    "gc": "trim the store to its limits",
    "forget": "remove one session, or one text such as a leaked key",
    "purge": "remove all that is stored",
    "sync": "wait until the remote store has every original",
    "hook": "answer an agent's hook",
    "mcp": "wrap an MCP server, or offer get and search as tools",
    "wrap": "run an agent through a gateway",
    "gateway": "serve a model API, shortening and cutting what is sent to it",
    "completion": "print a script for your shell's tab completion",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(REF_PATTERN, "REF", message)  # a wildcard must not list other projects' refs
        complain(f"{message}; see `{self.prog} --help`")
        raise SystemExit(2)


def parser_for(name: str) -> argparse.ArgumentParser:
    gc.disable()  # importing makes no garbage, and looking for it takes a fifth of the time
    module = importlib.import_module(f"ctxd.cli.{name}")
    gc.freeze()
    gc.enable()
    parser = _Parser(
        prog=f"ctxd {name}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would stop working when a flag is added
    )
    module.configure(parser)
    parser.set_defaults(run=module.run)
    return parser


def dispatch(argv: list[str]) -> int:
    name = argv[0] if argv else "--help"
    if name in ("-h", "--help", "help", "--version"):
        print(f"ctxd {__version__}" if name == "--version" else _overview())
        return 0
    if name not in COMMANDS:
        complain(_not_a_command(name))
        return 2
    try:
        args = _parsed(parser_for(name), argv[1:])
        code: int = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains again as it exits
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (CtxdError, OSError) as error:
        complain(str(error))
        return 1
    return code


def _parsed(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """A command with a default for `passed_on` gets there all that follows `--`, even if an operand is left out."""
    if parser.get_default("passed_on") is None or "--" not in words:
        return parser.parse_args(words)
    at = words.index("--")
    return parser.parse_args(words[:at], argparse.Namespace(passed_on=words[at + 1 :]))


def _not_a_command(name: str) -> str:
    if name.startswith("-"):
        return f"the command comes before its flags, as in `ctxd serve {name} ...`; see `ctxd --help`"
    close = difflib.get_close_matches(name.lower(), COMMANDS, 1)
    return f"no command {name!r}; " + (f"did you mean `ctxd {close[0]}`?" if close else "see `ctxd --help`")


def _overview() -> str:
    commands = "\n".join(f"  {name:10} {job}" for name, job in COMMANDS.items())
    return (
        "usage: ctxd COMMAND [ARGUMENTS]\n\n"
        "Keeps an agent within its model's window, and loses nothing: large tool outputs are shortened as they\n"
        f"arrive, and old turns move to a store when the window fills.\n\ncommands:\n{commands}\n\n"
        "example:\n  ctxd run -- pytest -v\n\n`ctxd COMMAND --help` says more."
    )
