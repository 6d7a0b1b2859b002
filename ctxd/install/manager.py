"""The user's own systemd, through `systemctl --user`."""

import getpass
import os
import shlex
import subprocess

from ctxd.errors import CtxdError

UNITS = ("ctxd.socket", "ctxd.service")

_MAX_WAIT_S = 120  # systemd itself gives a start 90 s

Command = tuple[str, ...]


def available() -> bool:
    """Whether a manager answers, and serves this home. With another HOME, the user's real service is left alone."""
    try:
        return f"HOME={os.path.expanduser('~')}" in _systemctl(("show-environment",)).splitlines()
    except CtxdError:
        return False


def lingers() -> bool:
    """Whether the user's services run while nobody is logged in."""
    return os.path.exists(f"/var/lib/systemd/linger/{getpass.getuser()}")


def starting(unit_files: list[str]) -> list[Command]:
    """By path, since the manager may not search this shell's XDG_CONFIG_HOME. A restart applies changed units."""
    socket_first = sorted(unit_files, reverse=True)  # the service's Also= looks for it by name
    return [("enable", "--quiet", "--force", *socket_first), ("restart", *UNITS)]


def stopping() -> list[Command]:
    return [("stop", *UNITS), ("disable", "--quiet", *UNITS)]


def run(commands: list[Command]) -> None:
    for command in commands:
        _systemctl(command)


def shell_line(commands: list[Command]) -> str:
    return " && ".join(shlex.join(("systemctl", "--user", *command)) for command in commands)


def _systemctl(command: Command) -> str:
    environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}  # sudo and cron set none
    try:
        done = subprocess.run(
            ["systemctl", "--user", *command],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_MAX_WAIT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CtxdError(f"cannot run systemctl: {error}") from None
    if done.returncode:
        raise CtxdError(f"`{shell_line([command])}` failed: {' '.join(done.stderr.split())}")
    return done.stdout
