"""Transcripts in the store. They lie among the originals and share their limits, but each grows under one ref."""

import os
from typing import NamedTuple

from ctxd.store import index
from ctxd.store.database import Sql
from ctxd.store.files import Files, append, read_file
from ctxd.transcript import form


class Version(NamedTuple):
    """Differs once any process has added to a transcript, or rewritten it."""

    inode: int = 0
    size: int = 0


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


def extend(files: Files, ref: str, data: bytes, size: int) -> Version:
    """Writes the data after the first `size` bytes, which are all or none. A full disk leaves no part of it."""
    if not size:
        with files.staged([data]) as staged:
            files.place(staged[0], ref)
        return version_of(files, ref)
    try:
        append(files.path(ref), data)
    except OSError:
        os.truncate(files.path(ref), size)
        raise
    return version_of(files, ref)


def enter(sql: Sql, ref: str, size: int) -> None:
    """It becomes the newest arrival, so that the search index reads on, and is due to be copied to a remote."""
    index.add(sql, [(ref, size, form.TOOL)])
    sql.execute("UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'originals'")
    newest = "SELECT seq FROM sqlite_sequence WHERE name = 'originals'"
    sql.execute(f"UPDATE originals SET id = ({newest}), copied = 0, tool = ? WHERE ref = ?", (form.TOOL.encode(), ref))
