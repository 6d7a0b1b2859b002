"""What `install`, `uninstall` and `doctor` share."""

import argparse
import difflib
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator

from ctxd.agents import INSTALLABLE
from ctxd.cli import options
from ctxd.cli.terminal import printable
from ctxd.config_sources import Sources
from ctxd.errors import CtxdError
from ctxd.install import units
from ctxd.install.edits import Edit, WholeFile
from ctxd.install.installation import BACKUP, Installation, Plan, Read
from ctxd.install.target import Target

NAMES = ("systemd", *INSTALLABLE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", type=str.lower, choices=NAMES, help=", ".join(NAMES))
    parser.add_argument("--dry-run", action="store_true", help="show the changes and make none")
    options.add_locations(parser)


def plan_for(name: str) -> Plan:
    plan: Plan = _systemd_plan if name == "systemd" else INSTALLABLE[name]().plan
    return plan


def _systemd_plan(target: Target, read: Read) -> Iterator[Edit]:
    for path, content in units.unit_files(target.executable, target.flag_words, target.socket).items():
        yield WholeFile(path, "a user unit", content)


def target_for(flags: dict[str, str]) -> Target:
    config = Sources(flags.get("--config"), flags.get("--socket"), flags.get("--store")).load()
    target = Target(_executable(), flags, config.daemon.socket, config.store.dir)
    for path in (target.executable, target.socket, target.store, *flags.values()):
        if not path.isprintable():
            raise CtxdError(f"settings cannot hold {path!r}, which has control characters or is not UTF-8")
    return target


def _executable() -> str:
    """This `ctxd`, by a path that needs no PATH. A symlink stays one, since it outlives an upgrade."""
    started_as = sys.argv[0] if os.path.basename(sys.argv[0]) == "ctxd" else None
    found = started_as or shutil.which("ctxd", path=sysconfig.get_path("scripts")) or shutil.which("ctxd")
    if not found:
        raise CtxdError("cannot find the `ctxd` program; install the package with pip, pipx or uv first")
    return os.path.abspath(found)


def note_if_off_path() -> None:
    """Hooks name this program by its whole path, but a model types `ctxd`."""
    if not shutil.which("ctxd"):
        say("note: `ctxd` is not on the PATH, so a model cannot run `ctxd get` or `ctxd search`")
        say(f"  link {_executable()} into a folder that is, such as ~/.local/bin")


def draft_uninstall(args: argparse.Namespace) -> tuple[Installation, list[Edit]]:
    installation = Installation(args.name)
    target = installation.receipt.target if installation.receipt else target_for(options.location_flags(args))
    return installation, installation.uninstall(plan_for(args.name), target)


def carry_out(installation: Installation, edits: list[Edit], *, dry_run: bool, adding: bool) -> bool:
    """Commits or previews the draft, and says what it changes. False when that is nothing."""
    draft = installation.draft
    changed = [edit for edit in edits if draft.changes(edit.path)]
    if not dry_run:
        installation.commit()
    for edit in changed:
        before, after = draft.on_disk(edit.path), draft.read(edit.path)
        verb = "create" if before is None else "remove" if after is None else "change"
        say(f"would {verb} {edit.path}" if dry_run else f"{verb}d {edit.path}")
        if adding:
            say(f"  adds {edit.purpose}")
            if draft.read(edit.path + BACKUP) is not None:
                say(f"  backup: {edit.path}{BACKUP}")
        if dry_run and not isinstance(edit, WholeFile):
            for line in list(difflib.unified_diff((before or "").splitlines(), (after or "").splitlines(), n=0))[2:]:
                if not line.startswith("@@"):
                    say(f"  {line.expandtabs(4)}")
    for path in installation.set_aside:
        say(f"your edited copy {'would be' if dry_run else 'is'} kept as {path}")
    return bool(changed)


def say(line: str) -> None:
    print(printable(line))
