"""What Claude Code's own compaction restores from outside the history: plan mode, the plan, and recent files' paths.

Whichever of them a cut leaves out of sight goes into one note. Each cut drops the last note and writes it afresh.
"""

import json
from collections.abc import Iterator

from ctxd.agents.claude.riders import OPENING, reminder
from ctxd.formats.fields import Json, string
from ctxd.history import Message
from ctxd.text import clip

MAX_PLAN_BYTES = 20_000

_TITLE = "As things stood when ctxd last made room:"


def is_note(row: Json) -> bool:
    return string(row.get("text")).startswith(OPENING + _TITLE)


def most_bytes(work: Json) -> int:
    """The largest size that the note can have. `work` comes from `stateOfWork` in files.js."""
    return sum(len(each.encode(errors="replace")) for each in _paragraphs(work, "", knows_the_mode=False))


def with_note(rows: list[int | Json], offered: list[Json], messages: list[Message], work: Json) -> list[int | Json]:
    """Puts the note before the model's first row, where Claude Code attaches nothing to it."""
    whole = [offered[row] if isinstance(row, int) else row for row in rows]
    planning = [message["rows"][0] for message in messages if message.get("tells_of_planning")]
    knows_the_mode = bool(planning) and planning[-1] in rows
    paragraphs = list(_paragraphs(work, json.dumps(whole), knows_the_mode=knows_the_mode))
    if not paragraphs:
        return rows
    at = next((at for at, row in enumerate(whole) if row.get("role") == "assistant"), len(rows))
    note = {"role": "user", "text": reminder("\n\n".join([_TITLE, *paragraphs])), "toolUses": []}
    return [*rows[:at], note, *rows[at:]]


def _paragraphs(work: Json, shown: str, *, knows_the_mode: bool) -> Iterator[str]:
    """`shown` is the JSON of the rows that stay."""

    def is_missing(text: str) -> bool:
        return json.dumps(text)[1:-1] not in shown

    path, plan, recent = string(work.get("plan_path")), string(work.get("plan")).strip(), work.get("recent_files")
    # Claude Code repeats its own reminder, but only after the next tool call.
    if work.get("is_planning") is True and not knows_the_mode:
        yield f"Plan mode is active: you must not change anything, except the plan in {path or 'its file'}."
    if files := [each for each in map(string, recent if isinstance(recent, list) else ()) if is_missing(each)]:
        yield "\n".join(["These files were read or changed lately. Read one again if you need it.", *files])
    if is_missing(plan):
        yield f"The plan's file, {path}, held:\n\n{clip(plan, MAX_PLAN_BYTES)}"
