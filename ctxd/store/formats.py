"""The tables of index.db, as one step for each format. `migrations` takes the steps, and has their rules."""

_FORMAT_1 = """
CREATE TABLE state(
    birth TEXT NOT NULL, reconciled REAL NOT NULL DEFAULT 0, remote BLOB,
    originals INTEGER NOT NULL DEFAULT 0, bytes INTEGER NOT NULL DEFAULT 0, copied INTEGER NOT NULL DEFAULT 0);
INSERT INTO state(birth) VALUES (hex(randomblob(8)));

CREATE TABLE originals(
    id INTEGER PRIMARY KEY AUTOINCREMENT, ref TEXT NOT NULL UNIQUE, size INTEGER NOT NULL, used REAL NOT NULL,
    tool BLOB, copied INTEGER NOT NULL DEFAULT 0, copied_at REAL NOT NULL DEFAULT 0);
CREATE INDEX originals_by_use ON originals(copied, used);
CREATE TABLE sightings(
    ref TEXT NOT NULL, session BLOB NOT NULL, seen REAL NOT NULL, PRIMARY KEY(ref, session)) WITHOUT ROWID;

CREATE TRIGGER original_added AFTER INSERT ON originals BEGIN
    UPDATE state SET originals = originals + 1, bytes = bytes + new.size, copied = copied + new.copied;
END;
CREATE TRIGGER original_changed AFTER UPDATE ON originals WHEN new.size != old.size OR new.copied != old.copied BEGIN
    UPDATE state SET bytes = bytes + new.size - old.size, copied = copied + new.copied - old.copied;
END;
CREATE TRIGGER original_removed AFTER DELETE ON originals BEGIN
    UPDATE state SET originals = originals - 1, bytes = bytes - old.size, copied = copied - old.copied;
    DELETE FROM sightings WHERE ref = old.ref;
END;

CREATE TABLE records(
    id INTEGER PRIMARY KEY, kind TEXT NOT NULL, key BLOB NOT NULL, saved REAL NOT NULL, name BLOB NOT NULL, value BLOB,
    UNIQUE(key, kind));
CREATE INDEX records_by_kind ON records(kind);
CREATE TABLE kinds(kind TEXT PRIMARY KEY, rows INTEGER NOT NULL) WITHOUT ROWID;
CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
    INSERT INTO kinds VALUES (new.kind, 1) ON CONFLICT(kind) DO UPDATE SET rows = rows + 1;
END;
CREATE TRIGGER record_removed AFTER DELETE ON records BEGIN
    UPDATE kinds SET rows = rows - 1 WHERE kind = old.kind;
END;
CREATE TABLE counters(name BLOB PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID
"""

# `held` marks a row that a live session needs. `blocks` counts the originals in whole blocks of 4 KiB.
_FORMAT_2 = """
CREATE TABLE clock(wall REAL NOT NULL, stamp REAL NOT NULL, worked REAL NOT NULL);
INSERT INTO clock SELECT 0, coalesce(max(used), 0), 0 FROM originals;
CREATE TABLE limits(name TEXT PRIMARY KEY, value REAL NOT NULL, by_daemon INTEGER NOT NULL, lower REAL) WITHOUT ROWID;

CREATE TABLE sessions(
    key BLOB PRIMARY KEY, live INTEGER NOT NULL, worked REAL NOT NULL, used REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX sessions_by_use ON sessions(live, used);
CREATE INDEX live_sessions ON sessions(used) WHERE live;
CREATE TABLE entries(
    id INTEGER PRIMARY KEY, session BLOB NOT NULL, kind TEXT NOT NULL, key BLOB, value BLOB NOT NULL);
CREATE INDEX entries_by_session ON entries(session, kind);
CREATE UNIQUE INDEX entries_by_key ON entries(session, kind, key) WHERE key IS NOT NULL;
CREATE TRIGGER session_removed AFTER DELETE ON sessions BEGIN
    DELETE FROM entries WHERE session = old.key;
END;

ALTER TABLE originals ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
CREATE INDEX originals_by_need ON originals(held, copied, used);
CREATE INDEX sightings_by_session ON sightings(session);
ALTER TABLE records ADD COLUMN session BLOB;
ALTER TABLE records ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
CREATE INDEX records_by_need ON records(kind, held);
CREATE INDEX records_by_session ON records(session) WHERE session IS NOT NULL;

ALTER TABLE state ADD COLUMN blocks INTEGER NOT NULL DEFAULT 0;
UPDATE state SET blocks = (SELECT coalesce(sum((size + 4095) / 4096), 0) FROM originals);
CREATE TRIGGER blocks_added AFTER INSERT ON originals BEGIN
    UPDATE state SET blocks = blocks + (new.size + 4095) / 4096;
END;
CREATE TRIGGER blocks_changed AFTER UPDATE OF size ON originals WHEN new.size != old.size BEGIN
    UPDATE state SET blocks = blocks + (new.size + 4095) / 4096 - (old.size + 4095) / 4096;
END;
CREATE TRIGGER blocks_removed AFTER DELETE ON originals BEGIN
    UPDATE state SET blocks = blocks - (old.size + 4095) / 4096;
END
"""

# The store also gains its folder `projects/`. A recorded age of 14 days was format 2's default.
_FORMAT_3 = """
CREATE TABLE forgotten(id INTEGER PRIMARY KEY, ref TEXT NOT NULL UNIQUE, rest TEXT);
UPDATE limits SET value = 90, lower = NULL WHERE name = 'max_age_days' AND value = 14
"""

STEPS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
