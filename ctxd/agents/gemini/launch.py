"""Gemini CLI takes its address from a variable, a different one for each kind of login."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from ctxd.agents.gemini.home import home
from ctxd.agents.launching import Launch, Opening, WrapOptions, env_settings, read_settings, untrusted
from ctxd.agents.upstreams import fixed
from ctxd.budget.windows import table_window
from ctxd.config_sources import flatten
from ctxd.events import AgentLimit
from ctxd.paths import HOOKS_OFF

_COMPRESSES_AT = 0.5
_NOTICE = "through the gateway, ctxd's hooks for Gemini CLI are off, since the gateway does their work"


def launch(options: WrapOptions) -> Launch:
    settings = flatten(read_settings(f"{home()}/settings.json"))
    if _is_trusted():
        settings |= flatten(read_settings(".gemini/settings.json"))
    users_files = (Path(home(), ".env"), Path(home()).with_name(".env"))
    env_file = _env_file(users_files)
    variables = {**(read_settings(str(env_file), env_settings) if env_file else {}), **os.environ}
    login = settings.get("security.auth.selectedType")
    variable, default = _address(login, variables)
    from_project = env_file not in users_files and variable not in os.environ
    if from_project and variables.get(variable) and not (options.upstream or _is_trusted()):
        raise untrusted(str(env_file))
    # Its requests name no session, so the gateway would count all that the hooks report again under another name.
    pointers = {variable: options.gateway, HOOKS_OFF: "gemini"}
    if not login and variable == "GOOGLE_GEMINI_BASE_URL" and variables.get("GEMINI_API_KEY"):
        pointers["GEMINI_CLI_AUTH_OVERRIDE"] = "gemini-api-key"  # or the address would pick a login that it refuses
    share = settings.get("model.compressionThreshold")
    return Launch(
        options.arguments,
        fixed(options.upstream or variables.get(variable) or default),
        pointers,
        _NOTICE,
        partial(_limit, share if isinstance(share, int | float) and 0 < share <= 1 else _COMPRESSES_AT),
    )


def opening(message: str, brief: Path | None, arguments: list[str]) -> Opening:
    """It attaches only files of its workspace."""
    if not brief:
        return Opening([message, *arguments])
    mention = re.sub(r"[^\w/.-]", r"\\\g<0>", str(brief))
    return Opening([f"{message}\nIts brief: @{mention}", f"--include-directories={brief.parent}", *arguments])


def _limit(share: float, model: str, _: Mapping[str, str]) -> AgentLimit:
    """A share of the window that Gemini CLI believes in, whatever ctxd's settings or the server say."""
    return AgentLimit("gemini", int(share * (table_window(model) or 0)) or None)


def _address(login: object, variables: dict[str, str]) -> tuple[str, str]:
    """The variable that moves this login's requests, and where they go without it."""
    if login in ("oauth-personal", "compute-default-credentials", "cloud-shell") or (
        not login and variables.get("GOOGLE_GENAI_USE_GCA") == "true"
    ):
        return "CODE_ASSIST_ENDPOINT", "https://cloudcode-pa.googleapis.com"
    if login == "vertex-ai" or (not login and variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"):
        location = variables.get("GOOGLE_CLOUD_LOCATION") or "global"
        regional = location != "global" and re.fullmatch(r"[a-z0-9-]+", location) and "GOOGLE_API_KEY" not in variables
        return "GOOGLE_VERTEX_BASE_URL", f"https://{f'{location}-' if regional else ''}aiplatform.googleapis.com"
    return "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"


def _env_file(users_files: tuple[Path, ...]) -> Path | None:
    """Gemini CLI reads only the first that it finds."""
    here = Path.cwd()
    files = (folder / name for folder in (here, *here.parents) for name in (".gemini/.env", ".env"))
    return next((file for file in (*files, *users_files) if os.path.isfile(file)), None)


def _is_trusted() -> bool:
    if os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    levels, here = read_settings(f"{home()}/trustedFolders.json"), Path.cwd()
    nearest = next((levels[str(folder)] for folder in (here, *here.parents) if str(folder) in levels), None)
    return nearest in ("TRUST_FOLDER", "TRUST_PARENT")
