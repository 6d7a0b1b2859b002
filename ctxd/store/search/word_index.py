"""Which parts of which originals hold a word: FTS5, in a disposable file of its own so that no reply waits for it.

The tables keep no text, and such a table cannot forget a row. So the words are spread over shards, and a shard whose
parts are mostly gone is dropped whole and the rest of them indexed again.
"""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from ctxd.errors import StoreError
from ctxd.matching.query import readable
from ctxd.store import index, transcripts
from ctxd.store.database import Damaged, Database, Sql
from ctxd.store.files import Files, is_ref, read_file
from ctxd.store.search import parts
from ctxd.store.search.parts import Part
from ctxd.transcript import form

SHARD_BYTES = 2**25
_STEP_BYTES = 2**17
_STEP_ROWS = 500
_STEP_DOCUMENTS = 64
_SMALL_PART_BYTES = parts.PART_BYTES // 4  # at the end of a transcript, it is indexed again with what follows it
_PRUNE_ABOVE = 1.1  # times the bytes that are really stored

# Of an index of format 1 only the shards stay, marked as full and dead, until `tidy` drops them.
_FORMAT_1 = "CREATE TABLE shards(id INTEGER PRIMARY KEY AUTOINCREMENT, bytes INTEGER NOT NULL, live INTEGER NOT NULL)"
_FORMAT_2 = f"""
DROP TABLE IF EXISTS state;
DROP TABLE IF EXISTS documents;
DROP TABLE IF EXISTS parts;
UPDATE shards SET bytes = {SHARD_BYTES}, live = 0;

CREATE TABLE state(birth TEXT NOT NULL, enlisted INTEGER NOT NULL, pruned INTEGER NOT NULL);
INSERT INTO state VALUES ('', 0, 0);
CREATE TABLE documents(
    id INTEGER PRIMARY KEY AUTOINCREMENT, ref TEXT NOT NULL UNIQUE, size INTEGER NOT NULL, arrival INTEGER NOT NULL,
    inode TEXT, start INTEGER NOT NULL DEFAULT 0, line INTEGER NOT NULL DEFAULT 1);
CREATE INDEX documents_waiting ON documents(arrival) WHERE start < size;
CREATE INDEX transcripts ON documents(arrival) WHERE inode IS NOT NULL;
CREATE TABLE parts(
    id INTEGER PRIMARY KEY AUTOINCREMENT, shard INTEGER NOT NULL, document INTEGER NOT NULL, start INTEGER NOT NULL,
    size INTEGER NOT NULL, line INTEGER NOT NULL);
CREATE INDEX parts_by_document ON parts(document, start, shard);
CREATE TABLE links(ref TEXT, document INTEGER, start INTEGER NOT NULL, PRIMARY KEY(ref, document)) WITHOUT ROWID;
CREATE INDEX links_by_document ON links(document);
CREATE TRIGGER document_removed AFTER DELETE ON documents BEGIN
    DELETE FROM parts WHERE document = old.id;
    DELETE FROM links WHERE document = old.id;
END;
CREATE TRIGGER part_removed AFTER DELETE ON parts BEGIN
    UPDATE shards SET live = live - old.size WHERE id = old.shard;
END
"""


class _Waiting(NamedTuple):
    """Where to go on in an original that is not fully indexed."""

    document: int
    rest: Part
    inode: str | None  # only of a transcript, which may be rewritten


class _Read(NamedTuple):
    waiting: _Waiting
    size: int  # 0: the original has been evicted or cut short
    following: _Waiting
    words: str = ""
    links: tuple[tuple[str, int], ...] = ()  # refs, and where each is linked


class SearchIndex:
    def __init__(self, originals: Database, files: Files) -> None:
        self.database = Database(os.path.join(files.root, "search.db"), [_FORMAT_1, _FORMAT_2], lambda damage: None)
        self._originals = originals
        self._files = files

    def step(self) -> bool:
        """A few milliseconds of indexing or tidying; false if there was nothing to do. Raises OSError too."""
        if self._files.is_nearly_full():
            if self.database.exists() and self.tidy():
                return True
            raise StoreError(f"the disk of {self._files.root} is nearly full, so the search index waits")
        return self._enlist() | self._index_parts() | self.tidy()  # each has a turn, also under a flood

    def tidy(self, above: float = _PRUNE_ABOVE) -> bool:
        """Forgets some evicted originals; false if there was nothing to do."""
        stored = self._originals.read(index.totals)[1]
        query = "SELECT pruned OR (SELECT total(live) FROM shards) > ? FROM state"
        if self.database.read(_mostly_dead) is not None:
            self.database.write(_drop_shard)
        elif self.database.read(lambda sql: _row(sql, query, stored * above))[0]:
            self.database.write(self._prune)
        else:
            return self.database.shrink()
        return True

    def waiting_bytes(self) -> int:
        query = "SELECT total(size - start) FROM documents WHERE start < size"
        return int(self.database.read(lambda sql: _row(sql, query))[0])

    def _enlist(self) -> bool:
        def arrivals(sql: Sql) -> tuple[str, list[tuple[int, str, int]]]:
            birth, enlisted = _row(sql, "SELECT birth, enlisted FROM state")
            return self._originals.read(
                lambda main: (index.birth(main), index.after(main, enlisted * (birth == index.birth(main)), _STEP_ROWS))
            )

        def enlist(sql: Sql) -> None:
            birth, rows = arrivals(sql)
            for arrival, ref, size in rows:
                known = sql.execute("SELECT inode, start FROM documents WHERE ref = ?", (ref,)).fetchone()
                if known and (known[0] not in (None, self._inode(ref)) or known[1] > size):
                    sql.execute("DELETE FROM documents WHERE ref = ?", (ref,))
                elif known:
                    _reopen_small_end(sql, ref, size)
                sql.execute(
                    "INSERT INTO documents(arrival, ref, size) VALUES (?1, ?2, ?3)"
                    " ON CONFLICT(ref) DO UPDATE SET arrival = ?1, size = ?3",
                    (arrival, ref, size),
                )
            if rows:
                sql.execute("UPDATE state SET birth = ?, enlisted = ?", (birth, rows[-1][0]))

        if not self.database.read(arrivals)[1]:
            return False
        self.database.write(enlist)
        return True

    def _inode(self, ref: str) -> str:
        return str(transcripts.version_of(self._files, ref).inode)  # it may be too large for SQLite's integers

    def _index_parts(self) -> bool:
        ready: list[_Read] = []
        budget = _STEP_BYTES
        for waiting in self.database.read(_waiting):
            while budget > 0 and waiting.rest.size > 0:
                ready.append(read := self._read_part(waiting))
                budget, waiting = budget - read.size, read.following
        if ready:
            self.database.write(lambda sql: _add_all(sql, ready))
        return bool(ready)

    def _read_part(self, waiting: _Waiting) -> _Read:
        (ref, start, left, line), inode, block = waiting.rest, waiting.inode, None
        with suppress(PermissionError):
            block = read_file(self._files.path(ref), start, min(left, parts.PART_BYTES))
        if not block:
            return _Read(waiting, 0, waiting._replace(rest=Part(ref, start, 0, line)))
        if not start and form.stated_ref(block) == ref:
            inode = self._inode(ref)
        part, advance = parts.cut(block)
        rest = Part(ref, start + advance, left - advance, line + part.count(b"\n"))
        links = tuple((linked, start + at) for linked, at in form.whole_texts_in(part)) if inode else ()
        words = parts.indexed_words(readable(part))
        return _Read(waiting, len(part), _Waiting(waiting.document, rest, inode), words, links)

    def _prune(self, sql: Sql) -> None:
        query = "SELECT id, ref FROM documents WHERE id > (SELECT pruned FROM state) ORDER BY id LIMIT ?"
        rows = sql.execute(query, (_STEP_ROWS,)).fetchall()
        gone = self._originals.read(lambda main: [row[:1] for row in rows if index.size(main, row[1]) is None])
        sql.executemany("DELETE FROM documents WHERE id = ?", gone)
        sql.execute("UPDATE state SET pruned = ?", (rows[-1][0] if len(rows) == _STEP_ROWS else 0,))


def checked_part(ref: Any, start: Any, size: Any, line: Any) -> Part:
    numbers = start, size, line
    if not (isinstance(ref, str) and is_ref(ref) and all(isinstance(each, int) and each >= 0 for each in numbers)):
        raise Damaged("a row makes no sense")
    return Part(ref, *numbers)


def _row(sql: Sql, query: str, *parameters: object) -> tuple[Any, ...]:
    row: tuple[Any, ...] | None = sql.execute(query, parameters).fetchone()
    if row is None:
        raise Damaged("its state is missing")
    return row


def _waiting(sql: Sql) -> list[_Waiting]:
    """The oldest first, so that a later part has a higher id."""
    query = (
        "SELECT id, inode, ref, start, size - start, line FROM documents WHERE start < size ORDER BY arrival LIMIT ?"
    )
    return [_Waiting(row[0], checked_part(*row[2:]), row[1]) for row in sql.execute(query, (_STEP_DOCUMENTS,))]


def _reopen_small_end(sql: Sql, ref: str, size: int) -> None:
    """Or a transcript would have a part for each time that it grew."""
    last = sql.execute(
        "SELECT p.id, p.size, p.start, p.line FROM documents d JOIN parts p ON p.document = d.id"
        " WHERE ref = ? AND d.size < ? ORDER BY p.start DESC LIMIT 1",
        (ref, size),
    ).fetchone()
    if last and last[1] < _SMALL_PART_BYTES:
        sql.execute("DELETE FROM parts WHERE id = ?", last[:1])
        sql.execute("UPDATE documents SET start = ?, line = ? WHERE ref = ?", (*last[2:], ref))


def _add_all(sql: Sql, ready: list[_Read]) -> None:
    for read in ready:
        _add(sql, read)


def _add(sql: Sql, read: _Read) -> None:
    document, (_, start, _, line), _ = read.waiting
    if not sql.execute("SELECT 1 FROM documents WHERE id = ? AND start = ?", (document, start)).fetchone():
        return  # another process has indexed it
    if not read.size:  # if it is stored again, it is enlisted again
        sql.execute("DELETE FROM documents WHERE id = ?", (document,))
        return
    shard, (_, rest, inode) = _open_shard(sql), read.following
    sql.execute("UPDATE shards SET bytes = bytes + ?1, live = live + ?1 WHERE id = ?2", (read.size, shard))
    added = sql.execute("INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, ?)", (shard, document, start, read.size, line))
    sql.execute(f"INSERT INTO words_{shard:d}(rowid, words) VALUES (?, ?)", (added.lastrowid, read.words))
    # The first link says where a text came from. A later one may be the model reading it back.
    sql.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?)", [(ref, document, at) for ref, at in read.links])
    query = "UPDATE documents SET start = ?, line = ?, inode = ? WHERE id = ?"
    sql.execute(query, (rest.start, rest.line, inode, document))


def _open_shard(sql: Sql) -> int:
    (shard,) = _row(sql, "SELECT max(id) FROM shards WHERE bytes < ?", SHARD_BYTES)
    if shard is None:
        shard = sql.execute("INSERT INTO shards(bytes, live) VALUES (0, 0)").lastrowid
        options = "content='', detail=none, columnsize=0, tokenize=ascii"
        sql.execute(f"CREATE VIRTUAL TABLE words_{shard:d} USING fts5(words, {options})")
    return int(shard)


def _mostly_dead(sql: Sql) -> int | None:
    shard: int | None = _row(sql, "SELECT min(id) FROM shards WHERE live * 2 < bytes")[0]
    return shard


def _drop_shard(sql: Sql) -> None:
    if (shard := _mostly_dead(sql)) is not None:
        documents = sql.execute("SELECT DISTINCT document FROM parts WHERE shard = ?", (shard,)).fetchall()
        sql.execute(f"DROP TABLE words_{shard:d}")
        sql.execute("DELETE FROM shards WHERE id = ?", (shard,))
        sql.executemany("DELETE FROM parts WHERE document = ?", documents)
        sql.executemany("UPDATE documents SET start = 0, line = 1 WHERE id = ?", documents)
