"""What a call was made for, as far as its command or its tool's name tells. Its output settles the rest."""

import re
from functools import lru_cache
from typing import Literal

from ctxd.tiers import calls, shell

# A job prints a log. A search, a plan and any other question print an answer.
Purpose = Literal["job", "search", "plan", "question", "unknown"]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_QUESTIONS = _set(
    """awk column comm cut df diff dig du getent jq lsblk lsof man mongosh mount mysql netstat nm objdump printenv
    ps psql readelf redis-cli sort sqlite3 ss stat strings uniq wc xxd yq aws az gcloud gh glab"""
)
_ASKING_WORDS = _set(
    """audit blame branch describe explain find freeze get graph history info inspect list ls outdated ps query
    reflog search shortlog show status tag template top tree view why --collect-only --co --help --list"""
)
_JOBS = _set(
    """act apt apt-get bazel bun bundle cargo cmake composer conda ctest dotnet go gradle gradlew jest journalctl make
    mocha mvn mvnw ninja nox npm phpunit pip pip3 pnpm pytest rake rspec sbt tox vitest yarn"""
)
_JOB_WORDS = _set("build install logs pytest test tests unittest --log --log-failed")
_PLAN_WORDS = _set("plan preview what-if destroy prune autoremove purge uninstall --simulate --dryrun -whatif")
_PLAN_OPTION = re.compile(r"--(?:dry-run|delete|prune)")
_PLANS_WITH_N = _set("clean rsync")
_PLANS_WITH_DIFF = _set("argocd cdk helm helmfile kubectl")
_SUBCOMMAND_WORDS = 4


@lru_cache(maxsize=64)
def purpose_of(tool: str | None, command: str | None) -> Purpose:
    """Where a script does several things, an answer beats a log, since an answer loses less."""
    found = {_of_command(each.words) for each in shell.commands(command)} if command else {_of_tool(tool or "")}
    ranked: tuple[Purpose, ...] = ("plan", "search", "question", "job")
    return next((purpose for purpose in ranked if purpose in found), "unknown")


def _of_tool(tool: str) -> Purpose:
    words = set(calls.words_of(tool))
    if words & {"plan", "preview"}:
        return "plan"
    if words & {"log", "logs"} and "git" not in words:
        return "job"
    if words & (calls.SEARCHES | calls.LISTERS):
        return "search"
    return "question" if words & _ASKING_WORDS or "git" in words else "unknown"


def _of_command(words: list[str]) -> Purpose:
    words = shell.plain([words[0].lower(), *words[1:]])
    name = words[0]
    if calls.searches(words) or name in calls.LISTERS:
        return "search"
    if name in ("cd", "echo", "printf", "mkdir", "rm", "cp", "mv", "for", "test", "which", "export"):
        return "unknown"  # their arguments are no subcommands
    told = {word.lower() for at, word in enumerate(words) if at < _SUBCOMMAND_WORDS or word.startswith("-")}
    if _is_plan(name, told):
        return "plan"
    if told & {"logs", "--log", "--log-failed"}:
        return "job"
    if name in _QUESTIONS or told & _ASKING_WORDS or words[:2] == ["git", "log"]:
        return "question"
    return "job" if name in _JOBS or told & _JOB_WORDS else "unknown"


def _is_plan(name: str, told: set[str]) -> bool:
    if told & _PLAN_WORDS or any(map(_PLAN_OPTION.match, told)) or (name in _PLANS_WITH_DIFF and "diff" in told):
        return True
    return bool(told & _PLANS_WITH_N) and any(re.fullmatch(r"-[a-z]*n[a-z]*", word) for word in told)
