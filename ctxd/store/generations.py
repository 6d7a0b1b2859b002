"""Keeps a write that was under way from bringing back what `purge` or `forget` has removed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ctxd.errors import StoreError

_known_in = ContextVar("generation", default="")


@contextmanager
def as_of(generation: str) -> Iterator[None]:
    """Originals and transcripts written meanwhile are refused once the store has left this generation."""
    before = _known_in.set(generation)
    try:
        yield
    finally:
        _known_in.reset(before)


def refuse_outdated(current: Callable[[], str]) -> None:
    """Call it with the index's lock held, which `purge` waits for."""
    if (known_in := _known_in.get()) and current() not in (known_in, ""):
        raise StoreError("the store was purged or made to forget meanwhile")
