"""Splits a shell command into its simple commands, well enough to tell what it reads. Nothing is run."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

MAX_COMMAND_CHARS = 8192
_MAX_NESTING = 3
_MAX_WRAPPER_WORDS = 16

_TOKEN = re.compile(
    r"""
      (?P<comment>\#[^\n]*)
    | (?P<heredoc><<-?[ \t]*\\?['"]?(?P<delimiter>[\w.-]+)['"]?)
    | (?P<redirect>[0-9&]?(?:>>?|<<<|<)(?!\()[&|]?)
    | (?P<separator>[;&|\n()`])
    | \\\n
    | (?P<word>(?>[^\s;&|()<>`'"\\]+|\\[^\n]|'[^']*'|"(?>[^"\\]+|\\.)*")+)
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)""", re.DOTALL)
_TO_BACKGROUND = re.compile(r"(?:\) ?)?&(?![&>])")
_ASSIGNMENT = re.compile(r"\w+=")
_KEYWORDS = frozenset({"!", "{", "if", "then", "elif", "else", "do", "while", "until"})
_SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ksh", "fish", "ssh", "eval"})
_REMOTES = frozenset({"ssh", "docker", "podman", "kubectl"})
_WRAPPERS = frozenset({"sudo", "doas", "env", "time", "timeout", "nice", "nohup", "stdbuf", "command", "exec", "npx"})
_RUNNERS = frozenset({"uv", "poetry", "pipenv", "pdm", "hatch", "conda", "bundle", "pnpm", "mise", "ctxd"})
_GIT_OPTIONS_WITH_VALUE = ("-C", "-c", "--git-dir", "--work-tree")
_WRAPPER_ARGUMENT = re.compile(r"-|\w+=|[\d.]+[smh]?$|(?:run|exec)$")


class Command(Struct):
    words: list[str]
    writes_file: bool = False  # its standard output goes to a file
    heredoc: str | None = None  # its text, with the line that ends it
    is_piped_to: bool = False
    assignments: list[str] = []  # `NAME=value`, before its words
    redirected_to: list[str] = []
    is_background: bool = False
    is_remote: bool = False  # on another machine, or in a container


def bounded(script: str) -> str:
    """A long script is mostly a here-document, whose two ends hold the commands."""
    half = MAX_COMMAND_CHARS // 2 - 1
    return script if len(script) <= MAX_COMMAND_CHARS else f"{script[:half]}\n{script[-half:]}"


def program(word: str) -> str:
    return word.rpartition("/")[2]


def plain(words: list[str]) -> list[str]:
    """The command as every classifier reads it: without its program's folder, or git's options before a subcommand."""
    name, at = program(words[0]), 1
    while name == "git" and at < len(words) - 1 and words[at].startswith("-") and words[at] != "--help":
        at += 2 if words[at] in _GIT_OPTIONS_WITH_VALUE else 1
    return [name, *words[at:]]


def forms(words: list[str]) -> list[str]:
    """What a rule may call this command: as it is written, or without the options before its subcommand."""
    name = program(words[0])
    found = [" ".join(words), " ".join([name, *words[1:]]), name]
    for at in range(1, min(len(words), _MAX_WRAPPER_WORDS)):
        if not words[at].startswith("-"):
            found += [" ".join([name, *words[at:stop]]) for stop in (at + 1, at + 2, len(words))]
            if not words[at - 1].startswith("-") or "=" in words[at - 1]:  # else it may have been an option's value
                break
    return found


@lru_cache(maxsize=16)  # many classifiers ask about one call
def commands(script: str) -> tuple[Command, ...]:
    """Each simple command, also those behind `sudo` or `uv run`, and inside `bash -c '...'` and `"$(...)"`."""
    return tuple(_commands(script, 0))


def _commands(script: str, nesting: int) -> Iterator[Command]:
    for command in list(_split(bounded(script))):  # a here-document is read after its command
        yield command
        yield from (replace(command, words=command.words[at:]) for at in _wrapped_starts(command.words))
        if nesting == _MAX_NESTING:
            continue
        in_shell = False
        for word in command.words:
            if "$(" in word or (in_shell and " " in word):
                is_remote = program(command.words[0]) in _REMOTES
                yield from (replace(each, is_remote=is_remote) for each in _commands(word, nesting + 1))
            in_shell = in_shell or program(word) in _SHELLS


def _wrapped_starts(words: list[str]) -> Iterator[int]:
    """Where the command behind a wrapper may start: a word after an option may be its value, or may not."""
    may_be_value = False
    for at, word in enumerate(words[:_MAX_WRAPPER_WORDS]):
        if at and _WRAPPER_ARGUMENT.match(word):
            may_be_value = word.startswith("-") and word != "--" and "=" not in word
            continue
        if at:
            yield at
        runs = program(word) in _RUNNERS and words[at + 1 : at + 2] in (["run"], ["exec"])
        if not (runs or may_be_value or program(word) in _WRAPPERS):
            return
        may_be_value = False


def _split(script: str) -> Iterator[Command]:
    command, awaited, redirect, at = Command([]), [], "", 0
    while token := _TOKEN.search(script, at):
        at = token.end()
        if token["heredoc"]:
            command.heredoc = ""
            awaited.append((command, token["delimiter"]))
        elif token["redirect"]:
            redirect = token["redirect"]
            command.writes_file |= redirect.lstrip("1&") in (">", ">>", ">|")
        elif word := token["word"]:
            prefix = not command.words and (word in _KEYWORDS or _ASSIGNMENT.match(word))
            if redirect in ("", "<") and not prefix:
                command.words.append(_unquoted(word))
            elif redirect.endswith((">", ">|")):
                command.redirected_to.append(_unquoted(word))
            elif prefix and "=" in word:
                command.assignments.append(word)
            redirect = ""
        elif token["separator"]:
            if command.words:
                command.is_background = bool(_TO_BACKGROUND.match(script, token.start()))
                yield command
            is_piped_to = token["separator"] == "|" and bool(command.words)  # the second bar of `||` follows no word
            command, redirect = Command([], is_piped_to=is_piped_to), ""
            while token["separator"] == "\n" and awaited:
                reader, delimiter = awaited.pop(0)
                start, at = at, _after_heredoc(script, at, delimiter)
                reader.heredoc = script[start:at]
    if command.words:
        yield command


def _unquoted(word: str) -> str:
    return _QUOTED.sub(lambda part: part[1] or part[2] or part[3] or "", word)


def _after_heredoc(script: str, at: int, delimiter: str) -> int:
    for line in script[at:].split("\n"):
        at += len(line) + 1
        if line.strip() == delimiter:
            break
    return at
