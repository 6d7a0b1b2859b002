import os
import unicodedata

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxd.matching.query import parse
from ctxd.store import Hit, Scope
from ctxd.store.search import parts, word_index
from ctxd.store.search.finding import Search
from ctxd.store.search.hits import render
from ctxd.store.search.lookup import all_but, best
from tests.store.samples import finish, log, run_sql

LINES = [
    "starting",
    "\x1b[31mFAILED\x1b[0m tests/api/test_foo-bar.py::test_login\r",
    "java.net.HttpConnectTimeoutException: gave up",
    "데이터베이스 연결이 거부되었습니다",
    "エラー:ファイルが見つかりません",
    "数据库连接超时了",
    "Größe überschritten",
    'syntax: a NOT "b" OR (c*)',
]


@pytest.fixture
def indexed_only(monkeypatch):
    """So that a scan cannot hide what the index misses."""
    monkeypatch.setattr(Search, "_scanned", lambda self, found: [])


def places(hits):
    return [(hit.ref, hit.line) for hit in hits]


@pytest.mark.parametrize(
    ("query", "line"),
    [
        ("failed", 2),
        ("api/test_foo-bar.py::test_login", 2),
        ("'foo-bar.py',", 2),
        ("timeout", 3),
        ("ConnectTimeout", 3),
        ("httpconnect", 3),
        ("연결 거부", 4),
        (unicodedata.normalize("NFD", "거부"), 4),
        ("ファイル", 5),
        ("连接超时", 6),
        ("了", 6),
        ("GRÖSSE", 7),
        ('NOT "b" OR (c*', 8),
    ],
)
def test_the_index_finds_paths_identifiers_and_unspaced_scripts(store, indexed_only, query, line):
    ref = store.put("\n".join(LINES).encode())
    store.put(log("other").replace("failed", "").encode())
    assert places(store.search(query)) == [(ref, line)]


@pytest.mark.parametrize(("query", "line"), [("::", 2), ("arting", 1)])
def test_what_the_index_cannot_know_is_scanned_for(store, query, line):
    ref = store.put("\n".join(LINES).encode())
    assert places(store.search(query))[0] == (ref, line)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters() | st.sampled_from("\"'*^-+:(){}\0\ud83d "), max_size=30))
def test_any_text_is_a_query_that_fts5_accepts(store, query):
    store.put("\n".join(LINES).encode())
    assert all(1 <= hit.line <= len(LINES) for hit in store.search(query))
    terms = parse(query).terms
    assert len(store.search_index.database.read(lambda sql: best(sql, terms, all_but(sql, set()), 5))) <= 1


def test_lines_with_every_word_shut_out_the_rest_and_a_phrase_comes_first(store):
    ref = store.put(b"connection made\nrefused a new connection\nconnection refused\n", tool="bash")
    assert store.search("connection refused") == [
        Hit(ref, 3, "connection refused", "bash"),
        Hit(ref, 2, "refused a new connection", "bash"),
    ]


def test_without_such_a_line_the_rare_word_leads(store):
    rare = store.put(b"a segfault here\n")
    store.put(log("noise").encode())
    assert places(store.search("compiled segfault"))[0] == (rare, 1)


def test_one_long_log_does_not_crowd_out_the_others(store):
    short = store.put(b"compiled once\n")
    store.put(log("long", 5000).encode())
    hits = store.search("compiled", limit=5)
    assert len(hits) == 5
    assert short in {hit.ref for hit in hits}


def test_a_session_sees_only_what_passed_through_it(store):
    shared = store.put(b"needle shared\n", session="a")
    store.put(b"needle shared\n", session="b")
    own = store.put(b"needle own\n", session="b")
    assert {hit.ref for hit in store.search("needle", scope=Scope(session="a"))} == {shared}
    assert {hit.ref for hit in store.search("needle", scope=Scope(session="b"))} == {shared, own}


def test_line_numbers_hold_across_parts(store, indexed_only):
    ref = store.put(log("big", 9000).encode())
    assert places(store.search("module_8765.c")) == [(ref, 8766)]


@pytest.mark.parametrize("shift", [-300, -100, -3, 0])
def test_a_word_at_a_cut_in_a_huge_line_is_found_once_and_clipped(store, indexed_only, shift):
    store.put(b"one\n" + b"." * (parts.PART_BYTES + shift) + b"needle" + b"." * 50_000)
    (hit,) = store.search("needle")
    assert (hit.line, "needle" in hit.text, len(hit.text) <= 520) == (2, True, True)


def test_a_store_that_cannot_be_indexed_is_scanned(store):
    ref = store.put(b"one\nneedle\n")
    os.mkdir(store.search_index.database.path)
    assert places(store.search("needle")) == [(ref, 2)]


def test_the_index_forgets_evicted_originals_and_keeps_the_rest(open_store, indexed_only, monkeypatch):
    store = open_store(role="gc")
    monkeypatch.setattr(word_index, "SHARD_BYTES", 100_000)
    refs = [store.put(log(f"job{n}x").encode()) for n in range(30)]
    finish(store.maintain)
    store.touch(refs[::10])
    store.settings = msgspec.structs.replace(store.settings, max_mb=0.075)
    finish(store.maintain)
    assert {hit.ref for hit in store.search("failed to link")} == set(refs[::10])
    assert run_sql(store.search_index.database.path, "SELECT count(*) FROM documents") == [(3,)]
    assert run_sql(store.search_index.database.path, "SELECT count(*) FROM parts") <= [(4 * 3,)]
    assert store.search("job1x") == []
    again = store.put(log("job1x").encode())
    assert places(store.search("job1x failed")) == [(again, 401)]


def test_rendered_hits_cannot_steer_a_terminal_or_forge_a_row():
    text = render([Hit("a" * 20, 3, "x\x1b]0;title\x07\x9b\ry", "tool\n\ud83d")])
    assert [row.isprintable() for row in text.split("\n")] == [True, True]
    assert text.startswith("a" * 20 + ":3: [tool ] x")
    assert text.endswith(f"ctxd get {'a' * 20} --lines 1:13")
