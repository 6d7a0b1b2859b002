"""Removes one session, or one text, from every part of a store. It may run beside daemons.

It may also be killed, or meet a full disk. A record then says where it began, so that the next run finishes the job.
"""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from ctxd.errors import StoreError
from ctxd.refs import REF_PATTERN, ref_of, to_bytes, to_text
from ctxd.session.ledger import UNNAMED
from ctxd.store import index, maintenance, records, sessions, tombstones, transcripts
from ctxd.store.database import Sql
from ctxd.store.files import explained, paths_in, read_file, remove, sync_folder, write_whole
from ctxd.store.redaction import Redaction
from ctxd.store.store import Store
from ctxd.transcript import form

_MAX_PASSES = 20
_SETTLE_S = 0.2  # for a write that a daemon had begun before it heard of the change
_UNFINISHED = "ctxd.forgetting"  # a kind of record. Its value is the id of the last tombstone before the job
_OWNED_TABLES = ("records", "entries")
_REF = re.compile(REF_PATTERN.encode())


class Removed(Struct):
    originals: list[str] = []  # their refs
    records: int = 0  # summaries, cuts, sessions and entries for `ctxd report`
    shared: list[str] = []  # the refs of those that stay for another session
    files: int = 0  # plugins' edits, and outputs that were unfinished or damaged


def has_session(store: Store, session: str) -> bool:
    def is_known(sql: Sql) -> bool:
        query = "SELECT 1 FROM sessions WHERE key = ?1 UNION ALL SELECT 1 FROM sightings WHERE session = ?1"
        is_in_use = sql.execute(query, (key,)).fetchone() or session in _owners(sql).values()
        return bool(is_in_use or records.load(sql, _UNFINISHED, key))

    key = index.digest(session)
    return bool(_edits_of(store, session)) or store.index.read(is_known)


def names_from(store: Store, start: str) -> set[str]:
    """The sessions whose names begin so."""
    return {name for name in store.index.read(_owners).values() if name.startswith(start)}


def forget_session(store: Store, session: str) -> Removed:
    """An original that another session links to is that session's too, and stays."""
    removed, key = Removed(), index.digest(session)

    def one_pass() -> int:
        removed.originals += (refs := store.index.write(drop_originals))
        removed.records += (rows := store.index.write(lambda sql: _drop_rows(sql, session, removed.originals)))
        return len(refs) + rows

    def drop_originals(sql: Sql) -> list[str]:
        # What `ctxd run` or `ctxd pipe` stored for this session is also noted under a name that nobody goes by.
        named = {index.digest(name) for name in _owners(sql).values()} | sessions.named_and_live(sql)
        refs, query = list[str](), "SELECT session FROM sightings WHERE ref = ? AND session != ?"
        for ref in index.seen_in(sql, session) | _unnoted_transcripts(sql, store, session):
            is_shared = any(other in named for (other,) in sql.execute(query, (ref, key)).fetchall())
            owner = transcripts.owner_of(store.files, ref)  # a transcript is one session's, whoever links to it
            (removed.shared if (is_shared if owner is None else owner != session) else refs).append(ref)
        for ref in refs:
            _drop_original(sql, store, ref)
        return refs

    with _job(store, key) as earlier:
        removed.originals += earlier
        _until_none_is_left(store, one_pass)
        for path in _edits_of(store, session):
            remove(path)
            removed.files += 1
    return removed


def forget_text(store: Store, redaction: Redaction, progress: maintenance.Progress) -> Removed:
    """An original that holds the text gives way to a copy without it. All else is changed in place."""
    removed, examined, rests = Removed(), set[str](), dict[str, str]()
    growing, changed = set[str](), set[str]()  # transcripts

    def one_pass() -> int:
        refs, before = [ref for ref in store.files.refs() if ref not in examined], len(rests)
        examined.update(refs)
        for done, ref in enumerate(refs):
            progress(done, len(refs))
            if form.stated_ref(data := read_file(store.path(ref)) or b"") == ref:
                growing.add(ref)
            elif rest := redaction.of_bytes(data):
                rests[ref] = _replace_original(store, ref, rest)
                examined.add(rests[ref])
        changed.update(now := {ref for ref in growing if _redact_transcript(store, ref, redaction, rests)})
        removed.records += (rows := _redact_rows(store, redaction, rests))
        return len(rests) - before + len(now) + rows

    with _job(store, index.digest()) as earlier:
        rests.update((ref, rest) for ref, rest in earlier.items() if rest)
        _until_none_is_left(store, one_pass)
        removed.originals, removed.files = [*rests, *changed], _redact_files(store, redaction)
    return removed


@contextmanager
def _job(store: Store, key: bytes) -> Iterator[dict[str, str | None]]:
    """Gives the tombstones of any earlier run that did not finish, and at the end erases the traces."""

    def begin(sql: Sql) -> dict[str, str | None]:
        first = records.keep_first(sql, _UNFINISHED, key, str(tombstones.last_id(sql)))
        return tombstones.since(sql, int(first or 0))

    try:
        with explained(f"change {store.files.root}"):
            if store.files.is_nearly_full():  # it must go anyway, and the job needs room
                store.search_index.database.delete()
            maintenance.reconcile(store)
            yield store.index.write(begin, synced=True)
            _erase_traces(store)
        store.index.write(lambda sql: records.discard(sql, _UNFINISHED, key))
    except StoreError as error:
        raise StoreError(f"{error}. Not all is forgotten yet, so run this again") from None


def _until_none_is_left(store: Store, one_pass: Callable[[], int]) -> None:
    """A daemon writes its sessions back from memory. So it is told to drop them, until a pass then finds nothing."""
    for _ in range(_MAX_PASSES):
        store.files.new_generation()
        time.sleep(_SETTLE_S)
        if not one_pass():
            return
    _erase_traces(store)
    raise StoreError("an agent keeps storing it again; stop that agent")


def _erase_traces(store: Store) -> None:
    """A deleted row lingers in its database and in that one's log. The search index can only be made anew."""
    maintenance.reconcile(store)
    store.search_index.database.delete()
    store.index.rewrite()
    if os.path.isdir(store.files.originals):
        sync_folder(store.files.originals)


def _unnoted_transcripts(sql: Sql, store: Store, session: str) -> set[str]:
    """A daemon that was killed as it began one has not noted whose it is."""
    adopted = sql.execute("SELECT ref FROM originals WHERE tool IS NULL AND NOT held").fetchall()
    return {ref for (ref,) in adopted if transcripts.owner_of(store.files, ref) == session}


def _drop_original(sql: Sql, store: Store, ref: str, rest: str | None = None) -> None:
    tombstones.add(sql, ref, rest)
    index.forget(sql, ref)
    for folder in (store.files.originals, store.files.damaged):
        remove(os.path.join(folder, ref))


def _drop_rows(sql: Sql, session: str, refs: list[str]) -> int:
    """Returns how many there were. `refs` are the originals that went with the session."""

    def is_about_it(value: bytes) -> bool:
        return named in value or not gone.isdisjoint(_REF.findall(value))

    key, gone, named = index.digest(session), set(map(str.encode, refs)), b'"session":' + msgspec.json.encode(session)
    ids = [number for number, owner in _owners(sql).items() if owner == session]
    # Rows with no owner show it by a name or a ref. A delegate's notes do not, and can be asked for again.
    query = "SELECT id, kind, name, value FROM records WHERE session IS NULL AND kind != ?"
    for number, kind, name, value in sql.execute(query, (records.SESSION,)):
        ids += [number] if kind == records.NOTES or is_about_it(name + b" " + (value or b"")) else []
    records.remove(sql, ids)
    unnamed = sql.execute("SELECT id, value FROM entries WHERE session = ?", (index.digest(UNNAMED),))
    sql.executemany("DELETE FROM entries WHERE id = ?", fetches := [row[:1] for row in unnamed if is_about_it(row[1])])
    owned = sum(sql.execute(f"DELETE FROM {table} WHERE session = ?", (key,)).rowcount for table in _OWNED_TABLES)
    sessions.retire(sql, [key for (key,) in sql.execute("SELECT key FROM sessions WHERE key = ? AND live", (key,))])
    sessions.remove(sql, [key])
    sql.execute("DELETE FROM sightings WHERE session = ?", (key,))
    return len(ids) + len(fetches) + owned


def _replace_original(store: Store, ref: str, data: bytes) -> str:
    """The copy takes over its sessions, its projects and its age. Returns the copy's ref."""
    rest = ref_of(data)

    def replace(sql: Sql) -> None:
        store.projects.add_beside(sql, rest, ref)
        with suppress(FileNotFoundError):  # it has been placed, if the transaction is being repeated
            store.files.place(staged[0], rest)
        sql.execute(
            "INSERT OR IGNORE INTO originals(ref, size, used, tool, held)"
            " SELECT ?, ?, used, tool, held FROM originals WHERE ref = ?",
            (rest, len(data), ref),
        )
        sql.execute("INSERT OR IGNORE INTO sightings SELECT ?, session, seen FROM sightings WHERE ref = ?", (rest, ref))
        tombstones.add(sql, ref, rest)

    with store.files.staged([data]) as staged:
        store.index.write(replace)
    store.index.write(lambda sql: _drop_original(sql, store, ref, rest))  # a removed file cannot be rolled back
    return rest


def _redact_transcript(store: Store, ref: str, redaction: Redaction, rests: Mapping[str, str]) -> bool:
    """It keeps its ref, and links to the copies. Returns whether it had to change."""

    def redacted() -> bytes | None:
        data = read_file(store.path(ref)) or b""
        title, stated, rest = data.partition(ref.encode() + b" ")
        new = title + stated + _relinked(redaction.of_bytes(rest) or rest, rests)
        return None if new == data else new

    def rewrite(sql: Sql) -> None:
        if new := redacted():  # read again, now that nobody can be adding to it
            transcripts.enter(sql, ref, len(new))
            with store.files.staged([new]) as staged:
                store.files.place(staged[0], ref)

    if has_it := bool(redacted()):
        store.index.write(rewrite)
    return has_it


def _relinked(data: bytes, rests: Mapping[str, str]) -> bytes:
    return _REF.sub(lambda ref: rests.get(ref[0].decode(), ref[0].decode()).encode(), data) if rests else data


def _redact_rows(store: Store, redaction: Redaction, rests: Mapping[str, str]) -> int:
    """The rows are read without the lock, so one is changed only if it is still as it was. The next pass sees to it."""

    def changes(sql: Sql) -> Iterator[tuple[str, tuple[object, ...]]]:
        for number, kind, name, value in sql.execute("SELECT id, kind, name, value FROM records"):
            redact = redaction.of_bytes if kind in (records.SETTLED, records.NOTES) else redaction.of_value
            new = value and (redact(value) or value)
            if new and kind == records.SESSION:  # its briefs are yet to be written, so they can link to the copies
                new = _relinked(new, rests)
            if redaction.of_value(name):
                yield "DELETE FROM records WHERE id = ? AND name = ?", (number, name)
            elif new != value:
                yield "UPDATE records SET value = ? WHERE id = ? AND value = ?", (new, number, value)
        for number, value in sql.execute("SELECT id, value FROM entries"):
            if new := redaction.of_value(value):
                yield "UPDATE entries SET value = ? WHERE id = ? AND value = ?", (new, number, value)
        for (tool,) in sql.execute("SELECT DISTINCT tool FROM originals WHERE tool IS NOT NULL"):
            if new := redaction.of_bytes(tool):
                yield "UPDATE originals SET tool = ? WHERE tool = ?", (new, tool)

    found = store.index.read(lambda sql: list(changes(sql)))
    store.index.write(lambda sql: [sql.execute(*change) for change in found])
    return len(found)


def _redact_files(store: Store, redaction: Redaction) -> int:
    files, changed = store.files, 0
    for path in files.edits_of():
        if new := redaction.of_value(read_file(path) or b""):
            write_whole(path, new)
            changed += 1
    for path in paths_in(files.running):  # in place, as its command may still be writing to it
        with suppress(FileNotFoundError), open(path, "r+b") as file:
            spans = redaction.spans(file.read())
            for start, end in spans:
                os.pwrite(file.fileno(), b"*" * (end - start), start)
            changed += bool(spans)
    for path in paths_in(files.incoming, files.damaged):
        if redaction.of_bytes(read_file(path) or b""):
            remove(path)
            changed += 1
    return changed


def _owners(sql: Sql) -> dict[int, str]:
    """Whose each session's record is, by its id. Those of format 1 have only their names to show it."""
    rows = sql.execute("SELECT id, name FROM records WHERE kind = ?", (records.SESSION,))
    return {number: owner for number, name in rows if (owner := records.owner(records.SESSION, to_text(name)))}


def _edits_of(store: Store, session: str) -> list[str]:
    return store.files.edits_of(ref_of(to_bytes(session)))
