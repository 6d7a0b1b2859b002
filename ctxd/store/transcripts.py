"""Transcripts in the store. They lie among the originals and share their limits, but each grows under one ref."""

import os
from typing import NamedTuple

from ctxd.store import index, records
from ctxd.store.database import Sql
from ctxd.store.files import Files, append, read_file, remove
from ctxd.transcript import form

_WRITTEN = "ctxd.transcribed"  # a kind of record


class Version(NamedTuple):
    """Differs once any process has added to a transcript, or rewritten it."""

    inode: int = 0
    size: int = 0


class Growth(NamedTuple):
    """What is to be added to a transcript that is still this `version`. One of size 0 begins."""

    ref: str
    session: str
    data: bytes
    version: Version
    told_at: float = 0  # when the latest of the events that it covers took place
    replaces: bool = False  # all that the file has


def version_of(files: Files, ref: str) -> Version:
    try:
        found = os.stat(files.path(ref))
    except (FileNotFoundError, NotADirectoryError):
        return Version()
    return Version(found.st_ino, found.st_size)


def end_of(files: Files, ref: str, max_bytes: int) -> bytes:
    """It may begin within an entry. It is empty for a transcript that has gone."""
    return read_file(files.path(ref), max(0, version_of(files, ref).size - max_bytes), max_bytes) or b""


def owner_of(files: Files, ref: str) -> str | None:
    """A transcript's session. None for anything else."""
    return form.owner_of(ref, read_file(files.path(ref), count=form.MAX_OPENING_BYTES) or b"")


def latest_of(sql: Sql, files: Files, session: str) -> str | None:
    """Of the transcripts that this session has written."""
    query = "SELECT ref FROM sightings JOIN originals USING (ref) WHERE session = ? AND tool = ? ORDER BY id DESC"
    refs = (ref for (ref,) in sql.execute(query, (index.digest(session), form.TOOL.encode())).fetchall())
    return next((ref for ref in refs if owner_of(files, ref) == session), None)


def extend(files: Files, growth: Growth) -> Version:
    """A full disk leaves no part of the data."""
    if growth.replaces or not growth.version.size:
        with files.staged([growth.data]) as staged:
            files.place(staged[0], growth.ref)
    else:
        try:
            append(files.path(growth.ref), growth.data)
        except OSError:
            os.truncate(files.path(growth.ref), growth.version.size)
            raise
    return version_of(files, growth.ref)


def take_back(files: Files, growth: Growth, grown: Version) -> None:
    """For data that the index could not take note of. The next try would otherwise add some of it twice."""
    if growth.replaces or version_of(files, growth.ref) != grown:
        return
    if growth.version.size:
        os.truncate(files.path(growth.ref), growth.version.size)
    else:
        remove(files.path(growth.ref))


def written_until(sql: Sql, ref: str) -> float:
    """The latest `Growth.told_at`, or 0 if that is not known."""
    row = records.load(sql, _WRITTEN, index.digest(ref))
    return float(row.value) if row and row.value else 0


def note_written(sql: Sql, growth: Growth, session_key: bytes) -> None:
    if growth.told_at > written_until(sql, growth.ref):
        records.save(sql, _WRITTEN, index.digest(growth.ref), repr(growth.told_at).encode(), session=session_key)


def enter(sql: Sql, ref: str, size: int) -> None:
    """It becomes the newest arrival, so that the search index reads on, and is due to be copied to a remote."""
    index.add(sql, [(ref, size, form.TOOL)])
    sql.execute("UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'originals'")
    newest = "SELECT seq FROM sqlite_sequence WHERE name = 'originals'"
    sql.execute(f"UPDATE originals SET id = ({newest}), copied = 0, tool = ? WHERE ref = ?", (form.TOOL.encode(), ref))
