"""One SQLite file that threads and processes share. Waits are short, and a lost or damaged file is made anew."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from ctxd.errors import StoreError
from ctxd.store import files, migrations
from ctxd.store.stalls import Disk

WAIT_S = 1.5
_SHORT_WAIT_S = 0.1  # once a wait has been in vain, so that a stuck lock does not cost every caller the full one
_REWRITE_WAIT_S = 30.0
_RETRY_S = 0.002
_SPARE_PAGES = 64
_PRAGMAS = (
    "journal_mode = WAL",
    "cache_size = -1024",
    "wal_autocheckpoint = 200",
    "journal_size_limit = 1048576",
    "temp_store = MEMORY",
)
_READ = ("BEGIN",)
_WRITE = ("PRAGMA synchronous = NORMAL", "BEGIN IMMEDIATE")
_WRITE_SYNCED = ("PRAGMA synchronous = FULL", "BEGIN IMMEDIATE")
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_DAMAGED_SCHEMA = ("no such table", "no such column", "unsupported file format", "Could not decode", "vtable const")

Sql = sqlite3.Connection
Report = Callable[..., None]
_T = TypeVar("_T")


class Damaged(sqlite3.DatabaseError):
    """Raised inside a transaction to have the file made anew."""


class Database:
    def __init__(
        self, path: str, steps: Sequence[str], on_created: Callable[[str | None], None], disk: Disk | None = None
    ) -> None:
        """`on_created` hears of each new file, with the damage that ended the one before. It must not use this one."""
        self.path = path
        self._steps = steps
        self._on_created = on_created
        self._disk = disk
        self._turn = threading.Lock()
        self._sql: Sql | None = None
        self._identity: tuple[int | None, ...] = ()
        self._stuck = False

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def read(self, work: Callable[[Sql], _T]) -> _T:
        return self._run(_READ, work, WAIT_S)

    def write(self, work: Callable[[Sql], _T], wait_s: float = WAIT_S, *, synced: bool = False) -> _T:
        """Runs `work` in a transaction that excludes every other writer. It may be run more than once.

        Every write outlasts a killed process. A `synced` one outlasts a power cut too, as do all before it.
        """
        result = self._run(_WRITE_SYNCED if synced else _WRITE, work, wait_s)
        self._stuck = False
        return result

    def shrink(self) -> bool:
        """Gives some free pages back to the disk, if there are many; true if it can shrink more."""
        return self.read(free_pages) > _SPARE_PAGES and self.write(release_free_pages)

    def rewrite(self) -> None:
        """Leaves nothing of any deleted row, in the file, in its log or in a damaged one that was set aside."""

        def outside_a_transaction(statement: str, sql: Sql) -> None:
            sql.execute("COMMIT")
            outcome = sql.execute(statement).fetchone()
            sql.execute("BEGIN")
            if outcome and outcome[0]:  # a checkpoint says so if a reader was in its way
                raise BlockingIOError

        for statement in ("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
            self._run(_READ, partial(outside_a_transaction, statement), _REWRITE_WAIT_S)
        with files.explained(f"remove {self.path}.damaged"):
            files.remove(self.path + ".damaged")

    def close(self) -> None:
        if self._turn.acquire(timeout=_SHORT_WAIT_S):  # else the process's exit closes it, which is as safe
            self._disconnect()
            self._turn.release()

    def delete(self) -> None:
        """Removes the file with all that it ever held. Other processes notice, and move to its successor."""
        with self._turn, files.explained(f"remove {self.path}"), self._folder_lock(wait=True):
            self._disconnect()
            for suffix in ("", "-wal", "-shm", ".damaged"):
                files.remove(self.path + suffix)

    def _run(self, begin: Sequence[str], work: Callable[[Sql], _T], wait_s: float) -> _T:
        with self._disk.waited_for(writing=begin != _READ) if self._disk else nullcontext():
            return self._retry(begin, work, wait_s)

    def _retry(self, begin: Sequence[str], work: Callable[[Sql], _T], wait_s: float) -> _T:
        deadline = time.monotonic() + (min(wait_s, _SHORT_WAIT_S) if self._stuck else wait_s)
        repairs = 2
        while self._turn.acquire(timeout=_SHORT_WAIT_S if self._disk and self._disk.is_stalled else WAIT_S):
            try:
                return self._transact(begin, work)
            except BlockingIOError:
                pass
            except (sqlite3.Error, UnicodeDecodeError) as error:
                if _is_damage(error) and repairs:
                    repairs -= 1
                    self._replace(str(error))
                    continue
                if _code(error) not in _BUSY:
                    self._disconnect()  # a fresh connection sees a mended disk or mode
                    raise StoreError(f"cannot use {self.path}: {self._cause(error)}") from None
            except OSError as error:
                raise StoreError(f"cannot use {error.filename or self.path}: {error.strerror}") from None
            finally:
                self._turn.release()
            if time.monotonic() > deadline:
                self._stuck = self._stuck or wait_s >= WAIT_S
                break
            time.sleep(_RETRY_S)  # not in SQLite's busy handler, which would keep this process's readers waiting
        raise StoreError(f"{self.path} is locked by another process or a stalled disk")

    def _transact(self, begin: Sequence[str], work: Callable[[Sql], _T]) -> _T:
        if self._sql is None or self._identity != self._identify():
            self._disconnect()
            self._sql = self._connect()
        sql = self._sql
        for statement in begin:
            sql.execute(statement)
        try:
            if migrations.format_of(sql, self._steps, self.path) < 1:
                raise Damaged("it has no format version")
            result = work(sql)
            sql.execute("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):
                sql.rollback()
            raise
        return result

    def _identify(self) -> tuple[int | None, ...]:
        return _inode(self.path), _inode(self.path + "-wal")

    def _connect(self, damage: str | None = None) -> Sql:
        files.make_private_folder(os.path.dirname(self.path))
        with self._folder_lock():
            if not self.exists():
                for suffix in ("-wal", "-shm"):  # another process may still hold the lost file's
                    files.remove(self.path + suffix)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._identity = self._identify()
            sql = sqlite3.connect(self.path, timeout=0, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(sql, damage)
            except BaseException:
                sql.close()
                raise
            self._identity = self._identity[0], _inode(self.path + "-wal")
        return sql

    def _prepare(self, sql: Sql, damage: str | None) -> None:
        declared = migrations.format_of(sql, self._steps, self.path)
        fresh = not sql.execute("SELECT 1 FROM sqlite_master").fetchone()
        if fresh:
            sql.execute("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in _PRAGMAS:
            sql.execute(f"PRAGMA {pragma}")
        if fresh:
            migrations.create(sql, self._steps)
            self._on_created(damage)
        elif 0 < declared < len(self._steps):
            migrations.migrate(sql, self._steps, declared)

    def _replace(self, damage: str) -> None:
        with files.explained(f"replace the damaged {self.path}"), suppress(BlockingIOError):
            with self._folder_lock():
                if _inode(self.path) == self._identity[0]:  # else another process has done it
                    os.replace(self.path, self.path + ".damaged")
                self._disconnect()
            with suppress(sqlite3.Error):  # the next attempt meets it again, and says why
                self._sql = self._connect(damage)

    def _disconnect(self) -> None:
        if self._sql is not None:
            with suppress(sqlite3.Error):
                self._sql.close()
            self._sql = None

    @contextmanager
    def _folder_lock(self, wait: bool = False) -> Iterator[None]:
        """Keeps processes from opening the file while one creates or removes it. Raises BlockingIOError."""
        folder = os.open(os.path.dirname(self.path), os.O_RDONLY | os.O_DIRECTORY)
        deadline = time.monotonic() + (WAIT_S if wait else 0)
        try:
            while True:
                try:
                    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() >= deadline:
                        raise
                    time.sleep(_RETRY_S)
            yield
        finally:
            os.close(folder)

    def _cause(self, error: Exception) -> str:
        """SQLite says "disk I/O error" or "unable to open" for faults that have a plainer name."""
        folder = os.path.dirname(self.path)
        with suppress(OSError):
            disk = os.statvfs(folder)
            if disk.f_blocks and disk.f_bavail * disk.f_frsize < 2**16:
                return "No space left on device"
            if disk.f_flag & os.ST_RDONLY:
                return "Read-only file system"
            if not all(os.access(path, os.R_OK | os.W_OK) for path in (folder, self.path)):
                return "Permission denied"
        return str(error)


def used_bytes(sql: Sql) -> int:
    pages, size = (sql.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size"))
    return int((pages - free_pages(sql)) * size)


def free_pages(sql: Sql) -> int:
    return int(sql.execute("PRAGMA freelist_count").fetchone()[0])


def release_free_pages(sql: Sql, most: int = 256) -> bool:
    """Shrinks the file a little; true if it can shrink more."""
    free = free_pages(sql)
    for _ in range(min(free, most)):
        sql.execute("PRAGMA incremental_vacuum(1)").fetchall()
    return 0 < free_pages(sql) < free


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return None


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_damage(error: Exception) -> bool:
    return (
        isinstance(error, Damaged | sqlite3.IntegrityError | UnicodeDecodeError)
        or _code(error) in _DAMAGED
        or str(error).startswith(_DAMAGED_SCHEMA)
    )
