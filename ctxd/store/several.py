"""Reading and searching several stores in turn: a sandbox's standby, the configured one and the daemon's."""

from collections.abc import Iterable

from ctxd.errors import StoreError
from ctxd.store.scope import Scope
from ctxd.store.search.hits import Hit
from ctxd.store.store import Store


def read_from_first(stores: Iterable[Store], name: str, scope: Scope) -> tuple[Store, bytes]:
    """The first store that has the original, and that; the last one's error is raised."""
    errors = []
    for store in stores:
        try:
            return store, store.read(name, scope)
        except StoreError as error:
            errors.append(error)
    raise errors[-1]


def search_in_turn(stores: Iterable[Store], words: str, *, scope: Scope, limit: int) -> list[Hit]:
    """The hits of each store after those of the one before, and each text once."""
    hits: dict[str, Hit] = {}
    for store in stores:
        for hit in store.search(words, scope=scope, limit=limit):
            hits.setdefault(hit.text, hit)
        if len(hits) >= limit:
            break
    return list(hits.values())[:limit]
