"""Where ctxd's files are. Every hook call imports this, so it uses plain strings and not pathlib."""

import os

ORIGINALS = "originals"  # the store's folder that links point into
EDITS = "edits"  # the store's folder in which plugins keep what they changed in a history
IN_DELEGATE = "CTXD_IN_DELEGATE"  # set for the delegate command: whatever it starts must leave ctxd alone
WRAPPED = "CTXD_WRAPPED"  # set by `ctxd wrap` to the name of the agent whose requests go through its gateway
HOOKS_OFF = "CTXD_HOOKS_OFF"  # set by a launch to the name of an agent whose hooks leave all to the gateway


def absolute(path: str, base: str = "") -> str:
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def config_home() -> str:
    return _xdg("XDG_CONFIG_HOME") or absolute("~/.config")


def config_file(flag: str | None = None) -> str:
    return absolute(flag or os.environ.get("CTXD_CONFIG") or os.path.join(config_home(), "ctxd", "config.toml"))


def default_store() -> str:
    return os.path.join(_state_home(), "ctxd")


def default_socket() -> str:
    # An agent started with a bare environment must still find the socket that systemd made.
    login_runtime = f"/run/user/{os.getuid()}"
    runtime = _xdg("XDG_RUNTIME_DIR") or (login_runtime if os.path.isdir(login_runtime) else None)
    folder = os.path.join(runtime, "ctxd") if runtime else os.path.join(_state_home(), "ctxd-run")
    return os.path.join(folder, "ctxd.sock")


def socket_file(flag: str | None = None, config_flag: str | None = None) -> str:
    """The daemon's socket, found without loading or checking the whole configuration."""
    chosen = flag or os.environ.get("CTXD_SOCKET")
    return absolute(chosen) if chosen else _configured_socket(config_file(config_flag)) or default_socket()


def config_text(content: bytes) -> str:
    """The config file as any editor may have saved it. UTF-16 is what PowerShell's `>` writes."""
    text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _configured_socket(file: str) -> str | None:
    try:
        with open(file, "rb") as opened:
            text = config_text(opened.read(1 << 20))
        if not any("socket" in line.partition("#")[0] for line in text.splitlines()):
            return None
        import tomllib

        chosen = tomllib.loads(text)["daemon"]["socket"]
        return absolute(chosen, os.path.dirname(file)) if chosen else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _state_home() -> str:
    return _xdg("XDG_STATE_HOME") or absolute("~/.local/state")


def _xdg(name: str) -> str | None:
    value = os.environ.get(name, "")
    return value if os.path.isabs(value) else None


def agent_home(variable: str, default: str) -> str:
    return absolute(os.environ.get(variable) or default)
