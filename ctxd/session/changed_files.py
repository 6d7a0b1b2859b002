"""The files that a call has changed, as far as its arguments and its output name them."""

import posixpath
import re
from itertools import pairwise

from ctxd.events import ToolResult
from ctxd.formats.calls import patched_paths
from ctxd.session import inline_scripts
from ctxd.tiers import calls, shell

_MAX_FILES = _MAX_COMMANDS = 64  # of one call
_END_CHARS = 2000
_MAY_WRITE = re.compile(
    r">(?!&| ?/dev/)|\b(?:tee|sed|perl|mv|cp|rm|touch|checkout|restore|apply|patch|apply_patch|python3?|node)\b"
)
_NO_WORK_FILE = re.compile(
    r"^/(?:dev|proc|sys)/|^/tmp/[^/]*$|\.(?:log|out|pid|pyc)$|[$`{\n]|__pycache__|^(?:[-+;\d]*|(?i:nul))$"
)
_COMPLAINT = re.compile(
    r"^(?:\S*(?:sh|tee|sed|mv|cp|rm|touch|patch)|error|fatal): |Hunk #\d+ FAILED|verification failed"
    r'|^  File "<(?:stdin|string)>"',
    re.MULTILINE,
)
# A message in a here-document, whose own quotes would seem to end the argument.
_QUOTED_DOCUMENT = re.compile(r'"\$\(cat <<.*?(?:\n[ \t]*\)"|\Z)', re.DOTALL)
_IN_PLACE = re.compile(r"-[a-zA-Z0]{0,4}i|--in-place")
_TAKES_SCRIPT = re.compile(r"-[a-zA-Z]{0,4}[ef]$|--expression$")
_IN_DIFF = re.compile(r"^(?:\+\+\+ (?:b/)?|patching file |Applied patch )(\S+)", re.MULTILINE)
_FILE_NAME = re.compile(r".*\.[a-z]{1,5}$|\.$")


def named_by(result: ToolResult) -> list[str]:
    """The caller must know that the call was run and did not fail."""
    if result.patched:
        return list(result.patched)
    if result.path and calls.is_edit(result.tool, result.command):
        return [result.path]
    return written_by(result.command, result.text[:_END_CHARS]) if result.command else []


def written_by(script: str, output: str = "") -> list[str]:
    if not _MAY_WRITE.search(script) or _COMPLAINT.search(output):
        return []
    folder, paths = "", list[str]()
    script = _QUOTED_DOCUMENT.sub("text", shell.bounded(script))
    for command in shell.commands(script)[:_MAX_COMMANDS]:
        if command.is_remote:
            continue
        words = shell.plain(command.words)
        if words[0] == "cd" and len(words) == 2:
            folder = posixpath.join(folder, words[1])
        written = command.redirected_to + _by_program(words, script, output) + inline_scripts.written_by(command, words)
        paths += [_within(folder, path) for path in written if not _NO_WORK_FILE.search(path)]
    return list(dict.fromkeys(paths))[:_MAX_FILES]


def _within(folder: str, path: str) -> str:
    return path if path.startswith("~") else posixpath.normpath(posixpath.join(folder, path))


def _by_program(words: list[str], script: str, output: str) -> list[str]:
    name, arguments = (words[1], words[2:]) if words[0] == "git" and words[1:] else (words[0], words[1:])
    operands = [word for word in arguments if word and not word.startswith("-")]
    if {"--dry-run", "--check", "--cached"}.intersection(arguments):
        return []
    if name in ("tee", "rm", "touch"):
        return operands
    if name in ("mv", "cp") and len(operands) > 1 and "-t" not in arguments:
        *sources, to = operands
        is_folder = len(sources) > 1 or to.endswith(("/", "."))
        made = [posixpath.join(to, posixpath.basename(each)) for each in sources] if is_folder else [to]
        return [*sources, *made] if name == "mv" else made
    if name in ("sed", "perl") and any(map(_IN_PLACE.match, arguments)):
        scripts = [word for option, word in pairwise(arguments) if _TAKES_SCRIPT.match(option)] or operands[:1]
        return [word for word in operands if word not in scripts]
    if name == "apply_patch":
        return list(patched_paths([script]))
    if name == "patch" or words[:2] == ["git", "apply"]:
        return _IN_DIFF.findall(f"{script}\n{output}")
    return _restored(name, arguments, operands, output) if words[0] == "git" else []


def _restored(subcommand: str, arguments: list[str], operands: list[str], output: str) -> list[str]:
    if subcommand == "restore" and ("--staged" not in arguments or "--worktree" in arguments):
        sources = [word for option, word in pairwise(arguments) if option in ("-s", "--source")]
        return [word for word in operands if word not in sources]
    if subcommand != "checkout" or "-b" in arguments or "Switched to" in output:
        return []
    return arguments[arguments.index("--") + 1 :] if "--" in arguments else list(filter(_FILE_NAME.match, operands))
