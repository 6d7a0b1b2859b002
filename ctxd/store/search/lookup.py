"""Asks the search index which parts are worth reading. Each function is part of a transaction."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from ctxd.matching.query import Term
from ctxd.store.database import Sql
from ctxd.store.search import parts
from ctxd.store.search.parts import Part
from ctxd.store.search.word_index import checked_part

MAX_MATCHES = 2000  # of one term: the latest parts
_MAX_LINKS = 200  # to one original
_IN_A_TRANSCRIPT = 1.5
_REPEAT = 0.9  # each further part of one original, so that a long log leaves room for others
_PARTS = "SELECT p.id, inode, ref, p.start, p.size, p.line FROM parts p CROSS JOIN documents d ON d.id = p.document"


class Range(NamedTuple):
    """The parts that one lookup may give."""

    shards: list[int]  # the latest first
    ids: set[int]
    is_all_but: bool  # those ids


def only(sql: Sql, refs: Collection[str]) -> Range:
    query = (
        "SELECT shard, json_group_array(p.id) FROM json_each(?) CROSS JOIN documents d ON ref = value"
        " CROSS JOIN parts p ON p.document = d.id GROUP BY shard ORDER BY shard DESC"
    )
    rows = sql.execute(query, (json.dumps(list(refs)),)).fetchall()
    return Range([int(shard) for shard, _ in rows], {each for _, ids in rows for each in json.loads(ids)}, False)


def all_but(sql: Sql, refs: set[str]) -> Range:
    """It looks up whichever are fewer, those or the rest."""
    if len(refs) > MAX_MATCHES and 2 * len(refs) > sql.execute("SELECT count(*) FROM documents").fetchone()[0]:
        (indexed,) = sql.execute("SELECT coalesce(group_concat(ref, ' '), '') FROM documents").fetchone()
        return only(sql, list(filterfalse(refs.__contains__, indexed.split())))
    shards = [shard for (shard,) in sql.execute("SELECT id FROM shards WHERE live ORDER BY id DESC")]
    return Range(shards, only(sql, refs).ids, True)


def best(sql: Sql, terms: Sequence[Term], within: Range, limit: int) -> list[Part]:
    """Those with the most and the rarest terms first, and among equals the latest."""
    queries = {term: query for term in terms if (query := parts.fts_query(term))}
    scores: dict[int, float] = defaultdict(float)
    worths = {}
    for term, query in queries.items():
        found = list(islice(_matches(sql, query, within), MAX_MATCHES))
        worths[term] = term.weight * math.log(1 + MAX_MATCHES / (1 + len(found)))
        for number in found:
            scores[number] += worths[term]
    if len(needed := [term for term in queries if term.is_needed]) > 1:  # common words may meet only in an old part
        with_all = _matches(sql, " AND ".join(f"({queries[term]})" for term in needed), within)
        for number in islice(with_all, limit):
            scores[number] = max(scores[number], sum(worths[term] for term in needed))
    ids = sorted(scores, key=lambda each: (scores[each], each), reverse=True)[:MAX_MATCHES]
    rows = sql.execute(f"{_PARTS} WHERE p.id IN (SELECT value FROM json_each(?))", (json.dumps(ids),)).fetchall()
    taken: Counter[str] = Counter()
    for number, is_transcript, ref, *_ in sorted(rows, key=lambda row: -scores[row[0]]):
        scores[number] *= _IN_A_TRANSCRIPT if is_transcript else _REPEAT ** min(taken[ref], 4)
        taken[ref] += 1
    rows.sort(key=lambda row: (scores[row[0]], row[0]), reverse=True)
    return [checked_part(*row[2:]) for row in rows[:limit]]


def latest(sql: Sql, within: Range, limit: int) -> list[Part]:
    among = "NOT IN" if within.is_all_but else "IN"
    query = f"{_PARTS} WHERE p.id {among} (SELECT value FROM json_each(?)) ORDER BY p.id DESC LIMIT ?"
    return [checked_part(*row[2:]) for row in sql.execute(query, (json.dumps(list(within.ids)), limit))]


def last_parts(sql: Sql, ref: str, limit: int) -> list[Part]:
    query = (
        "SELECT ref, p.start, p.size, p.line FROM documents d CROSS JOIN parts p ON p.document = d.id"
        " WHERE ref = ? ORDER BY p.start DESC LIMIT ?"
    )
    return [checked_part(*row) for row in sql.execute(query, (ref, limit))]


def transcripts(sql: Sql) -> list[str]:
    """The one that grew last comes first."""
    return [ref for (ref,) in sql.execute("SELECT ref FROM documents WHERE inode IS NOT NULL ORDER BY arrival DESC")]


def links_to(sql: Sql, ref: str) -> list[Part]:
    """The places in transcripts, as empty parts. The latest come first."""
    query = (
        "SELECT d.ref, l.start, 0, 0 FROM links l CROSS JOIN documents d ON d.id = l.document"
        " WHERE l.ref = ? ORDER BY arrival DESC LIMIT ?"
    )
    return [checked_part(*row) for row in sql.execute(query, (ref, _MAX_LINKS))]


def _matches(sql: Sql, query: str, within: Range) -> Iterator[int]:
    for shard in within.shards:
        (found,) = sql.execute(f"SELECT json_group_array(rowid) FROM words_{shard:d}(?)", (query,)).fetchone()
        yield from (filterfalse if within.is_all_but else filter)(within.ids.__contains__, reversed(json.loads(found)))
