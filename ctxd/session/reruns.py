"""Whether a later command did again all that a failed one had tried, so that its result replaces the failure."""

import posixpath
import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.events import ToolResult
from ctxd.session import actions, stops
from ctxd.session.outcomes import said_by
from ctxd.session.remembered import remembered
from ctxd.session.steps import Step, is_same_call
from ctxd.session.verdicts import verdict_of
from ctxd.tiers import shell

# "perhaps": it may have tried some or all of the same things.
Coverage = Literal["all", "perhaps", "none"]

_OF_ONE_PACKAGE = ("ok ", "PASS", "test result")
_WITH_SUBCOMMAND = re.compile(r"go|cargo|dotnet|git|gh|p?npm|yarn|bun|deno|make|just|mise|task|mix|swift|ruff|docker")
_INTERPRETER = re.compile(r"python[\d.]*|node|(?:ba|z)?sh|ruby|php")
_WRAPPER = re.compile(r"sudo|env|time|timeout|nice|npx|(?:uv|poetry|pipenv|pdm|hatch|conda|bundle|ctxd)$")
# These options leave out some tests.
_NARROWS = re.compile(
    r"-[kmtgep]$|--?(?:run|skip|short|grep|filter|deselect|ignore|exclude|only|example|tests?|test-?name\S*|package"
    r"|project|shard|lf|last-failed|sw|changed|lib|bin|doc|co|collect-only|no-run|list|help|version"
    r"|markers|fixtures|dry-run)$|-Dtest|-DskipTests",
    re.IGNORECASE,
)
# These change only how a run is done or shown. Any other may bring in tests that a run without it lacks.
_HARMLESS = re.compile(
    r"-[vqxsl]+$|-r[a-zA-Z]{0,2}$|-[njWB]\d*$|--$|--?(?:no-?)?(?:verbose|quiet|silent|tb|colou?r|header|summary|capture|count"
    r"|timeout|maxfail|bail|fail-?fast|exitfirst|durations|reporter|cov\S*|watch\S*|runInBand|disable-warnings|ci)$"
)
_TAKES_VALUE = re.compile(
    r"-[kmtgepnjW]$|--?(?:run|skip|grep|filter|deselect|ignore|exclude|tb|timeout|reporter|tags)$"
)


class _Run(Struct, frozen=True):
    program: str  # with its subcommand
    is_check: bool
    targets: frozenset[str]
    filters: frozenset[str]
    options: frozenset[str]  # of unknown effect


def after_later_run(failure: Step, result: ToolResult, step: Step, is_inherited: bool) -> Step | None:
    """What is left to say of a failure. `step` is made from `result`, which may be a stub of the failure itself."""
    is_same = is_same_call(failure.label, step.label)
    if not (is_same or (result.command and actions.has_working_command(result.command))):
        return failure
    has_failed = step.failed or bool(step.stop)
    if stops.is_stub_of(result.text, failure.ref) or (
        is_inherited and not has_failed and stops.is_empty_stub(result.text)
    ):
        return failure
    if is_same:
        return None
    if (covered := coverage(step.label, failure.label)) == "none":
        return failure
    # A wider run that fails may have stopped before it came to this.
    if covered == "all" and (coverage(failure.label, step.label) == "all" if has_failed else _shows_all(result)):
        return None
    shown = failure.later
    if shown and not (has_failed or shown.failed or shown.stop) and _is_narrower(step.label, shown.label):
        return failure
    return replace(failure, later=replace(step, ref=None, quote=said_by(result)))


def _is_narrower(label: str, other: str) -> bool:
    return coverage(other, label) == "all" and coverage(label, other) != "all"


def _shows_all(result: ToolResult) -> bool:
    """Whether a run that shows no failure had none. A filter may have dropped it, or no test may have run."""
    verdict = verdict_of(stops.without_marks(result.text))
    filters = {each.words[0] for each in shell.commands(result.command or "") if each.is_piped_to}
    if "no tests" in verdict:
        return False
    return filters <= {"tail", "tee"} or (bool(verdict) and not verdict.startswith(_OF_ONE_PACKAGE))


@remembered
def coverage(later: str, failed: str) -> Coverage:
    """Both are commands as their labels give them."""
    if later == failed:
        return "all"
    (here, new), (there, old) = _runs(later), _runs(failed)
    if not (new and old):
        return "none"
    is_elsewhere = here != there and bool(here and there)
    if is_elsewhere and posixpath.isabs(here) and posixpath.isabs(there) and not there.startswith(here):
        return "none"
    # A shell may stay where an earlier command took it, so only a named file is surely the same from two folders.
    is_same_place = here == there or (not is_elsewhere and all(run.targets for run in new))
    if is_same_place and all(any(_covers(one, other) for one in new) for other in old):
        return "all"
    return "perhaps" if any(_overlaps(one, other) for one in new for other in old) else "none"


def _covers(new: _Run, old: _Run) -> bool:
    if new.program != old.program or not new.is_check:
        return new == old
    reaches = all(any(_holds(one, other) for one in new.targets or {""}) for other in old.targets or {""})
    return reaches and new.filters <= old.filters and old.options <= new.options


def _overlaps(new: _Run, old: _Run) -> bool:
    if new.program != old.program:  # `make test` may well run pytest, and `go test` builds
        is_kin = new.program.split()[:1] == old.program.split()[:1] and bool(new.targets & old.targets)
        return new.is_check and (is_kin or (not new.targets and all("test" in run.program for run in (new, old))))
    pairs = ((one, other) for one in new.targets or {""} for other in old.targets or {""})
    return any(_holds(one, other) or _holds(other, one) for one, other in pairs)


def _holds(outer: str, inner: str) -> bool:
    return outer in ("", inner) or inner.startswith((f"{outer}/", f"{outer}::", f"{outer}.", f"{outer}:", f"{outer}["))


@lru_cache(maxsize=64)
def _runs(label: str) -> tuple[str, list[_Run]]:
    """The folder that it moves to, and what it runs there: only its checks, if it has any."""
    folders = [each.words[1] for each in shell.commands(label) if each.words[0] == "cd" and each.words[1:]]
    commands = [words for words in actions.working_commands(label) if not _WRAPPER.fullmatch(words[0])]
    runs = [_run(words) for words in commands]
    return "/".join(folders), [run for run in runs if run.is_check] or runs


def _run(words: list[str]) -> _Run:
    is_check = actions.checks(words)
    if _INTERPRETER.fullmatch(words[0]) and words[1:]:
        words = words[2:] if words[1] == "-m" and words[2:] else words[1:]
    program, *arguments = words
    if _WITH_SUBCOMMAND.fullmatch(program):
        arguments = arguments[arguments[:1] == ["run"] and program not in ("go", "cargo", "docker") :]
        program, arguments = " ".join([program, *arguments[:1]]), arguments[1:]
    elif program == "vitest":
        arguments = [word for word in arguments if word not in ("run", "--run")]
    targets, filters, options = set[str](), set[str](), set[str]()
    rest = iter(arguments)
    for word in rest:
        option, has_value, _ = word.partition("=")
        if not word.startswith("-"):
            targets.add(_target(word, program))
            continue
        if not has_value and _TAKES_VALUE.match(option):
            word += "=" + next(rest, "")
        if _NARROWS.match(option):
            filters.add(word)
        if option == "-m" or not (_NARROWS.match(option) or _HARMLESS.match(option)):  # a marker may add slow tests
            options.add(word)
    if program.startswith("go ") and not targets:
        targets.add(_target(".", program))
    return _Run(program, is_check, frozenset(targets), frozenset(filters), frozenset(options))


def _target(word: str, program: str) -> str:
    """The path, or empty for the whole project. In Go, a folder is one package, and `...` adds those below it."""
    if program.startswith("go "):
        word = word.removesuffix("...") if word.endswith("...") else f"{word}/(package)"
    path = posixpath.normpath(word)
    return "" if path == "." else path
