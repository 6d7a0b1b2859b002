"""Words for a person at a terminal."""

import os
import select
import sys
from contextlib import suppress


def printable(text: str) -> str:
    """Text from a tool or a client, with its control characters spelled out so that a terminal obeys none."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def complain(message: str) -> None:
    print(f"ctxd: {printable(message)}", file=sys.stderr)


def cannot_run(program: str, error: OSError, hint: str = "") -> int:
    """Says why, and gives the exit code that a shell would."""
    complain(f"cannot run {program!r}: {error.strerror}{hint}")
    return 127 if isinstance(error, FileNotFoundError) else 126


def size(count: float) -> str:
    for unit in ("B", "KB", "MB"):
        if abs(count) < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} GB"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def write_out(data: bytes) -> None:
    """All of it, at once, even where the parent process has left stdout non-blocking."""
    rest = memoryview(data)
    while rest:
        select.select([], [sys.stdout], [])
        with suppress(BlockingIOError):
            rest = rest[os.write(sys.stdout.fileno(), rest) :]
