"""Which part of an original or a transcript is asked for, by `ctxd get` and by `ctxd_get` alike."""

import builtins
import sys

from msgspec import Struct

from ctxd.errors import CtxdError
from ctxd.retrieval import paging, transcript_pages
from ctxd.store import Scope, Store
from ctxd.transcript import form


class Part(Struct, frozen=True, forbid_unknown_fields=True):
    lines: str | int | None = None
    bytes: str | None = None
    turn: str | int | None = None
    grep: str | None = None
    context: int = 0
    pointer: str | None = None
    page: int | None = None

    def described(self, dashes: str = "") -> str:
        choices = ((name, getattr(self, name)) for name in Part.__struct_fields__ if name != "context")
        return " ".join(f"{dashes}{name} {choice}" for name, choice in choices if choice is not None)

    def of(self, data: builtins.bytes, ref: str, store: Store, scope: Scope, max_bytes: int | None) -> paging.Page:
        """With no `max_bytes` nothing is left for another page. Raises CtxdError."""
        is_transcript = form.has_entries(ref, data)
        lines, turns = (None if each is None else str(each) for each in (self.lines, self.turn))
        if is_transcript and lines is None and self.bytes is None and self.pointer is None:
            asked = transcript_pages.Asked(turns, self.grep, self.context, self.page or 1)
            return transcript_pages.page(data, ref, store, scope, asked, is_whole=max_bytes is None)
        if turns is not None or self.page not in (None, 0, 1):
            if is_transcript:
                raise CtxdError("choose turns and pages, or else lines or bytes")
            raise CtxdError(f"{ref} is not a transcript, so it has no turns or numbered pages; ask for lines")
        return paging.page(
            data,
            ref,
            lines=lines,
            byte_range=self.bytes,
            grep=self.grep,
            context=self.context,
            pointer=self.pointer,
            max_bytes=sys.maxsize if max_bytes is None else max_bytes,
        )
