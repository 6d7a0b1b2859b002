"""Plug ctxd into an agent. With `systemd`, set the daemon up as a user service.

It adds hooks or a plugin to the agent's settings, and keeps a backup beside each file that it changes. If no daemon is
running, it also starts the user service, where systemd can run one.

It is safe to repeat. Do so after you upgrade ctxd, or move its socket or store. Any --config, --socket and --store are
written into the install.

examples:
  ctxd install claude --dry-run
  ctxd install claude
"""

import argparse
import shlex

from ctxd import __version__
from ctxd.agents import switched_off
from ctxd.cli import installs, options, user_service
from ctxd.client import wire
from ctxd.errors import CtxdError
from ctxd.install import manager
from ctxd.install.installation import Installation
from ctxd.install.target import Target


def configure(parser: argparse.ArgumentParser) -> None:
    installs.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.name == "systemd":
        return user_service.install(args)
    installation = Installation(args.name)
    target = installs.target_for(options.location_flags(args))
    edits = installation.install(installs.plan_for(args.name), target)
    if not installs.carry_out(installation, edits, dry_run=args.dry_run, adding=True):
        print(f"ctxd is already installed for {args.name}; nothing changed")
    if not args.dry_run:
        setting = switched_off(args.name, installation.read)
        steps = [setting and f"remove {setting}", _have_a_daemon(target), f"restart {args.name}"]
        installs.note_if_off_path()
        installs.say(f"next: {', then '.join(filter(None, steps))}; `ctxd doctor` checks the setup")
    return 0


def _have_a_daemon(target: Target) -> str | None:
    """Starts one if need be. Returns what the user must do where it cannot."""
    serve = f"`{shlex.join(['ctxd', 'serve', *target.flag_words])}`"
    try:
        if wire.request(target.socket, {"type": "ctxd.ping"})["version"] == __version__:
            return None
        running = True
    except CtxdError as error:
        running = isinstance(error, wire.DaemonMismatch)
    has_service = Installation("systemd").receipt
    # A service with other flags belongs to other installs, and a daemon with no service was started by hand.
    may_start = has_service.target.flags == target.flags if has_service else not running
    if may_start and manager.available():
        try:
            if user_service.start(target.flags).running:
                return None
        except CtxdError as error:
            installs.say(f"could not start the service: {error}")
    return "restart the daemon, which is of another version" if running else f"start the daemon with {serve}"
