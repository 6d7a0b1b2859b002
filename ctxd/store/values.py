"""The part of a store that needs no files: first answers, notes, records, counters and the ledgers of sessions."""

import json
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType

from ctxd.errors import StoreError
from ctxd.store import index, ledger, records, sessions, tombstones
from ctxd.store.database import Database, Sql
from ctxd.store.records import Settled

RENEW_WAIT_S = 0.2  # a reader does not wait long to note that something is in use
MAX_ANCESTORS = 8


class Values:
    def __init__(self, database: Database) -> None:
        self.index = database

    def settled(self, session: str, call_id: str, ref: str) -> Settled | None:
        return self.settled_many(session, [(call_id, ref)]).get((call_id, ref))

    def settled_many(self, session: str, keys: Sequence[tuple[str, str]]) -> dict[tuple[str, str], Settled]:
        """The first answers that there are, by call id and ref. A branch takes over those of its ancestors."""
        digests = {index.digest(session, *key): key for key in keys}
        recalled = self._recall(records.SETTLED, digests, session)
        found = {digests[digest]: Settled(row.text()) for digest, row in recalled.items()}
        for ancestor in self.ancestors(session) if len(found) < len(digests) else ():
            digests = {index.digest(ancestor, *key): key for key in keys if key not in found}
            for digest, row in self._load(records.SETTLED, digests).items():
                found[digests[digest]] = self.settle(session, *digests[digest], row.text())
        return found

    def branch(self, session: str, parent: str, links_until: float) -> None:
        """Lets a new session repeat the parent's answers and cuts, as far as its own history holds their texts.

        It also holds what the parent had linked to by that time.
        """

        def note(sql: Sql) -> None:
            key = sessions.use(sql, session)
            records.save(sql, records.ANCESTORS, key, json.dumps(ancestors).encode(), session=key)
            index.sight(sql, list(index.seen_in(sql, parent, links_until)), key)

        ancestors = [parent, *self.ancestors(parent)][:MAX_ANCESTORS]
        self.index.write(note)

    def ancestors(self, session: str) -> list[str]:
        row = self.index.read(lambda sql: records.load(sql, records.ANCESTORS, index.digest(session)))
        return json.loads(row.value) if row and row.value else []

    def settle(self, session: str, call_id: str, ref: str, text: str | None) -> Settled:
        key = index.digest(session, call_id, ref)
        return Settled(
            self.index.write(
                lambda sql: records.keep_first(sql, records.SETTLED, key, text, sessions.keep_live(sql, session))
            )
        )

    def keep_entry(self, session: str, kind: str, key: str, value: bytes, *, keep: int) -> bytes:
        """The first value given for this key, which is on the disk by then. The newest `keep` of its kind stay."""
        return self.index.write(lambda sql: ledger.keep_first(sql, session, kind, key, value, keep), synced=True)

    def entry_keys(self, session: str, kind: str) -> list[str]:
        """Oldest first."""
        return self.index.read(lambda sql: ledger.keys(sql, session, kind))

    def entry(self, session: str, kind: str, key: str) -> bytes | None:
        return self.index.read(lambda sql: ledger.load(sql, session, kind, key))

    def entries(self, session: str, kind: str) -> list[bytes]:
        """Oldest first."""
        return self.index.read(lambda sql: ledger.values(sql, session, kind))

    def notes(self, key: str) -> str | None:
        digest = index.digest(key)
        found = self._recall(records.NOTES, [digest]).get(digest)
        return found.text() if found else None

    def keep_notes(self, key: str, text: str) -> str:
        return self.index.write(lambda sql: records.keep_first(sql, records.NOTES, index.digest(key), text)) or ""

    def load_records(self, kind: str, keys: Iterable[str]) -> dict[str, bytes]:
        digests = {key: index.digest(key) for key in keys}
        found = self.index.read(lambda sql: {key: records.load(sql, kind, digests[key]) for key in digests})
        return {key: record.value or b"" for key, record in found.items() if record}

    def dated_record(self, kind: str, key: str) -> tuple[bytes, float]:
        """Its value, and when it was saved. It is empty if there is none."""
        record = self.index.read(lambda sql: records.load(sql, kind, index.digest(key)))
        return (record.value or b"", record.saved) if record else (b"", 0)

    def save_records(
        self,
        kind: str,
        records: Mapping[str, bytes],
        counts: Mapping[str, int] = MappingProxyType({}),
        entries: Sequence[ledger.Row] = (),
    ) -> None:
        """In one transaction. `entries` are appended to their sessions' ledgers."""
        self.index.write(lambda sql: _save(sql, kind, records, counts, entries))

    def recent_records(self, kind: str, limit: int) -> dict[str, bytes]:
        return self.index.read(lambda sql: records.recent(sql, kind, limit))

    def forgotten(self, refs: Iterable[str]) -> set[str]:
        """Those that `ctxd forget` removed, and that have not arrived anew."""
        asked = list(refs)
        return set(self.index.read(lambda sql: tombstones.among(sql, asked)))

    def counts(self) -> dict[str, int]:
        return self.index.read(records.counts)

    def _load(self, kind: str, keys: Iterable[bytes]) -> dict[bytes, records.Row]:
        return self.index.read(lambda sql: records.load_many(sql, kind, [*keys]))

    def _recall(self, kind: str, keys: Iterable[bytes], session: str | None = None) -> dict[bytes, records.Row]:
        """The records that there are. Being asked for keeps them from ageing."""

        def renew(sql: Sql) -> None:
            live = None if session is None else sessions.keep_live(sql, session)
            for key in ageing:
                records.keep_first(sql, kind, key, found[key].text(), live)

        found = self._load(kind, keys)
        recent = time.time() - records.RENEW_AFTER_S
        ageing = [key for key, row in found.items() if not row.held and (session is not None or row.saved < recent)]
        if ageing:
            with suppress(StoreError):
                self.index.write(renew, RENEW_WAIT_S)
        return found


def _save(
    sql: Sql, kind: str, values: Mapping[str, bytes], counts: Mapping[str, int], entries: Sequence[ledger.Row]
) -> None:
    for key, value in values.items():
        owner = records.owner(kind, key)
        session = None if owner is None else sessions.keep_live(sql, owner)
        records.save(sql, kind, index.digest(key), value, key, session)
    records.add_counts(sql, counts)
    ledger.append(sql, entries)
