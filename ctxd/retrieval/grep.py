"""One page of the lines that match a pattern. A regex cannot be interrupted, so this runs as a process of its own.

It takes a JSON request on its first line of input and the texts after it, and answers likewise. It imports nothing of
ctxd, so that it starts at once.
"""

import io
import json
import re
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator

DEADLINE_S = 5
MAX_LINE_BYTES = 1000  # of a longer line, only the surroundings of each match are shown
_PAUSE_AFTER_S = 3  # a pattern that is merely slow gets a shorter page
_AROUND_CHARS = 150


Row = tuple[int, bytes]  # the offset to resume from if it is not printed, and its text


def _rows(
    text: bytes, pattern: re.Pattern[str], escape: re.Pattern[str], context: int, first_line: int, offset: int
) -> Iterator[Row]:
    """An empty row only reports progress."""
    before: deque[Row] = deque(maxlen=context)
    after = printed = 0
    for number, raw in enumerate(io.BytesIO(text), first_line):
        bare = raw.removesuffix(b"\n").removesuffix(b"\r")
        line = bare.decode("utf-8", "surrogateescape")
        # The pattern may have been copied from a summary, which shows no colours.
        if pattern.search(line) or ("\x1b" in line and pattern.search(escape.sub("", line))):
            if context and printed and number - len(before) > printed + 1:
                yield before[0][0] if before else offset, b"--\n"
            yield from before
            before.clear()
            if len(bare) <= MAX_LINE_BYTES:
                yield offset, b"%d:%b\n" % (number, bare)
            else:
                yield from _excerpts(line, pattern, number, offset)
            after, printed = context, number
        elif after:
            yield offset, _context_row(number, bare)
            after, printed = after - 1, number
        else:
            if context:
                before.append((offset, _context_row(number, bare)))
            if number % 64 == 0:
                yield before[0][0] if before else offset, b""
        offset += len(raw)


def _context_row(number: int, bare: bytes) -> bytes:
    if len(bare) > MAX_LINE_BYTES:
        bare = (bare[:_AROUND_CHARS].decode("utf-8", "ignore") + "…").encode()
    return b"%d-%b\n" % (number, bare)


def _excerpts(line: str, pattern: re.Pattern[str], number: int, offset: int) -> Iterator[Row]:
    shown, shown_bytes = 0, offset
    match = pattern.search(line) or re.match("", line)  # the line's start, if only its colourless form matches
    while match and shown < len(line):
        start = max(shown, match.start() - _AROUND_CHARS)
        end = min(match.end(), match.start() + _AROUND_CHARS) + _AROUND_CHARS
        following = pattern.search(line, max(match.start() + 1, min(match.end(), end)))
        while following and following.end() <= min(end, len(line)) and following.start() < len(line):
            following = pattern.search(line, max(following.start() + 1, following.end()))
        if following and following.start() < end:
            end = following.start()  # a match that would be cut in two begins the next excerpt
        excerpt = line[start:end].encode("utf-8", "surrogateescape")
        at = shown_bytes + len(line[shown:start].encode("utf-8", "surrogateescape"))
        row = b"%d:[bytes %d:%d] %b\n" % (number, at, at + len(excerpt) - 1, excerpt)
        yield at if shown else offset, row
        match, shown, shown_bytes = following, end, at + len(excerpt)


def _main() -> None:
    signal.alarm(DEADLINE_S + 1)  # ends this process even if its parent is gone
    pause_at = time.monotonic() + _PAUSE_AFTER_S
    request = json.loads(sys.stdin.buffer.readline())
    try:
        pattern = re.compile(request["pattern"])
    except (re.error, RecursionError, OverflowError) as error:
        print(json.dumps({"error": str(error)}))
        return
    escape, bodies, resumes, room = re.compile(request["escape"]), [], [], request["max_bytes"]
    for size, line, start, max_bytes in request["texts"]:
        body, resume = bytearray(), None
        for offset, row in _rows(sys.stdin.buffer.read(size), pattern, escape, request["context"], line, start):
            full = body and len(body) + len(row) > max_bytes
            if offset > start and (full or time.monotonic() > pause_at):
                resume = offset
                break
            body += row
        bodies.append(body)
        resumes.append(resume)
        if (room := room - len(body)) <= 0 or time.monotonic() > pause_at:
            break
    head = json.dumps({"sizes": [len(body) for body in bodies], "resumes": resumes})
    sys.stdout.buffer.write(head.encode() + b"\n" + b"".join(bodies))


if __name__ == "__main__":
    _main()
