"""Check the config, the store, the daemon, its gateway and each installed agent, and say what to fix.

A sample is stored and read back, and sent through the hook command of each agent. Each server behind the gateway is
asked for its list of models, with no key. No agent is started. It exits 1 if any check fails.

example:
  ctxd doctor
"""

import argparse
import json
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial

from ctxd import __version__, paths
from ctxd.agents import INSTALLABLE, switched_off
from ctxd.agents.agent import SetupWithPermissions
from ctxd.cli import gateway_checks, installs, options
from ctxd.client import wire
from ctxd.config import Config
from ctxd.errors import CtxdError, DaemonUnavailable
from ctxd.install.installation import Installation
from ctxd.install.target import HOOK_TIMEOUT_S, Target
from ctxd.refs import ref_of
from ctxd.store import Store
from ctxd.store.remote import check_available

# Under the default `l1_bytes`, so that no delegate model is called.
_SAMPLE = "".join(f"ctxd doctor: sample line {number} of a round trip\n" for number in range(200))


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_locations(parser)


def run(args: argparse.Namespace) -> int:
    healthy, absent = True, []
    for name, check in _checks(args):
        try:
            mark, finding = "ok", check()
        except (CtxdError, OSError) as error:
            healthy, mark, finding = False, "FAIL", str(error)
        if finding:
            installs.say(f"{mark:5}{name:10}{finding}")
        else:
            absent.append(name)
    if absent:
        print(f"not installed: {', '.join(absent)}; see `ctxd install --help`")
    installs.note_if_off_path()
    return 0 if healthy else 1


def _checks(args: argparse.Namespace) -> Iterator[tuple[str, Callable[[], str | None]]]:
    yield "config", partial(_config, args)
    yield "store", lambda: _store(_settings(args))
    yield "daemon", lambda: _daemon(_settings(args))
    with suppress(CtxdError):  # a bad variable has failed the checks above
        yield from gateway_checks.checks(_settings(args))
    yield from ((name, partial(_installed, name, args)) for name in installs.NAMES)


def _config(args: argparse.Namespace) -> str:
    sources = options.sources(args)
    sources.load()
    return sources.file if os.path.exists(sources.file) else f"the defaults; there is no {sources.file}"


def _settings(args: argparse.Namespace) -> Config:
    """A bad file fails its own check, and leaves the others the defaults."""
    sources = options.sources(args)
    try:
        return sources.load()
    except CtxdError:
        return sources.build(b"")


def _store(config: Config) -> str:
    check_available(config.store)
    try:
        with closing(Store(config.store)) as store:
            store.read(store.put(_SAMPLE.encode(), session="ctxd-doctor"))
    except CtxdError as error:
        raise CtxdError(f"{error}; check the folder's owner and free space, then run `ctxd fsck`") from None
    return f"{config.store.dir} keeps and returns a sample"


def _daemon(config: Config) -> str:
    try:
        daemon = wire.request(config.daemon.socket, {"type": "ctxd.ping"})
    except wire.DaemonMismatch:
        raise
    except DaemonUnavailable as error:
        raise CtxdError(f"{error}; start it with `ctxd serve`, or for good with `ctxd install systemd`") from None
    if daemon["version"] != __version__:
        raise CtxdError(f"it is version {daemon['version']} and this is {__version__}; restart it")
    if daemon["store"] != config.store.dir:
        raise CtxdError(f"it uses the store {daemon['store']}; restart it, or pass that as --store here and to install")
    return f"version {__version__}, pid {daemon['pid']}, at {config.daemon.socket}"


def _installed(name: str, args: argparse.Namespace) -> str | None:
    installation = Installation(name)
    if not installation.receipt:
        _check_leftovers(name, args)
        return None
    target = installation.receipt.target
    mend = _install_again(name, target)
    if leak := _leak(name, target):
        raise CtxdError(leak)
    if not os.access(target.executable, os.X_OK):
        raise CtxdError(f"it runs {target.executable}, which is gone; {mend}")
    now = installs.target_for(target.flags)
    edits = installation.install(installs.plan_for(name), Target(target.executable, now.flags, now.socket, now.store))
    if stale := [edit.path for edit in edits if installation.draft.changes(edit.path)]:
        raise CtxdError(f"{stale[0]} is missing, changed or out of date; {mend}")
    if name == "systemd":
        return "the units are in place"
    if setting := switched_off(name, installation.read):
        raise CtxdError(f"its hooks are switched off; remove {setting}")
    return _round_trip(name, target)


def _check_leftovers(name: str, args: argparse.Namespace) -> None:
    """Settings that came from another machine hold an install's rules, but there is no receipt of it."""
    leak = None
    with suppress(CtxdError):  # with no install, files that cannot be read are no concern of ctxd's
        leak = _leak(name, installs.target_for(options.location_flags(args)))
    if leak:
        raise CtxdError(leak)


def _leak(name: str, target: Target) -> str | None:
    setup, trial = INSTALLABLE[name]() if name in INSTALLABLE else None, Installation(name)
    if not isinstance(setup, SetupWithPermissions) or not (rule := setup.too_broad(target, trial.read)):
        return None
    trial.install(installs.plan_for(name), target)
    remedy = "remove it" if setup.too_broad(target, trial.read) else _install_again(name, target)
    return f"{rule} lets the model read every project's outputs without asking; {remedy}"


def _install_again(name: str, target: Target) -> str:
    return f"run `{shlex.join(['ctxd', 'install', name, *target.flag_words])}`"


def _round_trip(agent: str, target: Target) -> str:
    payload = json.dumps(INSTALLABLE[agent]().probe(f"ctxd-doctor-{agent}", _SAMPLE))
    try:
        hook = subprocess.run(
            target.hook_command(agent), input=payload, capture_output=True, text=True, timeout=HOOK_TIMEOUT_S
        )
    except subprocess.TimeoutExpired:
        raise CtxdError("its hook did not finish; restart the daemon") from None
    if hook.stderr or hook.returncode:
        problem = re.sub(r"^ctxd: |; outputs pass unchanged.*", "", hook.stderr.strip())
        remedy = "" if problem == wire.OLDER_DAEMON else "; start or restart the daemon"
        raise CtxdError(f"its hook fails: {problem}{remedy}")
    if f"{paths.ORIGINALS}/{ref_of(_SAMPLE.encode())}" in hook.stdout:
        return "its hook turns a sample into a summary and a link"
    return "its hook answers, but left a 9 KB sample whole; if [tiers] does not ask for that, see the daemon's log"
