"""Bounded reads of the files that agents write: transcripts, and outputs saved whole."""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from itertools import tee
from typing import TypeVar

from anyio import to_thread

from ctxd.formats.fields import Json, string
from ctxd.history import History, Shape
from ctxd.refs import to_text

MAX_SAVED_BYTES = 64 * 2**20
MAX_TAIL_BYTES = 4 * 2**20
_CHUNK_BYTES = 2**17

_Found = TypeVar("_Found")


async def saved_output(path: str) -> str | None:
    """The text of a regular file of this user's; None when there is none, or it is over the limit."""
    return await to_thread.run_sync(_read_whole, path)


async def search_transcript(path: object, search: Callable[[Iterator[Json]], _Found]) -> _Found:
    """Runs `search` over the last rows of a JSONL file, newest first. A file that cannot be read has none."""
    return await to_thread.run_sync(lambda: search(_rows_backwards(string(path), MAX_TAIL_BYTES)))


def history_in(path: object, shape: Shape, messages: Callable[[Iterator[Json]], Iterator[Json]]) -> History:
    """What `messages` makes of a JSONL file's rows, oldest first. Of a file over the limit, only the end is read."""
    rows = reversed(list(_rows_backwards(string(path), MAX_SAVED_BYTES)))
    return History(shape=shape, messages=[json.dumps(message).encode() for message in messages(rows)])


async def search_with_latest_steps(
    path: object,
    search: Callable[[Iterator[Json]], _Found],
    shape: Shape,
    steps: Callable[[Iterator[Json]], Iterable[Json]],
) -> tuple[_Found, History]:
    """What `search` finds, and from the same read the messages that `steps` makes, for the session's transcript."""

    def read(rows: Iterator[Json]) -> tuple[_Found, History]:
        rows, again = tee(rows)
        messages = [json.dumps(message).encode() for message in steps(rows)]
        return search(again), History(shape=shape, messages=messages, want="transcribe", results_seen=True)

    return await search_transcript(path, read)


def _open(path: str, flags: int = 0) -> int | None:
    try:
        if not os.path.isabs(path) or not stat.S_ISREG(os.stat(path).st_mode):
            return None
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | flags)
    except (OSError, ValueError):
        return None


def _read_whole(path: str) -> str | None:
    if (fd := _open(path, os.O_NOFOLLOW)) is None:
        return None
    with open(fd, "rb") as file:
        status = os.fstat(fd)
        if status.st_uid != os.geteuid() or status.st_size > MAX_SAVED_BYTES:
            return None
        return to_text(file.read(status.st_size))


def _rows_backwards(path: str, max_bytes: int) -> Iterator[Json]:
    for line in _lines_backwards(path, max_bytes):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):  # the last row may be half written
            continue
        if isinstance(row, dict):
            yield row


def _lines_backwards(path: str, max_bytes: int) -> Iterator[bytes]:
    if (fd := _open(path)) is None:
        return
    try:
        end = os.fstat(fd).st_size
        floor, rest = max(0, end - max_bytes), b""
        while end > floor:
            start = max(floor, end - _CHUNK_BYTES)
            rest, *lines = (os.pread(fd, end - start, start) + rest).split(b"\n")
            yield from reversed(lines)
            end = start
        if floor == 0:
            yield rest
    finally:
        os.close(fd)
