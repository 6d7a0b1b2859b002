"""The content-addressed store: originals as plain files, with an index, search and a remote copy."""

from ctxd.store.records import Settled
from ctxd.store.scope import Scope
from ctxd.store.search.hits import Hit
from ctxd.store.several import read_from_first, search_in_turn
from ctxd.store.store import Store, StoreStats

__all__ = ["Hit", "Scope", "Settled", "Store", "StoreStats", "read_from_first", "search_in_turn"]
