"""What a call was for, in the few words that say what fills a window."""

import re
from typing import Literal, get_args

from ctxd.session.ledger import Output
from ctxd.tiers import calls, naming, shell

Kind = Literal["reads", "writes", "logs", "searches", "words", "other"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_WRITES = re.compile(r"apply_patch|sed -i|tee\b|cat\b[^|\n]*(?<![2&])>")
_MEASURES = ("du", "wc")
_SEARCH_TOOLS = re.compile(r"grep|glob|search|find|^ls$|^list(_dir\w*)?$", re.IGNORECASE)


def kind_of(output: Output) -> Kind:
    tool = output.tool or ""
    if output.fetched:
        return "reads"
    if calls.is_edit_tool(tool):
        return "writes"
    if calls.is_read(tool, None):
        return "reads"
    if output.command:
        return _of_command(output.command)
    if calls.is_message(tool):
        return "words"
    if _SEARCH_TOOLS.search(tool):
        return "searches"
    return "logs" if re.search("bash|shell|exec|stdin", tool, re.IGNORECASE) else "other"


def _of_command(script: str) -> Kind:
    words = shell.plain(naming.main_command(script) or [""])
    line = " ".join(words)
    if _WRITES.match(line) or (line.startswith("cat") and _WRITES.search(script)):
        return "writes"
    if calls.prints_files(words):
        return "reads"
    return "searches" if calls.searches(words) or calls.lists_files(words) or words[0] in _MEASURES else "logs"
