"""The systemd user units, written out for this installation."""

import os
import re
from importlib.resources import files
from pathlib import Path

from ctxd import paths
from ctxd.errors import CtxdError

AFTER_UNINSTALL = (  # `systemctl disable` needs the unit files, which are gone by then
    "systemctl --user stop ctxd.socket ctxd.service; "
    'rm -f "${XDG_CONFIG_HOME:-$HOME/.config}"/systemd/user/*.wants/ctxd.s*; systemctl --user daemon-reload'
)

# The service does not inherit the shell's environment. CONTEXT_MODE_DISABLED is left out: it is meant for one shell.
_PATH_VARIABLES = ("CTXD_CONFIG", "CONTEXT_MODE_DIR")
_PLAIN_VARIABLES = (
    *("XDG_CONFIG_HOME", "XDG_STATE_HOME", "CONTEXT_MODE_MAX_MB"),
    *("CONTEXT_MODE_L0_THRESHOLD", "CONTEXT_MODE_L1_THRESHOLD", "CONTEXT_MODE_TOOL_OVERRIDES"),
)


def unit_files(executable: str, flags: list[str], socket: str) -> dict[str, str]:
    """Each unit's path and content. `flags` go to `ctxd serve`."""
    variables = _variables()
    if not all(word.isprintable() for word in (executable, socket, *flags, *variables)):
        raise CtxdError("a unit file cannot hold a path or a variable with control characters")
    words = [_quoted(executable), "serve", *(_quoted(flag.replace("$", "$$")) for flag in flags)]
    lines = [" ".join(words), *(f"Environment={_quoted(variable)}" for variable in variables)]
    service = _set(_template("ctxd.service"), "ExecStart", "\n".join(lines))
    if os.environ.get("XDG_CONFIG_HOME"):
        service = _set(service, "EnvironmentFile", f"-{paths.config_home()}/ctxd/environment".replace("%", "%%"))
    listener = _template("ctxd.socket")
    # Under sudo the default is in the home. But while the service runs there is a runtime folder, where hooks look.
    defaults = (f"/run/user/{os.getuid()}/ctxd/ctxd.sock", f"{paths.default_store()}-run/ctxd.sock")
    if socket not in defaults or socket != paths.default_socket():
        listener = _set(listener, "ListenStream", socket.replace("%", "%%"))
    folder = os.path.join(paths.config_home(), "systemd", "user")
    return {f"{folder}/ctxd.service": service, f"{folder}/ctxd.socket": listener}


def _variables() -> list[str]:
    variables = []
    for name in (*_PATH_VARIABLES, *_PLAIN_VARIABLES):
        if value := os.environ.get(name, "").strip():
            variables.append(f"{name}={paths.absolute(value) if name in _PATH_VARIABLES else value}")
    return variables


def _template(name: str) -> str:
    packaged = files("ctxd") / "units" / name  # a wheel carries the checkout's systemd/ here
    return (packaged if packaged.is_file() else Path(__file__).parents[2] / "systemd" / name).read_text("utf-8")


def _set(unit: str, key: str, value: str) -> str:
    return re.sub(f"(?m)^{key}=.*", lambda _: f"{key}={value}", unit)


def _quoted(word: str) -> str:
    word = word.replace("%", "%%")
    return word if re.fullmatch(r"[\w./%+=@-]+", word) else '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
