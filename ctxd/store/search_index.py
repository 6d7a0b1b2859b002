"""Which parts of which originals hold a word: FTS5, in a disposable file of its own so that no reply waits for it.

The tables keep no text, and such a table cannot forget a row. So the words are spread over shards, and a shard whose
originals are mostly gone is dropped whole and the rest of them indexed again.
"""

import os
from contextlib import suppress
from typing import Any, NamedTuple

from ctxd.store import index, parts
from ctxd.store.database import Damaged, Database, Sql
from ctxd.store.files import Files, is_ref, read_file

SHARD_BYTES = 2**25
_STEP_BYTES = 4 * parts.PART_BYTES
_STEP_ROWS = 500
_STEP_DOCUMENTS = 64
_PRUNE_ABOVE = 1.1  # times the bytes that are really stored

_SCHEMA = """
CREATE TABLE state(birth TEXT NOT NULL, enlisted INTEGER NOT NULL, pruned INTEGER NOT NULL);
INSERT INTO state VALUES ('', 0, 0);
CREATE TABLE shards(id INTEGER PRIMARY KEY AUTOINCREMENT, bytes INTEGER NOT NULL, live INTEGER NOT NULL);
CREATE TABLE documents(
    id INTEGER PRIMARY KEY AUTOINCREMENT, ref TEXT NOT NULL UNIQUE, size INTEGER NOT NULL,
    shard INTEGER, start INTEGER NOT NULL DEFAULT 0, line INTEGER NOT NULL DEFAULT 1);
CREATE INDEX documents_waiting ON documents(id) WHERE start < size;
CREATE TRIGGER document_removed AFTER DELETE ON documents BEGIN
    UPDATE shards SET live = live - old.size WHERE id = old.shard;
END;
CREATE TABLE parts(
    shard INTEGER NOT NULL, id INTEGER NOT NULL, document INTEGER NOT NULL, start INTEGER NOT NULL,
    line INTEGER NOT NULL, PRIMARY KEY(shard, id)) WITHOUT ROWID
"""


class Place(NamedTuple):
    """Where a part begins."""

    ref: str
    start: int
    line: int


class _Part(NamedTuple):
    place: Place
    following: Place | None  # None: the original has been evicted or cut short
    words: str


class SearchIndex:
    def __init__(self, originals: Database, files: Files) -> None:
        self.database = Database(os.path.join(files.root, "search.db"), [_SCHEMA], lambda damage: None)
        self._originals = originals
        self._files = files

    def step(self) -> bool:
        """A few milliseconds of indexing or tidying; false if there was nothing to do."""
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

    def places(self, query: str, limit: int, among: set[str] | None) -> list[Place]:
        """The parts that match an FTS5 query, the latest originals first."""

        def find(sql: Sql) -> list[Place]:
            found: list[tuple[int, str, int, int]] = []
            for (shard,) in sql.execute("SELECT id FROM shards").fetchall():
                rows = sql.execute(
                    f"SELECT -d.id, d.ref, p.start, p.line FROM words_{shard:d}(?) w CROSS JOIN parts p"
                    " ON p.shard = ? AND p.id = w.rowid CROSS JOIN documents d ON d.id = p.document",
                    (query, shard),
                )
                found = sorted([*found, *(row for row in rows if among is None or row[1] in among)])[:limit]
            return [_place(*row[1:]) for row in found]

        return self.database.read(find)

    def _enlist(self) -> bool:
        def arrivals(sql: Sql) -> tuple[str, list[tuple[int, str, int]]]:
            birth, enlisted = _row(sql, "SELECT birth, enlisted FROM state")
            return self._originals.read(
                lambda main: (index.birth(main), index.after(main, enlisted * (birth == index.birth(main)), _STEP_ROWS))
            )

        def enlist(sql: Sql) -> None:
            birth, rows = arrivals(sql)
            if rows:
                query = "INSERT INTO documents(ref, size) VALUES (?1, ?2) ON CONFLICT(ref) DO UPDATE SET size = ?2"
                sql.executemany(query, [row[1:] for row in rows])
                sql.execute("UPDATE state SET birth = ?, enlisted = ?", (birth, rows[-1][0]))

        if not self.database.read(arrivals)[1]:
            return False
        self.database.write(enlist)
        return True

    def _index_parts(self) -> bool:
        ready: list[_Part] = []
        budget = _STEP_BYTES
        for first, size in self.database.read(_waiting):
            place: Place | None = first
            while budget > 0 and place and place.start < size:
                ready.append(self._read_part(place))
                budget -= min(parts.PART_BYTES, size - place.start)
                place = ready[-1].following
        if ready:
            self.database.write(lambda sql: _add_all(sql, ready))
        return bool(ready)

    def _read_part(self, place: Place) -> _Part:
        block = None
        with suppress(PermissionError):
            block = read_file(self._files.path(place.ref), place.start, parts.PART_BYTES)
        if not block:
            return _Part(place, None, "")
        part, advance = parts.cut(block)
        following = Place(place.ref, place.start + advance, place.line + part.count(b"\n"))
        return _Part(place, following, parts.indexed_words(parts.readable(part)))

    def _prune(self, sql: Sql) -> None:
        query = "SELECT id, ref, size FROM documents WHERE id > (SELECT pruned FROM state) ORDER BY id LIMIT ?"
        rows = sql.execute(query, (_STEP_ROWS,)).fetchall()
        gone = self._originals.read(lambda main: [row[:1] for row in rows if index.size(main, row[1]) != row[2]])
        sql.executemany("DELETE FROM documents WHERE id = ?", gone)
        sql.execute("UPDATE state SET pruned = ?", (rows[-1][0] if len(rows) == _STEP_ROWS else 0,))


def _row(sql: Sql, query: str, *parameters: object) -> tuple[Any, ...]:
    row: tuple[Any, ...] | None = sql.execute(query, parameters).fetchone()
    if row is None:
        raise Damaged("its state is missing")
    return row


def _place(ref: object, start: object, line: object) -> Place:
    if not (isinstance(ref, str) and is_ref(ref) and isinstance(start, int) and start >= 0 and isinstance(line, int)):
        raise Damaged("a row makes no sense")
    return Place(ref, start, line)


def _waiting(sql: Sql) -> list[tuple[Place, int]]:
    """Where to go on in the latest originals that are not fully indexed, and their sizes."""
    query = "SELECT ref, start, line, CAST(size AS INTEGER) FROM documents WHERE start < size ORDER BY id DESC LIMIT ?"
    return [(_place(*row[:3]), row[3]) for row in sql.execute(query, (_STEP_DOCUMENTS,)).fetchall()]


def _add_all(sql: Sql, ready: list[_Part]) -> None:
    for part in ready:
        _add(sql, part)


def _add(sql: Sql, part: _Part) -> None:
    ref, start, line = part.place
    row = sql.execute("SELECT id, size, shard FROM documents WHERE ref = ? AND start = ?", (ref, start)).fetchone()
    if row is None:
        return  # another process has indexed it
    document, size, shard = row
    if part.following is None:  # if it is stored again, it is enlisted again
        sql.execute("DELETE FROM documents WHERE id = ?", (document,))
        return
    if shard is None:
        shard = _open_shard(sql)
        sql.execute("UPDATE shards SET bytes = bytes + ?1, live = live + ?1 WHERE id = ?2", (size, shard))
    (number,) = _row(sql, "SELECT coalesce(max(id), 0) + 1 FROM parts WHERE shard = ?", shard)
    sql.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?)", (shard, number, document, start, line))
    sql.execute(f"INSERT INTO words_{shard:d}(rowid, words) VALUES (?, ?)", (number, part.words))
    sql.execute(
        "UPDATE documents SET shard = ?, start = ?, line = ? WHERE id = ?", (shard, *part.following[1:], document)
    )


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
        sql.execute(f"DROP TABLE words_{shard:d}")
        sql.execute("DELETE FROM shards WHERE id = ?", (shard,))
        sql.execute("DELETE FROM parts WHERE shard = ?", (shard,))
        sql.execute("UPDATE documents SET shard = NULL, start = 0, line = 1 WHERE shard = ?", (shard,))
