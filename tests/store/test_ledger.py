"""What a cut asks of the store: batches, and each session's ledger."""

import os

import pytest

from ctxd.errors import StoreError
from ctxd.refs import ref_of
from ctxd.store import Settled, ledger
from tests.store.samples import kilobyte, on_disk


def test_a_batch_gives_a_ref_for_each_item_in_order(store):
    store.put(kilobyte(7))
    texts = [kilobyte(n % 40) for n in range(50)]
    refs = store.put_many([(text, "bash") for text in texts], session="s")
    assert refs == [ref_of(text) for text in texts]
    assert [store.read(ref) for ref in refs] == texts
    assert (store.stats().originals, os.listdir(store.files.incoming)) == (40, [])
    assert store.put_many([], session="s") == []


def test_a_batch_never_evicts_part_of_itself(open_store):
    store = open_store(max_mb=1)
    store.put(os.urandom(600_000), session="s")
    refs = store.put_many([(os.urandom(100_000), None) for _ in range(6)], session="s")
    assert on_disk(store) == set(refs)
    with pytest.raises(StoreError, match="cannot fit"):
        store.put_many([(os.urandom(100_000), None) for _ in range(11)], session="s")
    assert on_disk(store) == set(refs)


def test_first_answers_are_read_together(store):
    store.settle("s", "a", "ref", "short")
    store.settle("s", "b", "ref", None)
    found = store.settled_many("s", [("a", "ref"), ("b", "ref"), ("c", "ref")])
    assert found == {("a", "ref"): Settled("short"), ("b", "ref"): Settled(None)}


def test_the_first_entry_for_a_key_wins_and_the_newest_stay(open_store):
    one, two = open_store(), open_store()
    assert one.keep_entry("s", "cut", "z", b"first", keep=2) == two.keep_entry("s", "cut", "z", b"", keep=2) == b"first"
    one.keep_entry("other", "cut", "z", b"theirs", keep=2)
    for key in ("y", "x"):
        one.keep_entry("s", "cut", key, key.encode(), keep=2)
    assert two.entry_keys("s", "cut") == ["y", "x"]
    assert [two.entry("s", "cut", key) for key in "xz"] == [b"x", None]
    assert two.entry("other", "cut", "z") == b"theirs"


def test_appended_entries_keep_their_order_within_a_bound(store, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_APPENDED", 3)
    first = [("s", "shown", b"1"), ("s", "fetch", b"f"), ("t", "shown", b"t"), ("s", "shown", b"2")]
    store.save_records("session", {}, entries=first)
    store.save_records("session", {"s": b"{}"}, entries=[("s", "shown", b"2"), ("s", "shown", b"3")])
    assert store.entries("s", "shown") == [b"2", b"2", b"3"]
    assert (store.entries("s", "fetch"), store.entries("t", "shown")) == ([b"f"], [b"t"])
