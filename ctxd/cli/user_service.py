"""Installs the daemon as a systemd user service and starts it, or stops and removes it."""

import argparse
from contextlib import suppress
from typing import NamedTuple

from ctxd.cli import installs, options
from ctxd.errors import CtxdError
from ctxd.install import manager, units
from ctxd.install.installation import Installation

_LINGER = "loginctl enable-linger"


class Started(NamedTuple):
    running: bool
    next_step: str | None  # a shell line that is left for the user to run


def start(flags: dict[str, str]) -> Started:
    """Writes the units, restarts the daemon with them, and says what it did."""
    commands = manager.starting(_write_units(flags, dry_run=False))
    if not manager.available():
        print("systemd does not answer for this user here; run the next line in a login session")
        return Started(False, manager.shell_line(commands) + ("" if manager.lingers() else f" && {_LINGER}"))
    manager.run(commands)
    print("started the daemon; `journalctl --user -u ctxd` shows its log")
    if manager.lingers():
        return Started(True, None)
    print(f"it stops when you log out, unless you run `{_LINGER}`")
    return Started(True, _LINGER)


def install(args: argparse.Namespace) -> int:
    flags = options.location_flags(args)
    if args.dry_run:
        _write_units(flags, dry_run=True)
    else:
        installs.say(f"next: {start(flags).next_step or 'ctxd doctor'}")
    return 0


def uninstall(args: argparse.Namespace) -> int:
    installation, edits = installs.draft_uninstall(args)
    stopped = False
    if not args.dry_run and manager.available():
        with suppress(CtxdError):  # the units may never have been loaded
            manager.run(manager.stopping())  # first, since `disable` reads the unit files
            stopped = True
    if not installs.carry_out(installation, edits, dry_run=args.dry_run, adding=False):
        print("ctxd is not installed for systemd; nothing changed")
    elif stopped:
        manager.run([("daemon-reload",)])
        print("stopped the daemon")
    elif not args.dry_run:
        print(f"next: {units.AFTER_UNINSTALL}")
    return 0


def _write_units(flags: dict[str, str], *, dry_run: bool) -> list[str]:
    installation = Installation("systemd")
    edits = installation.install(installs.plan_for("systemd"), installs.target_for(flags))
    if not installs.carry_out(installation, edits, dry_run=dry_run, adding=True):
        print("ctxd is already installed for systemd; nothing changed in its units")
    return [edit.path for edit in edits]
