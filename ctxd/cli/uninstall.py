"""Undo `ctxd install`.

A file that you have not changed since the install gets its exact bytes back. From any other, only ctxd's entries are
removed. The store stays; `ctxd purge` empties it.

example:
  ctxd uninstall claude
"""

import argparse

from ctxd.cli import installs, user_service


def configure(parser: argparse.ArgumentParser) -> None:
    installs.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.name == "systemd":
        return user_service.uninstall(args)
    installation, edits = installs.draft_uninstall(args)
    if not installs.carry_out(installation, edits, dry_run=args.dry_run, adding=False):
        print(f"ctxd is not installed for {args.name}; nothing changed")
    return 0
