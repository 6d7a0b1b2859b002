"""Finds the subcommand, parses its arguments and turns what goes wrong into one line."""

import argparse
import difflib
import gc
import importlib
import os
import re
import signal
import sys
import textwrap
from typing import NoReturn

from ctxd import __version__
from ctxd.cli.terminal import complain
from ctxd.errors import CtxdError
from ctxd.refs import REF_PATTERN

_GROUPS = {
    "get started": {
        "replay": "show what ctxd would have done to your saved sessions",
        "install": "plug ctxd into an agent, or set up its systemd service",
        "doctor": "check the whole setup, and say what to fix",
        "uninstall": "undo an install",
    },
    "find things, and carry on": {
        "search": "search all that was said, done and printed in this project",
        "get": "print a stored text, or a part of it",
        "sessions": "list this project's sessions, or find one by its words",
        "continue": "start an agent that carries on a session's work",
        "handoff": "print what another agent needs to carry on a session",
    },
    "see what ctxd does": {
        "status": "show how full each session's window is, and what was saved",
        "top": "show the same, live",
        "report": "show what ctxd did in a session, and why",
        "watch": "print each warning, overflow and cut as it happens",
    },
    "use it without an install": {
        "run": "run a command and print its output, shortened",
        "wrap": "run an agent with its model calls going through ctxd",
        "gateway": "give any program a model API that goes through ctxd",
        "mcp": "shorten an MCP server's results, or offer get and search as tools",
        "pipe": "pass an SSE or JSONL stream through ctxd",
    },
    "look after the store": {
        "forget": "remove one session, or one text such as a leaked key",
        "purge": "remove all that is stored",
        "gc": "trim the store to its limits",
        "fsck": "verify and repair the store",
        "sync": "wait until the remote copy is complete",
    },
    "other": {
        "serve": "run the daemon",
        "check": "check the config file",
        "completion": "print a script for your shell's tab completion",
        "hook": "answer an agent's hook; an installed agent runs this",
    },
}
COMMANDS = {name: job for group in _GROUPS.values() for name, job in group.items()}
_HELP_WIDTH = 78
_INTRODUCTION = (
    "Keeps an LLM agent within its model's context window, and loses nothing. Large tool outputs are shortened as "
    "they arrive. When the window fills, a cut moves old turns to a store on your disk, where the model can still "
    "read and search them."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        message = re.sub(REF_PATTERN, "REF", message)  # a wildcard must not list other projects' refs
        complain(f"{message}; see `{self.prog} --help`")
        raise SystemExit(2)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        """argparse would show another program's command line as a bare "..."."""
        is_rest = action.nargs == argparse.REMAINDER
        return str(action.metavar) if is_rest else super()._format_args(action, default_metavar)


def parser_for(name: str) -> argparse.ArgumentParser:
    gc.disable()  # importing makes no garbage, and looking for it takes a fifth of the time
    module = importlib.import_module(f"ctxd.cli.{name}")
    gc.freeze()
    gc.enable()
    parser = _Parser(
        prog=f"ctxd {name}",
        description=_wrapped(module.__doc__ or ""),
        formatter_class=_Formatter,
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
    groups = (
        "\n".join([f"{title}:", *(f"  {name:10} {job}" for name, job in group.items())])
        for title, group in _GROUPS.items()
    )
    examples = "examples:\n  ctxd replay sample\n  ctxd install claude"
    ending = "`ctxd COMMAND --help` says more, and `ctxd --version` prints the version."
    return "\n\n".join(["usage: ctxd COMMAND [ARGUMENTS]", _wrapped(_INTRODUCTION), *groups, examples, ending])


def _wrapped(text: str) -> str:
    """Fits prose to a narrow terminal. A paragraph with indented lines, such as the examples, stays as it is."""
    wrapper = textwrap.TextWrapper(_HELP_WIDTH, break_on_hyphens=False)
    return "\n\n".join(each if "\n  " in each else wrapper.fill(each) for each in text.split("\n\n"))
