"""A store that one process uses and then deletes, as a replay does. Its originals need no sync, index or eviction."""

from collections.abc import Sequence

from ctxd.refs import ref_of
from ctxd.store import transcripts
from ctxd.store.files import append, explained, make_private_folder
from ctxd.store.store import Store
from ctxd.store.transcripts import Growth, Version


class ScratchStore(Store):
    def put_many(self, items: Sequence[tuple[bytes, str | None]], *, session: str | None) -> list[str]:
        refs = [ref_of(data) for data, _ in items]
        with explained(f"write to {self.files.root}"):
            make_private_folder(self.files.originals)
            for ref, (data, _) in zip(refs, items, strict=True):
                if not self.files.has(ref):
                    append(self.path(ref), data, create=True)
        return refs

    def extend(self, growth: Growth, *, synced: bool) -> Version | None:
        with explained(f"write to {self.files.root}"):
            return transcripts.extend(self.files, growth)
