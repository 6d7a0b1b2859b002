"""Work on a whole store that a person asks for: verify, trim, purge. All of it may run beside daemons."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from ctxd.errors import StoreError
from ctxd.store import index, records, upkeep
from ctxd.store.database import Damaged, Sql, release_free_pages
from ctxd.store.eviction import Evicted, expire_records
from ctxd.store.files import explained, paths_in, read_file, remove
from ctxd.store.migrations import NewerFormat
from ctxd.store.store import Store
from ctxd.transcript.form import is_intact

Progress = Callable[[int, int], None]  # done, of how many


class Findings(Struct):
    verified: int = 0
    restored: list[str] = []
    lost: dict[str, str] = {}


def verify(store: Store, progress: Progress) -> Findings:
    store.index.read(_check_integrity)
    store.index.write(_recount)
    reconcile(store)
    if store.search_index.database.exists():
        store.search_index.database.read(_check_integrity)
    with explained(f"read {store.files.originals}"):
        refs = list(store.files.refs())
    findings = Findings()
    for done, ref in enumerate(refs):
        progress(done, len(refs))
        try:
            data = read_file(store.path(ref))
        except OSError as error:
            findings.lost[ref] = f"unreadable: {error.strerror}"
            continue
        if data is not None and is_intact(ref, data):
            findings.verified += 1
        elif store.index.write(partial(upkeep.drop_if_damaged, files=store.files, ref=ref)):
            try:
                store.read(ref)
                findings.restored.append(ref)
            except StoreError:
                findings.lost[ref] = f"damaged: it does not match its hash; moved to {store.files.damaged}"
    return findings


def trim(store: Store, progress: Progress) -> Evicted:
    stored, count, freed = store.stats().originals, 0, 0
    for reconciled in (False, True):  # eviction comes first, because nothing else can be written on a full disk
        if reconciled:
            reconcile(store)
        while (evicted := store.evict()).originals or evicted.more:
            count, freed = count + evicted.originals, freed + evicted.bytes
            progress(count, stored)
    while expire_records(store.index, store.limits()) or store.index.write(release_free_pages):
        pass
    while store.search_index.database.exists() and store.search_index.tidy(above=1):
        pass
    return Evicted(count, freed)


def purge(store: Store, progress: Progress) -> int:
    """Returns how many files of outputs were removed. The databases go whole: deleted rows would linger in them."""
    files = store.files
    try:
        store.index.read(index.totals)
        files.new_generation()  # so that nothing which waits in a daemon arrives among what is being removed
        store.index.write(index.totals)  # waits for a write that is under way
    except NewerFormat:
        raise
    except (StoreError, OSError):
        pass  # a full disk or a stuck lock is no reason to keep anything
    with explained(f"purge {files.root}"):
        paths = files.everything()
        for done, path in enumerate(paths):
            progress(done, len(paths))
            remove(path)
        for path in paths_in(files.projects):
            remove(path)
        store.search_index.database.delete()
        store.index.delete()
        files.new_generation()
    return len(paths)


def reconcile(store: Store) -> None:
    for _ in store.reconcile():
        pass


def _check_integrity(sql: Sql) -> None:
    (verdict,) = sql.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise Damaged("it fails SQLite's integrity check")


def _recount(sql: Sql) -> None:
    index.recount(sql)
    records.recount(sql)
