"""The caller that waits for the work in hand, where it is one that may give up: a hook, or `ctxd run`."""

from collections.abc import Callable
from contextvars import ContextVar

from msgspec import Struct

from ctxd.events import Signal


class Caller(Struct):
    has_left: Callable[[], bool]
    signals: list[Signal] = []  # that are on their way to it


current: ContextVar[Caller | None] = ContextVar("caller", default=None)
