"""Searches that were served while no daemon ran. To start an engine only to count one would take longer than it did."""

import time

import msgspec
from msgspec.structs import replace

from ctxd.session.ledger import Fetch, label
from ctxd.store import index, records
from ctxd.store.database import Database, Sql

MAX_UNCOUNTED = 256
_KIND, _KEY = "fetches", index.digest("uncounted")

Dated = tuple[Fetch, float]


def add(database: Database, fetch: Fetch) -> None:
    def append(sql: Sql) -> None:
        fetches = [*_load(sql), (replace(fetch, part=label(fetch.part)), time.time())]
        records.save(sql, _KIND, _KEY, msgspec.json.encode(fetches[-MAX_UNCOUNTED:]))

    database.write(append)


def take(database: Database) -> list[Dated]:
    def empty(sql: Sql) -> list[Dated]:
        fetches = _load(sql)
        records.save(sql, _KIND, _KEY, None)
        return fetches

    return database.write(empty) if database.exists() and database.read(_load) else []


def _load(sql: Sql) -> list[Dated]:
    row = records.load(sql, _KIND, _KEY)
    try:
        return msgspec.json.decode(row.value, type=list[Dated]) if row and row.value else []
    except msgspec.DecodeError:
        return []
