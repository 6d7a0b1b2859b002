"""The files that a Python or Node script writes, where a command holds the script and the script spells them out."""

import re
from collections.abc import Iterator

from ctxd.tiers.shell import Command

_MAX_WRITES, _MAX_HOPS = 32, 4
_INTERPRETER = re.compile(r"python[\d.]*|node")
_TAKES_CODE = ("-c", "-e", "--eval")

_FILE = r"""(?:(?:pathlib\.)?Path\()?(?:["'](?P<path>[^"'\s]{1,300})["']|(?P<name>[A-Za-z_]\w{0,40}+))\)?"""
_RECEIVER = r"(?=(?:pathlib\.)?Path\([^(),]{1,302}\)\.|\w++\.)"  # all of a path, unlike the end of `(root / 'a.py')`
_WRITES = [
    re.compile(rf"""(?<![\w.])open\({_FILE}, ?(?:mode=)?["'][wa]"""),
    re.compile(rf"""(?<![\w.]){_RECEIVER}{_FILE}\.(?:write_text\(|write_bytes\(|open\(["'][wa])"""),
    re.compile(rf"\b(?:write|append)File(?:Sync)?\({_FILE},"),
]


def written_by(command: Command, words: list[str]) -> list[str]:
    """`words` are the command's, in their plain form."""
    if not _INTERPRETER.fullmatch(words[0]):
        return []
    if words[2:] and words[1] in _TAKES_CODE:
        code = words[2]
    elif words[1:2] in ([], ["-"]) and command.heredoc:
        code = command.heredoc
    else:
        return []
    if "chdir(" in code:  # its paths may then be another folder's
        return []
    writes = [found for pattern in _WRITES for found in pattern.finditer(code)][:_MAX_WRITES]
    return [path for found in writes for path in _paths(found, code, _MAX_HOPS)]


def _paths(file: re.Match[str], code: str, hops: int) -> Iterator[str]:
    """Follows a name to its latest assignment or, if it is a function's first parameter, to that function's calls."""
    if file["path"]:
        yield file["path"]
        return
    name, before = file["name"], code[: file.start()]
    binding = rf"\b(?:def|function) (\w+)\({name}\b|(?<![\w.]){name}(?: ?(?P<partly>[+/])?=(?!=) ?| in )"
    bindings = list(re.finditer(binding, before))
    if not (bindings and hops) or bindings[-1]["partly"]:
        return
    if function := bindings[-1][1]:
        calls = re.finditer(rf"(?<![\w.]){function}\(\s*{_FILE}[,)]", code)
        yield from (call["path"] for call in calls if call["path"])
    elif value := re.compile(rf"(?<!in ){_FILE} *(?:[;#\n]|$)").match(code, bindings[-1].end()):
        yield from _paths(value, code, hops - 1)
