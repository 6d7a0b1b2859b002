"""Keeps a write that was under way from bringing back what `purge` or `forget` has removed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from ctxd.errors import StoreError
from ctxd.scoped import set_to

_known_in = ContextVar("generation", default="")


def as_of(generation: str) -> AbstractContextManager[None]:
    """Originals and transcripts written meanwhile are refused once the store has left this generation."""
    return set_to(_known_in, generation)


def refuse_outdated(current: Callable[[], str]) -> None:
    """Call it with the index's lock held, which `purge` waits for."""
    if (known_in := _known_in.get()) and current() not in (known_in, ""):
        raise StoreError("the store was purged or made to forget meanwhile")
