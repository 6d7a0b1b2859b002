"""Recorded agent sessions, and the facts that each agent went on to use.

A session is a JSONL file: a `meta` line, then `user`, `assistant`, `call` and `result` events.

Recall is by hindsight. A fact is a distinctive string in the agent's words or call inputs: a file name, identifier,
id, long number, quoted phrase, copied line, or the line number of a search hit that it goes on to read. It counts
when the agent first writes it, if tool results alone had brought it, and unless it could be guessed: the user or the
agent had spelled it another way, or any session of the folder shows an agent writing it unprompted. `near` facts are
used within 5 turns of the first result that held them, `late` ones after.

The recorded agent saw everything and cannot react, so this is no measure of task success. What it read without
quoting is not counted, so the losses are a lower bound.
"""

import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]

NEAR_TURNS = 5
TOOLS = {
    "read": r"read|view|.*(read|get)_(text_)?file(_contents)?",
    "edit": r"(multi)?edit|write|apply_patch|str_replace.*",
    "search": r"grep",
    "listing": r"glob|ls|list",
    "web": r"web_?(fetch|search)|.*(browser|playwright|fetch|crawl).*",
    "message": r"task.*|agent|skill|todo.*|.*plan.*|askuser.*|.*think.*|finish",
}
COMMANDS = {
    "edit": r"apply_patch|sed -i|cat\b[^|\n]*(?<!2)>",
    "read": r"cat|nl|head|tail|sed -n|git (--no-pager )?(diff|show)",
    "search": r"e?grep|rg|git grep",
    "listing": r"ls|find|tree|du|wc",
    "web": r"curl|wget",
    "test/build": r"(\S*/)?(pytest|tox|runtests.py|c?make|gcc|cargo|p?npm|npx|yarn|tsc|mise|just|pip3?|uv|apt(-get)?"
    r"|go (test|build|vet)|golangci-lint|python3? (-m (pytest|pip|unittest)|\S*test\S*))",
}
_PREAMBLE = re.compile(
    r"^(?:\s*(?:(?:cd|source|export|set|echo|#)(?:\s[^;&\n]*)?(?:&&|;|\n)|\w+=\S+ |timeout \d+ ))*\s*"
)
_ATOM = re.compile(
    r"[\w-]+(?:\.[\w-]+)*\.(?:py|go|[jt]sx?|json|md|ya?ml|toml|txt|sh|c|h|cu|cpp|rs|rst|html|css|csv)\b"
    r"|\d+(?:\.\d+)+|\w+(?:-\w+)*"
)
_DISTINCTIVE = re.compile(
    r"[^\W_][_.][^\W_]|[a-z][A-Z]|[A-Za-z]-?\d|\d-?[A-Za-z]|\w-\w+-\w|[^\x00-\u2e7f]{4}|^\d+[1-9]$"
)
_QUOTED = re.compile(r'"([^"\n]{12,80})"|(?<!\w)\'([^\'\n]{12,80})\'|\*\*([^*\n]{12,80})\*\*')
_NOISE = re.compile(r"\[(?:ctxd|…)[^\]\n]*\]|\x1b\[[\d;]*m|\\+[nrt]")


@dataclass
class Event:
    role: str
    text: str  # of a call: its input as JSON
    turn: int  # the model turn that wrote it or that it follows, so the model sees it from turn + 1
    raw: Json
    call: Json = field(default_factory=dict)  # of a result
    kind: str = ""


@dataclass
class Use:
    forms: tuple[str, ...]  # any one will do
    turn: int
    sources: list[int]  # the earlier events that hold it
    first: bool  # the agent had not written it before


@dataclass
class Session:
    name: str
    source: str
    events: list[Event]
    uses: list[Use] = field(default_factory=list)


def size(text: str) -> int:
    return len(text.encode())


def command_of(call: Json) -> str:
    command = call["input"].get("command") or call["input"].get("cmd") or ""
    if isinstance(command, list):
        command = command[-1] if command[1:2] in (["-lc"], ["-c"]) else " ".join(command)
    return command if re.search("bash|shell|exec", call["tool"], re.I) else ""


def classify(call: Json, text: str) -> str:
    if command := _PREAMBLE.sub("", command_of(call)):
        return next(
            (kind for kind, start in COMMANDS.items() if re.match(rf"(?:{start})(?!\w)", command)), "other shell"
        )
    tool = "view" if call["input"].get("command") == "view" else str(call["input"].get("tool_name", call["tool"]))
    kind = next((kind for kind, names in TOOLS.items() if re.fullmatch(names, tool, re.I)), "")
    return kind or ("API JSON" if text.lstrip()[:1] in ("{", "[") else "API text")


def load(path: Path) -> Session:
    meta, *rows = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    events: list[Event] = []
    calls, turn, speaking = {row["id"]: row for row in rows if row["role"] == "call"}, 0, False
    for row in rows:
        speaks = row["role"] in ("assistant", "call")
        turn, speaking = turn + (speaks and not speaking), speaks
        text = json.dumps(row["input"], ensure_ascii=False) if row["role"] == "call" else row["text"]
        call = calls[row["id"]] if row["role"] == "result" else {}
        events.append(Event(row["role"], text, turn, row, call, classify(call, text) if call else row["role"]))
    return Session(path.name.partition(".")[0], meta["source"], events)


# What the agent used


@lru_cache(maxsize=16384)
def plain(text: str) -> str:
    """Without ctxd's marks, colours, escapes or layout, so that a fact is found however it is set out."""
    return " ".join(_NOISE.sub(" ", text).replace("\\", "").split())


def holds(text: str, fact: str) -> bool:
    text = plain(text)
    return fact in text and (not fact[-1].isdigit() or bool(re.search(rf"(?<!\d){re.escape(fact)}(?!\d)", text)))


def leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield str(value)


def facts_in(event: Event) -> set[str]:
    text = "\n".join(leaves(event.raw["input"])) if event.role == "call" else event.text
    facts = {atom for atom in _ATOM.findall(plain(text)) if len(atom) >= 5 and _DISTINCTIVE.search(atom)}
    facts |= {phrase for found in _QUOTED.findall(text) if (phrase := plain("".join(found))).count(" ") >= 2}
    if event.role == "call":
        facts |= {line for line in map(plain, text.splitlines()) if len(line) >= 30 and " " in line}
    return facts


def line_uses(events: list[Event], read: Event) -> Iterator[Use]:
    """A read of part of a file, just after a search gave a line number in that part."""
    given = read.call["input"]
    span = re.search(r"sed -n ['\"]?(\d+),(\d+)p", command_of(read.call))
    start, stop = map(int, span.groups()) if span else (given.get("view_range") or (0, 0))[:2]
    if isinstance(given.get("offset"), int) and isinstance(given.get("limit"), int):
        start, stop = given["offset"], given["offset"] + given["limit"]
    file = re.search(r"([\w-]+\.[a-z]{1,4})\b(?![/.])", " ".join(leaves(given)))
    if not file or not isinstance(start, int) or start <= 1:
        return
    hits: dict[int, list[str]] = {}
    for at, event in enumerate(events):
        if event.kind == "search" and 0 < read.turn - event.turn <= 2:
            prefix = rf"{re.escape(file[1])}:" + ("|^" if file[1] in str(event.call["input"]) else "")
            if found := [n for n in re.findall(rf"(?m)(?:{prefix})(\d+):", event.text) if start <= int(n) <= stop]:
                hits[at] = found
    if hits:
        yield Use(tuple(number for found in hits.values() for number in found), read.turn, list(hits), True)


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", plain(text)).lower()


def find_uses(sessions: list[Session]) -> None:
    guessable: set[str] = set()
    for session in sessions:
        events = session.events
        sources: dict[str, list[int]] = defaultdict(list)
        searched: dict[str, int] = {}  # up to which event
        start, said = 0, ""  # where this turn starts, and all but the results before it
        for now, event in enumerate(events):
            if event.turn > events[start].turn:
                said += " ".join(letters(other.text) for other in events[start:now] if other.role != "result")
                start = now
            if event.kind == "read":
                session.uses += line_uses(events, event)
            for fact in sorted(facts_in(event)) if event.role in ("assistant", "call") else ():
                if searched.get(fact) == start:
                    continue
                sources[fact] += [at for at in range(searched.get(fact, 0), start) if holds(events[at].text, fact)]
                searched[fact], roles = start, {events[at].role for at in sources[fact]}
                first = roles == {"result"}
                if not roles:
                    guessable.add(fact)
                elif roles <= {"result", "call"} and not (first and letters(re.sub(r"\.[a-z]+$", "", fact)) in said):
                    session.uses.append(Use((fact,), event.turn, list(sources[fact]), first))
    for session in sessions:
        session.uses = [use for use in session.uses if not (use.first and use.forms[0] in guessable)]


def load_folder(folder: Path) -> list[Session]:
    sessions = [load(path) for path in sorted(folder.glob("*.jsonl.gz"))]
    find_uses(sessions)
    return sessions
