"""Keeps the index in step with the files, in steps that each hold the lock briefly."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from ctxd.store import index, project_lists
from ctxd.store.database import Database, Sql
from ctxd.store.files import Files, explained, read_file
from ctxd.transcript.form import is_intact

STEP_ROWS = 200
RECONCILE_EVERY_S = 6 * 3600


def adopt(sql: Sql, files: Files, refs: list[str]) -> None:
    for ref in refs:
        with suppress(FileNotFoundError):
            found = os.stat(files.path(ref))
            index.adopt(sql, ref, found.st_size, min(time.time(), max(found.st_mtime, found.st_atime)))


def drop_if_damaged(sql: Sql, files: Files, ref: str) -> bool:
    """Looks again, now that nobody can be mending it. One that is merely gone is forgotten, and is not damage."""
    data = read_file(files.path(ref)) if files.has(ref) else None
    if data is not None and is_intact(ref, data):
        return False
    index.forget(sql, ref)
    if data is not None:
        files.set_aside(ref)
    return data is not None


def reconcile_due(sql: Sql, every_s: float) -> bool:
    query = "SELECT 1 FROM state WHERE reconciled AND abs(? - reconciled) < ?"
    return sql.execute(query, (time.time(), every_s)).fetchone() is None


def reconcile(database: Database, files: Files, max_age_s: float) -> Iterator[int]:
    """Gives each file a row and drops each row without a file. Yields the number changed in each step."""
    birth = database.read(index.birth)
    with explained(f"read {files.originals}"):
        on_disk = files.refs()
        while refs := list(islice(on_disk, STEP_ROWS)):
            if unknown := database.read(partial(_unknown, refs=refs)):
                database.write(partial(adopt, files=files, refs=unknown))
            yield len(unknown)
        last_id = 0
        while rows := database.read(partial(index.after, last_id=last_id, limit=STEP_ROWS)):
            last_id = rows[-1][0]
            gone = [ref for _, ref, _ in rows if not files.has(ref)]
            yield database.write(partial(_forget_missing, files=files, refs=gone)) if gone else 0
        known = database.read(project_lists.recorded)
        database.write(lambda sql: project_lists.ProjectLists(files).tidy(sql, known))
        database.write(index.drop_stray_sightings)
        files.clear_leftovers(max_age_s)
    database.write(lambda sql: sql.execute("UPDATE state SET reconciled = ? WHERE birth = ?", (time.time(), birth)))


def _forget_missing(sql: Sql, files: Files, refs: list[str]) -> int:
    missing = [ref for ref in refs if not files.has(ref)]  # asked again, now that nobody can be placing one
    for ref in missing:
        index.forget(sql, ref)
    return len(missing)


def _unknown(sql: Sql, refs: list[str]) -> list[str]:
    return [ref for ref in refs if index.size(sql, ref) is None]
