"""pi: a JSONL file for each session, whose messages are those of its stream."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ctxd.agents.pi.home import home
from ctxd.agents.pi.stream import Pi
from ctxd.agents.prompts import written_by
from ctxd.agents.recording import Builder, Transcript
from ctxd.events import Compacted
from ctxd.formats.dialect import LastFailure
from ctxd.formats.fields import Json, WrongShape, mapping, name


def places() -> tuple[str, tuple[str, ...]]:
    return home(), ("sessions",)


def recognises(row: Json) -> bool:
    header = row.get("type") == "session" and row.keys() >= {"id", "cwd"}
    return header or (row.get("type") == "message" and "role" in mapping(row.get("message")))


def read(rows: Iterable[Json], file: Path) -> list[Transcript]:
    dialect = Pi(LastFailure())
    builder = Builder("pi", file.name.partition(".")[0])
    for row in rows:
        kind = row.get("type")
        if kind == "session":
            builder.transcript.session = name(row.get("id")) or builder.transcript.session
            builder.transcript.cwd = name(row.get("cwd"))
        elif kind == "compaction":
            builder.add([Compacted(), *written_by("model", row.get("summary"))])
        elif kind == "branch_summary":
            builder.add(written_by("model", row.get("summary")))
        elif kind == "message":
            with suppress(WrongShape):
                builder.add(dialect.read("message_end", row) or [])
    return builder.finish()
