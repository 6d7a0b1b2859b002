"""Answers a model's calls of `ctxd_get` and `ctxd_search`, whether they come over MCP or through a framework."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ctxd.errors import CtxdError
from ctxd.retrieval.media import media_type_of
from ctxd.retrieval.parts import Part
from ctxd.session.ledger import Fetch
from ctxd.store import Scope, Store, names, read_from_first, search_in_turn
from ctxd.store.search import hits as search_hits

PAGE_BYTES = 48_000  # agents cut an MCP result at about 50 KB


class _Get(Part, frozen=True, kw_only=True):
    ref: str


class _Search(Struct, forbid_unknown_fields=True):
    query: str
    limit: Annotated[int, Meta(ge=1, le=search_hits.MAX_HITS)] | None = None


class Retriever(Struct, frozen=True):
    stores: Callable[[], Iterator[Store]]
    count: Callable[[Fetch], None]  # before the answer leaves, since the agent's hook may then tell of it too
    scope: Scope

    def run(self, tool: str | None, arguments: Mapping[str, object]) -> list[str]:
        """The texts of the answer. Raises CtxdError, OSError or msgspec.ValidationError."""
        # Models fill optional arguments with null or "", and quote numbers.
        given = {name: value for name, value in arguments.items() if value not in (None, "")}
        if tool == "ctxd_get":
            return self._get(msgspec.convert(given, _Get, strict=False))
        return self._search(msgspec.convert(given, _Search, strict=False))

    def _get(self, asked: _Get) -> list[str]:
        stores = self.stores()  # it keeps the one that answers open
        store, data = read_from_first(stores, asked.ref, self.scope)
        ref = names.ref_for(asked.ref, data)
        if media_type_of(data) and not asked.bytes:
            raise CtxdError(f"{ref} is an image or a document of {len(data):,} bytes, and not text")
        page = asked.of(data, ref, store, self.scope, PAGE_BYTES)
        self.count(Fetch(route="MCP", size=len(page.body), ref=ref, part=asked.described() or None))
        return list(filter(None, [page.body.decode(errors="replace"), page.more and f"[ctxd: {page.more}]"]))

    def _search(self, asked: _Search) -> list[str]:
        hits = search_in_turn(self.stores(), asked.query, scope=self.scope, limit=asked.limit or search_hits.PAGE_HITS)
        found = search_hits.render(hits, None if asked.limit else search_hits.PAGE_BYTES)
        if hits:
            self.count(Fetch(route="ctxd search", size=len(found.encode()), ref=hits[0].ref, part=asked.query))
        return [found]
