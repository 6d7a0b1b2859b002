"""Print a script that has your shell complete ctxd's commands and flags.

examples:
  ctxd completion bash > ~/.local/share/bash-completion/completions/ctxd
  ctxd completion zsh > "${fpath[1]}/_ctxd"
  ctxd completion fish > ~/.config/fish/completions/ctxd.fish
"""

import argparse

from ctxd.cli.dispatch import COMMANDS, parser_for


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "shell", metavar="SHELL", type=str.lower, choices=("bash", "zsh", "fish"), help="bash, zsh or fish"
    )


def run(args: argparse.Namespace) -> int:
    import shtab

    paths = {"FILE": shtab.FILE, "PATH": shtab.FILE, "DIR": shtab.DIRECTORY}
    whole = argparse.ArgumentParser(prog="ctxd")
    commands = whole.add_subparsers(dest="name")
    for name, job in COMMANDS.items():
        command = commands.add_parser(name, help=job, parents=[parser_for(name)], add_help=False)
        for action in command._actions:
            if action.metavar in paths:
                vars(action)["complete"] = paths[str(action.metavar)]
    print(shtab.complete(whole, args.shell))
    return 0
