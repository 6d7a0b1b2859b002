"""The tools with which a model that has no shell follows links. Their docstrings are written for the model."""

from argparse import Namespace
from functools import partial

import msgspec

from ctxd.cli import stores
from ctxd.errors import CtxdError
from ctxd.mcp.tools import Stores


def ctxd_get(
    ref: str,
    lines: str | None = None,
    grep: str | None = None,
    context: int = 0,
    pointer: str | None = None,
    bytes: str | None = None,
) -> str:
    """Read a text that ctxd shortened or set aside, or a part of it, instead of running the tool again.

    Where a text says `ctxd get REF --lines A:B`, call this with the same values.

    Args:
        ref: The ref or path that the summary gives
        lines: A:B, counted from 1, both included
        grep: Only the lines that match this regular expression, numbered
        context: Lines around each match
        pointer: A JSON pointer, such as /items/0
        bytes: A:B, offsets from 0, for very long lines
    """
    return _answer("ctxd_get", None, ref=ref, lines=lines, grep=grep, context=context, pointer=pointer, bytes=bytes)


def ctxd_search(query: str) -> str:
    """Search all that ctxd shortened or set aside. Gives the best lines as REF:LINE: TEXT.

    Args:
        query: Words to look for, as written
    """
    return _answer("ctxd_search", None, query=query)


def search_in(session: str, query: str) -> str:
    """One program may serve many people, so an adapter's model searches only its own conversation."""
    return _answer("ctxd_search", session, query=query)


def _answer(tool: str, session: str | None, **arguments: object) -> str:
    """An error is text too: the model can mend a wrong ref, while an exception would end the run."""
    readable = partial(stores.to_read, Namespace(config=None, socket=None, store=None))
    try:  # a fetch is counted when its result reaches the daemon
        return "\n".join(Stores(readable, lambda _: None, session).run(tool, arguments))
    except (CtxdError, OSError, msgspec.ValidationError) as error:
        return f"[ctxd: {error}]"
