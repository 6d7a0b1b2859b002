"""What kind of thing a call does: it only looks, it checks the work, or it does what must not be done twice."""

import re
from functools import lru_cache

from ctxd.events import ToolResult
from ctxd.session.remembered import remembered
from ctxd.tiers import calls, shell
from ctxd.tiers.purposes import purpose_of

_MAX_LEADING_WORDS = 4

# A command *lasts* if it must not be run twice. This is matched against its first words, without its options.
_LASTING = re.compile(
    r"git (?:commit|push|merge|rebase|cherry-pick|revert|am|tag \S+)(?: |$)"
    r"|(?:gh|glab) \S+ (?:create|merge|comment|close|delete|upload|review|run)(?: |$)"
    r"|(?:kubectl|terraform|tofu|pulumi|helm) (?:\S+ )?(?:apply|destroy|delete|install|upgrade|up|rollout restart)\b"
    r"|alembic (?:up|down)grade|aws s3 (?:cp|sync|rm|mv)|(?:send)?mail |(?:drop|create)db |docker volume (?:rm|prune)"
    r"|(?:aws|gcloud|az) (?:\S+ ){1,3}(?:create|delete|terminate|send)\b|redis-cli (?:\S+ ){0,2}(?i:flush|del )"
    r"|(?:\S+ ){0,3}(?:\S*[/:])?(?:deploy|publish|release|migrate|push|upload)"
    r"(?:[-_:][\w-]+)?(?:\.(?:sh|py|js))?(?: |$)"
)
_DISCARDING = re.compile(r"git (?:reset .*--hard|clean -[a-mo-z]*f[a-mo-z]*(?: |$)|branch -D|stash (?:drop|clear))")
_INSPECTORS = ("wc", "diff", "stat", "which", "man")
_SETUP = ("cd", "echo", "printf", "export", "source", ".", "set", "pwd", "sleep", "true", "for", "done", "fi", "disown")
# The word of a lasting command is here only the name of a file or a resource.
_ONLY_MENTIONS = re.compile(
    r"(?:echo|printf|cd|mkdir|chmod|cp|mv|rm|touch|test|pytest|ruff|mypy|shellcheck|for|p?kill|pgrep|tee) "
    r"|git (?!commit|push|merge|rebase|cherry-pick|revert|am|tag)"
    r"|\S+ (?:\S+ )?(?:get|describe|list|view|logs|test|status|build|vet)\b"
)
_REHEARSAL = re.compile(r"--(?:dry-?run|help|list|abort)\b|-[hl]$")
_WRITING_REQUEST = re.compile(
    r"(?:-X|--request|--method)[ =]?(?:POST|PUT|PATCH|DELETE)\b|^curl .* (?:-d|--data|--json)"
)
_DATABASES = ("psql", "mysql", "mariadb", "sqlite3", "duckdb", "sqlcmd", "clickhouse-client", "mongosh")
_WRITING_QUERY = re.compile(
    r"""(?:^|[;"'=])[ \t]{0,16}(?:insert into|update \S{1,80} set|delete from|truncate\b|(?:drop|alter|create) """
    r"(?:table|database|schema|index|unique|view|user|role))|\.(?:drop|(?:insert|update|delete)(?:One|Many))\(",
    re.IGNORECASE | re.MULTILINE,
)
# What is made again without loss.
_SCRATCH = re.compile(
    r"^/tmp/|^\$|(?:^|/)(?:\.?\w*cache_*|node_modules|build|dist|target|\.?venv|te?mp|\{\}|\+)(?:/|$)"
)
_LASTING_VERBS = frozenset(
    {"send", "post", "create", "merge", "push", "commit", "deploy", "publish", "delete", "cancel", "book", "pay"}
    | {"refund", "transfer", "submit"}
)
_HARMLESS_WORDS = frozenset({"get", "list", "search", "read", "find", "task", "todo"})
_CHECK = re.compile(r"test|spec|check|lint|build|compile|\b(?:make|tsc|mypy|ruff|tox|cargo|mvn|gradlew?|clippy|vet)\b")
_OTHER_CHECKERS = ("jest", "mocha", "phpunit", "pyright", "nox", "rubocop", "flake8")
_NO_CHECKERS = ("git", "gh", "rm", "cp", "mv", "mkdir", "touch", "chmod", "test", "[", "curl", "tee", *_DATABASES)


@lru_cache(maxsize=64)
def working_commands(script: str) -> list[list[str]]:
    """The commands that were waited for, and that do not just look, filter an output or prepare the shell."""
    waits = any(each.words[0] == "wait" for each in shell.commands(script))
    return [
        words
        for each in shell.commands(script)
        if not _looks(words := shell.plain(each.words))
        and words[0] not in _SETUP
        and (waits or not each.is_background)
        and (not each.is_piped_to or _lasts(words, script))
    ]


@remembered
def has_working_command(script: str) -> bool:
    return bool(working_commands(script))


def leaves_a_job(script: str) -> bool:
    """Whether the script starts something with `&`, and neither waits for it nor kills it."""
    is_running = False
    for each in shell.commands(script) if "&" in script else ():
        is_running = each.is_background or (is_running and each.words[0] not in ("wait", "kill", "pkill", "killall"))
    return is_running


@lru_cache(maxsize=64)
def lasting_commands(script: str) -> list[list[str]]:
    commands = working_commands(script)
    # What is removed ahead of other work is mostly what that work makes again.
    only_removes = not commands or commands[-1][0] in ("rm", "git")
    return [words for words in commands if _lasts(words, script) and (words[0] != "rm" or only_removes)]


@remembered
def has_lasting_command(script: str) -> bool:
    return bool(lasting_commands(script))


@remembered
def is_check(script: str) -> bool:
    """Whether the script runs tests, a build or a linter."""
    return any(map(checks, working_commands(script)))


def checks(words: list[str]) -> bool:
    named = " ".join(word for word in words if " " not in word)
    return words[0] in _OTHER_CHECKERS or (words[0] not in _NO_CHECKERS and bool(_CHECK.search(named)))


@remembered
def does_work(script: str) -> bool:
    """Whether the script's output is about itself. What any other prints may quote another's failure."""
    if not (commands := working_commands(script)):
        return False
    if is_check(script) or lasting_commands(script):
        return True
    purpose = purpose_of(None, script)
    return purpose == "job" or (purpose == "unknown" and any(words[0] == "git" for words in commands))


def is_lasting(result: ToolResult) -> bool:
    if result.command:
        return has_lasting_command(result.command)
    if not result.tool or result.path or calls.is_edit_tool(result.tool):
        return False
    words = calls.words_of(result.tool)
    if "sql" in words or "query" in words:
        return any(isinstance(value, str) and _WRITING_QUERY.search(value) for value in (result.input or {}).values())
    return not _LASTING_VERBS.isdisjoint(words) and _HARMLESS_WORDS.isdisjoint(words)


def _looks(words: list[str]) -> bool:
    return calls.prints_files(words) or calls.searches(words) or calls.lists_files(words) or words[0] in _INSPECTORS


@lru_cache(maxsize=1)  # asked for each of a script's commands
def _holds_writing_query(script: str) -> bool:
    return bool(_WRITING_QUERY.search(shell.bounded(script)))


def _lasts(words: list[str], script: str) -> bool:
    operands = [word for word in words[1:] if not word.startswith("-") and " " not in word]
    leading = " ".join([words[0], *operands[:_MAX_LEADING_WORDS]])
    if any(word in _DATABASES for word in words[:8]):  # its query may be in a here-document, or come down a pipe
        return _holds_writing_query(script)
    if words[0] == "rm":
        is_recursive = any(re.fullmatch(r"-[a-z]*r[a-z]*|--recursive", word.lower()) for word in words[1:])
        return is_recursive and not all(map(_SCRATCH.search, operands))
    if words[0] == "curl" or words[:2] == ["gh", "api"]:
        acts = bool(_WRITING_REQUEST.search(" ".join(words)))
    else:
        acts = bool(
            _DISCARDING.match(" ".join(words)) or (_LASTING.match(leading) and not _ONLY_MENTIONS.match(leading))
        )
    return acts and not any(map(_REHEARSAL.match, words))
