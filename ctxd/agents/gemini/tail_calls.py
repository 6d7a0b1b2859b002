"""Whether Gemini CLI is sure to carry out a `read_file` that a hook asks for.

If it refuses, the refusal takes the place of the tool's output, and no hook hears of it. So this does not weigh one
rule against another, as Gemini does: anything that might stand in the way counts, as does an unreadable file.
"""

import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from ctxd.formats.fields import Json, mapping, objects, string
from ctxd.install import json_lists

TOOL = "read_file"
MAX_FILES = 256  # in one folder of policies, extensions or transcripts
MAX_FILE_BYTES = 2**20
_MAX_LINES = _MAX_LINE_CHARS = 2000  # that `read_file` shows
_PS_WAIT_S = 2

_NAMES = (TOOL, "readfiletool", "readfile")
_FLAGS = re.compile(r"--(?:admin-?)?policy|--(?:experimental-?)?acp", re.IGNORECASE)  # an editor serves ACP's reads
_VARIABLES = ("HOME", "GEMINI_CLI_HOME", "GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
_SYSTEM = Path("/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli")
_PLAIN_MATCHER = re.compile(r"[\w|^$()]+|mcp_.*")


def will_run(folder: Path, cwd: Path, pid: int | None) -> bool:
    """For a file in Gemini's temporary `folder`. `pid` is Gemini's process, where the hook says. It blocks."""
    try:
        words = _words_of(pid) if pid else []
        variables = {name: value for name, _, value in (word.partition("=") for word in words) if name in _VARIABLES}
        is_flagged = any(map(_FLAGS.match, words))
        return not (is_flagged or _may_be_ignored(folder, cwd) or any(_objections(folder, cwd, variables)))
    except (OSError, ValueError, RecursionError, RuntimeError, subprocess.SubprocessError):
        return False


def shows_whole(text: str) -> bool:
    lines = text.split("\n")
    return len(lines) <= _MAX_LINES and all(
        len(line.encode("utf-16-le", "replace")) <= 2 * _MAX_LINE_CHARS for line in lines
    )


def has_sub_agent_worked(transcripts: Path, since: float) -> bool:
    """A sub-agent may lack the tool, and its hooks look like the main agent's. But it has a transcript of its own."""
    try:
        return any(file.stat().st_mtime >= since for file in _listed(transcripts))
    except (OSError, ValueError):
        return True


def _words_of(pid: int) -> list[str]:
    """A process's arguments, and then its variables."""
    if sys.platform == "darwin":
        command = ["/bin/ps", "-wwE", "-o", "command=", "-p", str(pid)]
        data = subprocess.run(command, capture_output=True, check=True, timeout=_PS_WAIT_S).stdout.replace(b" ", b"\0")
    else:
        data = b"".join(Path(f"/proc/{pid}/{name}").read_bytes() for name in ("cmdline", "environ"))
    return data.decode(errors="surrogateescape").split("\0")


def _may_be_ignored(folder: Path, cwd: Path) -> bool:
    """Patterns apply only within the workspace, as when Gemini runs in the home folder."""
    if not folder.resolve().is_relative_to(cwd.resolve()):
        return False
    return (cwd / ".geminiignore").exists() or any((each / ".git").exists() for each in (cwd, *cwd.parents))


def _objections(folder: Path, cwd: Path, variables: dict[str, str]) -> Iterator[bool]:
    home, own_home, system, defaults = map(variables.get, _VARIABLES)
    yield any(path and not (cwd / path).exists() for path in (system, defaults))  # `ps` may have split it
    user = Path(own_home or home or "", ".gemini") if own_home or home else folder.parent.parent
    system_file = cwd / (system or _SYSTEM / "settings.json")
    defaults_file = cwd / (defaults or system_file.with_name("system-defaults.json"))
    roots = [cwd / user, cwd / ".gemini"]
    extensions = [_source_of(each) for root in roots for each in _listed(root / "extensions") if each.is_dir()]
    policies = [each / "policies" for each in (_SYSTEM, *roots, *extensions)]
    files = [system_file, defaults_file, *(root / "settings.json" for root in roots)]
    files += [each / name for each in extensions for name in ("gemini-extension.json", "hooks/hooks.json")]
    for settings in map(_parsed, files):
        yield _settings_object(settings)
        named = (*_strings(settings.get("policyPaths")), *_strings(settings.get("adminPolicyPaths")))
        yield any("$" in path for path in named)
        policies += [cwd / Path(path).expanduser() for path in named]
    for path in policies:
        for file in [path] if path.is_file() else _listed(path):
            yield file.suffix == ".toml" and _policy_objects(_parsed(file, tomllib.loads))


def _settings_object(settings: Json) -> bool:
    tools, hooks = mapping(settings.get("tools")), mapping(settings.get("hooks"))
    barred = (tools.get("exclude"), tools.get("confirmationRequired"), settings.get("excludeTools"))
    only = tools.get("core")
    before = [string(hook.get("matcher")) for _, hook in objects(hooks.get("BeforeTool"))]
    after = [string(hook.get("matcher")) for _, hook in objects(hooks.get("AfterTool"))]
    return bool(
        any(map(_may_name_the_tool, barred))
        or (only is not None and TOOL not in _strings(only))
        or mapping(settings.get("security")).get("enableConseca")  # a model judges each call
        or any(map(_may_match, before))
        or any(TOOL in matcher for matcher in after)  # a hook for every tool would have judged the output too
    )


def _policy_objects(policy: Json) -> bool:
    rules = [rule for _, rule in objects(policy.get("rule")) if rule.get("decision") != "allow"]
    rules += [checker for _, checker in objects(policy.get("safety_checker"))]
    for_others = ("mcpName", "commandPrefix", "commandRegex")
    return any(_may_name_the_tool(rule.get("toolName") or "*") and not any(map(rule.get, for_others)) for rule in rules)


def _may_name_the_tool(names: object) -> bool:
    patterns = [name.partition("(")[0].lower() for name in _strings(names)]
    return any("$" in pattern or fnmatch(name, pattern) for pattern in patterns for name in _NAMES)


def _may_match(matcher: str) -> bool:
    """A matcher is a regular expression. Only a plain list of other tools is known not to match."""
    others = (each for each in matcher.split("|") if _PLAIN_MATCHER.fullmatch(each) and each.strip("^$()") not in TOOL)
    return len(list(others)) <= matcher.count("|")


def _source_of(extension: Path) -> Path:
    installed = _parsed(extension / ".gemini-extension-install.json")
    return extension / string(installed.get("source")) if installed.get("type") == "link" else extension


def _strings(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _listed(folder: Path) -> list[Path]:
    files = list(islice(folder.iterdir(), MAX_FILES + 1)) if folder.is_dir() else []
    if len(files) > MAX_FILES:
        raise ValueError("too many files")
    return files


def _parsed(file: Path, parse: Callable[[str], Json] = lambda text: json_lists.parse(text, comments=True)) -> Json:
    if not file.is_file():
        return {}
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError("too large")
    return parse(file.read_text("utf-8-sig"))
