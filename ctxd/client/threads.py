"""Runs the blocking client's short round trips from async code."""

from collections.abc import Callable
from functools import partial
from typing import ParamSpec, TypeVar

import anyio.to_thread

_P = ParamSpec("_P")
T = TypeVar("T")


async def in_thread(step: Callable[_P, T], *args: _P.args, **kwargs: _P.kwargs) -> T:
    """A cancelled step ends by itself within the deadline, and any signal that it causes is still kept."""
    return await anyio.to_thread.run_sync(partial(step, *args, **kwargs), abandon_on_cancel=True)
