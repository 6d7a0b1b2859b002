"""What a tool call is for, by its name and its command: a read, an edit, a message, or a fetch from the store."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise

from ctxd.paths import ORIGINALS
from ctxd.refs import REF_PATTERN
from ctxd.tiers import shell

SEARCHES = frozenset({"ack", "ag", "egrep", "fgrep", "grep", "rg", "ripgrep", "ugrep", "zgrep"})
LISTERS = frozenset({"fd", "find", "glob", "ls", "tree"})

_READ_VERBS = frozenset({"read", "view", "open", "get", "cat", "show"})
_EDIT_VERBS = frozenset({"edit", "multiedit", "write", "create", "replace", "patch", "insert", "append", "delete"})
_FILE_NOUNS = frozenset({"file", "files", "filesystem", "fs", "notebook", "diff"})
_READ_TOOLS = frozenset({"read", "view", "cat", "open"})
_EDIT_TOOLS = frozenset(
    {"edit", "multiedit", "multi edit", "write", "patch", "apply patch", "apply diff"}
    | {"replace", "str replace", "search replace", "search and replace"}
)
# Their output is already written for the model: a sub-agent's report, a skill's instructions, the user's answers.
_MESSAGE_TOOLS = frozenset(
    {"agent", "task", "skill", "activate skill", "question", "ask user", "ask user question", "exit plan mode"}
    | {"todo write", "todowrite", "todoread", "write todos", "tool search"}
    | {"ask followup question", "plan mode respond", "attempt completion", "new task", "use skill"}
)

_PRINTERS = frozenset({"cat", "nl", "bat", "head", "tail", "sed", "awk", "less", "more"})
_VIEWERS = _PRINTERS | {"git", "gh", "glab"}
_GIT_READS = (["git", "diff"], ["git", "show"], ["git", "blame"], ["git", "cat-file"])
_MANUALS = frozenset({"man", "info", "pydoc", "pydoc3", "perldoc", "ri", "go doc", "git help", "-m pydoc"})
_CAPS = frozenset({"head", "tail", "sed", "awk"})
_GH_READS = (["pr", "diff"], ["pr", "view"], ["mr", "diff"], ["mr", "view"], ["issue", "view"], ["gist", "view"])
_MIN_READ_CONTEXT = 20  # lines around a hit
_CONTEXT_OPTION = re.compile(r"(?:-[a-zA-Z]*[ABC]|--(?:after-|before-)?context=?)(\d{0,9})")
_CONTEXT_KEYS = ("-A", "-B", "-C", "context", "context_lines")
_AWK_RANGE = re.compile(r"\bF?NR ?[<>=]|/ ?, ?/|\{ ?(?:f|p|flag|found) ?= ?1")
_OPT_OUT = re.compile(r"""CONTEXT_MODE_DISABLED=(?!['"]{2}$)\S""")
_RUNS_ANOTHER = frozenset({"xargs", "find", "ssh", "docker", "podman", "kubectl"})
_LOG_OR_DATA = re.compile(
    r"\.(?:log|jsonl|ndjson|csv|tsv|out)(?:[.-][\d-]+)?$|^/var/log/"
    r"|(?:^|/)(?:junit|xunit|test-|coverage|cobertura)[^/]*\.xml$",  # generated reports; other XML is source
    re.IGNORECASE,
)
_FETCH_COMMAND = re.compile(r"""(?<![\w.-])ctxd['"]?\s+(?:get|search|handoff)\b""")
_TAKES_VALUE = ("-A", "-B", "-C", "-m", "-g", "-t", "--glob", "--type", "--include", "--exclude", "--exclude-dir")
_MAX_OPERANDS = 16
_LINK = re.compile(f"{ORIGINALS}/({REF_PATTERN})")


@lru_cache(maxsize=256)
def tool_names(tool: str) -> tuple[str, ...]:
    """A tool's full name, its name without its MCP server's, and what that server may be called.

    Agents join the two as `mcp__server__tool`, `mcp_server_tool`, `server_tool` or `server.tool`.
    """
    name = re.sub(r"^mcp(?:__|[_.:/])", "", tool, flags=re.IGNORECASE)
    if parts := re.fullmatch(r"(.+?)(?:__|[.:/])(.+)", name):
        return tool, parts[2], name, parts[1], tool.removesuffix(name) + parts[1]
    return tool, name, *(name[: gap.start()] for gap in re.finditer("_", name))


@lru_cache(maxsize=256)
def words_of(tool: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", tool_names(tool)[1]))


@lru_cache(maxsize=256)
def is_edit_tool(tool: str) -> bool:
    words = words_of(tool)
    return " ".join(words) in _EDIT_TOOLS or bool(_EDIT_VERBS.intersection(words) and _FILE_NOUNS.intersection(words))


def is_edit(tool: str | None, command: str | None) -> bool:
    """An editor's command `view` only reads."""
    return bool(tool and is_edit_tool(tool)) and command != "view"


def is_read(tool: str | None, command: str | None, arguments: Mapping[str, object] | None = None) -> bool:
    """Whether the agent may edit against the output. When unsure, it is a read."""
    if tool and _is_file_tool(tool):
        return True
    around = (str((arguments or {}).get(key)) for key in _CONTEXT_KEYS)
    if tool and SEARCHES.intersection(words_of(tool)) and any(map(_is_wide, around)):
        return True
    return any(map(_shows_source, shell.commands(command or "")))


@lru_cache(maxsize=256)
def _is_file_tool(tool: str) -> bool:
    words = words_of(tool)
    names_a_file = _READ_VERBS.intersection(words) and _FILE_NOUNS.intersection(words)
    bare = re.sub(r"^(?:mcp_)?[^_]+_(?=[^_]+$)", "", tool).lower()  # `server_read` may be a server's `read`
    is_reader = bare == "read" or " ".join(words) in _READ_TOOLS
    return bool(is_edit_tool(tool) or names_a_file or is_reader or {"edit", "editor"} & set(words))


def searches(words: list[str]) -> bool:
    """Whether a `shell.plain` command looks for lines."""
    return words[0] in SEARCHES or words[:2] == ["git", "grep"]


def lists_files(words: list[str]) -> bool:
    return words[0] in LISTERS or words[:2] == ["git", "ls-files"]


def prints_files(words: list[str]) -> bool:
    """Any file, a log included. `is_read` is narrower."""
    return words[0] in _PRINTERS or words[:2] in _GIT_READS


def is_capped(command: str | None) -> bool:
    """Whether the agent has itself chosen how many lines of a command's output it wants."""
    return any(
        each.is_piped_to and shell.program(each.words[0]) in _CAPS and _selects_lines(each.words)
        for each in shell.commands(command or "")
    )


def is_message(tool: str | None, arguments: Mapping[str, object] | None = None) -> bool:
    """Only an agent's own tools, since an MCP server's `task` may be anything; and a page read to answer a prompt."""
    if tool is None:
        return False
    words = words_of(tool)
    if "fetch" in "".join(words) and "prompt" in (arguments or {}):
        return True
    return tool_names(tool)[1] == tool and " ".join(words) in _MESSAGE_TOOLS


def opts_out(command: str | None) -> bool:
    """Whether `CONTEXT_MODE_DISABLED` is set before a command, through `env` and `export` too."""
    if not command or "CONTEXT_MODE_DISABLED=" not in command:
        return False
    return any(
        _OPT_OUT.match(word)
        for each in shell.commands(command)
        for word in each.assignments + (each.words if each.words[0] in ("env", "export", "sudo") else [])
    )


def operands(command: str | None) -> list[str]:
    """The words of a command that are neither programs nor options."""
    commands = (each for each in shell.commands(command or "") if each.words[0] != "cd")
    return [word for each in commands for word in each.words[1:] if not word.startswith("-")][:_MAX_OPERANDS]


def search_patterns(command: str | None) -> list[str]:
    """What a command's searches look for."""
    patterns = []
    for each in shell.commands(command or ""):
        if searches(words := shell.plain(each.words)):
            words = words[words[0] == "git" :]
            given = [word for before, word in pairwise(words) if before == "-e"]
            free = (word for before, word in pairwise(words) if not word.startswith("-") and before not in _TAKES_VALUE)
            patterns += given or [next(free, "")]
    return patterns


def is_fetch(tool: str | None, command: str | None, path: str | None, store_dir: str) -> bool:
    """Whether the output came from the store."""
    if tool and tool.lower().endswith(("ctxd_get", "ctxd_search")):
        return True
    if not command and not path:
        return False
    named = f"{command or ''}\n{path or ''}"
    return bool(_FETCH_COMMAND.search(named) or _LINK.search(named) or _store_pattern(store_dir).search(named))


def linked_refs(text: str) -> list[str]:
    return _LINK.findall(text)


@lru_cache(maxsize=4)
def _store_pattern(store_dir: str) -> re.Pattern[str]:
    """The store's path, in full or from `~` or a variable."""
    parts = store_dir.split("/")
    tails = [re.escape("/".join(parts[skipped:])) for skipped in range(1, len(parts))]
    from_home = rf"""(?:~|\$\{{?HOME\}}?"?)/(?:{"|".join(tails[:-1] or tails)})"""  # `~/ctxd` may be any project
    from_variable = rf"""\$\{{?(?:XDG_STATE_HOME\}}?"?/{tails[-1]}|CONTEXT_MODE_DIR)"""
    return re.compile(rf"(?:{re.escape(store_dir)}|{from_home}|{from_variable})(?![\w.-])")


def _shows_source(command: shell.Command) -> bool:
    words = command.words
    if shell.program(words[0]) in _RUNS_ANOTHER:
        programs = words if words[0] == "xargs" else words[:-1]  # `alembic upgrade head` reads no file
        words = next((words[at:] for at, word in enumerate(programs) if shell.program(word) in _VIEWERS), words)
    name, *arguments = words = shell.plain(words)
    if searches(words):
        options = ((_CONTEXT_OPTION.fullmatch(word), following) for word, following in pairwise([*arguments, ""]))
        return any(_is_wide(option[1] or following) for option, following in options if option)
    if "--help" in arguments or _MANUALS.intersection([name, " ".join(words[:2]), " ".join(arguments[:2])]):
        return True
    if name not in _VIEWERS or command.writes_file:
        return False
    is_filter = command.is_piped_to and command.words[0] != "xargs"  # it shows what the command before it does
    if name in _CAPS:
        return not is_filter and _selects_lines(words)
    if name == "git":
        return prints_files(words)
    if name in ("gh", "glab"):
        return (arguments[:2] in _GH_READS and "--json" not in arguments) or any(
            word in (".body", ".content") for word in arguments
        )
    files = [argument for argument in arguments if not argument.startswith("-")]
    return not all(map(_LOG_OR_DATA.search, files)) if files else not (command.heredoc or is_filter)


def _selects_lines(words: list[str]) -> bool:
    name = shell.program(words[0])
    if name == "sed":
        return any(re.fullmatch(r"-[A-Za-z]*n[A-Za-z]*|--quiet|--silent", word) for word in words[1:])
    return name != "awk" or any(map(_AWK_RANGE.search, words[1:]))


def _is_wide(lines: str) -> bool:
    return lines.isascii() and lines.isdigit() and int(lines[:9]) >= _MIN_READ_CONTEXT
