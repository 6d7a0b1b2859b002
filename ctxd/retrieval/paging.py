"""One bounded page of an original, and how to read on. Following that advice always advances and skips nothing."""

import json
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise

from msgspec import Struct

from ctxd.errors import CtxdError
from ctxd.refs import PAGE_BYTES
from ctxd.retrieval import grep as grep_program
from ctxd.retrieval.pointer import value_at
from ctxd.text import ESCAPE

NO_MATCH = "no line matches"
MAX_CONTEXT_LINES = 1000
MAX_PATTERN_CHARS = 10_000
_RANGE = re.compile(r"\s*([0-9]{1,18})?\s*(?:(:|-|–|,|\.\.)\s*([0-9]{1,18})?)?\s*")
_COUNTED_BYTES = 2**14


class Page(Struct, frozen=True):
    body: bytes
    more: str | None = None


class Stretch(Struct, frozen=True):
    """Of a file, to look for a pattern in."""

    data: bytes
    line: int
    offset: int
    max_bytes: int  # of its rows


def page(
    data: bytes,
    ref: str,
    *,
    lines: str | None = None,
    byte_range: str | None = None,
    grep: str | None = None,
    context: int = 0,
    pointer: str | None = None,
    max_bytes: int = PAGE_BYTES,
) -> Page:
    """The pointer applies first, then the lines or bytes, then the pattern."""
    if lines is not None and byte_range is not None:
        raise CtxdError("choose lines or bytes, not both")
    command = ["ctxd", "get", ref]
    if pointer is not None:
        data = value_at(data, pointer)
        command += ["--pointer", pointer]
    start, end = _byte_span(data, byte_range) if byte_range is not None else _line_span(data, lines)
    if grep is not None:
        command += [f"--grep={grep}", *(["--context", str(context)] if context else [])]
        stretch = Stretch(data[start:end], _line_at(data, start), start, max_bytes)
        ((body, resume),) = matches([stretch], grep, context, max_bytes)
        stop = end if resume is None else resume
    else:
        stop = _page_end(data, start, end, max_bytes)
        body = data[start:stop]
    if stop == end:
        return Page(body, NO_MATCH if grep is not None and not body else None)
    if data[stop - 1] == ord("\n") and byte_range is None:
        line, last = _line_at(data, stop), _line_at(data, end - 1)
        shown, rest = f"line {line - 1:,} of {_line_at(data, len(data) - 1):,}", ["--lines", f"{line}:{last}"]
    else:
        shown, rest = f"byte {stop - 1:,} of {len(data):,}", ["--bytes", f"{stop}:{end - 1}"]
    return Page(body, f"this page ends at {shown}; read on with: {shlex.join(command + rest)}")


def bounds(text: str, what: str, example: str) -> tuple[int | None, int | None]:
    """Both ends are included, as in the gaps of a summary. None is an open end."""
    match = _RANGE.fullmatch(text)
    if not match or not any(match.groups()) or (match[2] == "-" and not match[1]):
        raise CtxdError(f"{text[:100]!r} is not a range of {what}; write it as {example}")
    first, last = (None if digits is None else int(digits) for digits in match.group(1, 3))
    if first is not None and last is not None and last < first:
        raise CtxdError(f"the range {first}:{last} ends before it starts")
    return first, last if match[2] else first


def _byte_span(data: bytes, text: str) -> tuple[int, int]:
    first, last = bounds(text, "bytes", "0:4095")
    if first and first >= len(data):
        raise CtxdError(f"byte {first:,} is past the end: there are {len(data):,}, counted from 0")
    return first or 0, len(data) if last is None else min(last + 1, len(data))


def _line_span(data: bytes, text: str | None) -> tuple[int, int]:
    if text is None:
        return 0, len(data)
    first, last = bounds(text, "lines", "120:180")
    if 0 in (first, last):
        raise CtxdError("lines count from 1")
    first = first or 1
    start = _skip_lines(data, 0, first - 1)
    if start == len(data) and first > 1:
        raise CtxdError(f"line {first:,} is past the end: the last is {_line_at(data, len(data) - 1):,}")
    return start, len(data) if last is None else _skip_lines(data, start, last - first + 1)


def _skip_lines(data: bytes, offset: int, count: int) -> int:
    while offset < len(data) and (within := data.count(b"\n", offset, offset + _COUNTED_BYTES)) < count:
        offset, count = offset + _COUNTED_BYTES, count - within
    if offset >= len(data):
        return len(data)
    for _ in range(count):
        offset = data.index(b"\n", offset) + 1
    return offset


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def _page_end(data: bytes, start: int, end: int, max_bytes: int) -> int:
    """After the last whole line that fits, or else the last whole character."""
    limit = start + max(1, max_bytes)
    if end <= limit:
        return end
    if (newline := data.rfind(b"\n", start, limit)) >= 0:
        return newline + 1
    return next((at for at in range(limit, max(start, limit - 4), -1) if data[at] & 0xC0 != 0x80), limit)


def matches(stretches: Sequence[Stretch], pattern: str, context: int, max_bytes: int) -> list[tuple[bytes, int | None]]:
    """For each, its rows and any offset at which they stop short. Room or time may run out before the last."""
    if not 0 <= context <= MAX_CONTEXT_LINES:
        raise CtxdError(f"the context must be from 0 to {MAX_CONTEXT_LINES:,} lines")
    if len(pattern) > MAX_PATTERN_CHARS:
        raise CtxdError(f"a pattern may have at most {MAX_PATTERN_CHARS:,} characters")
    texts = [(len(each.data), each.line, each.offset, each.max_bytes) for each in stretches]
    request = {"pattern": pattern, "context": context, "max_bytes": max_bytes, "texts": texts, "escape": ESCAPE.pattern}
    try:
        done = subprocess.run(
            [sys.executable, "-I", "-S", grep_program.__file__],
            input=b"".join([json.dumps(request).encode(), b"\n", *(each.data for each in stretches)]),
            capture_output=True,
            timeout=grep_program.DEADLINE_S,
            check=True,
        )
    except subprocess.TimeoutExpired:
        raise CtxdError(
            f"the pattern took more than {grep_program.DEADLINE_S} s and was stopped; simplify it or narrow the range"
        ) from None
    except (subprocess.CalledProcessError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else f"exit status {error.returncode}"
        raise CtxdError(f"the pattern could not be run ({cause})") from None
    head, _, body = done.stdout.partition(b"\n")
    reply = json.loads(head)
    if "error" in reply:
        raise CtxdError(f"{pattern[:200]!r} is not a regular expression: {reply['error']}")
    spans = pairwise(accumulate(reply["sizes"], initial=0))
    return [(body[start:end], resume) for (start, end), resume in zip(spans, reply["resumes"], strict=True)]
