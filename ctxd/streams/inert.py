"""Skips the frames that mean nothing to any dialect. Of a run of such frames, only the first two are decoded.

It goes line by line, so it need not know the framing: several inert `data:` lines in one frame are not JSON.
"""

import re

import msgspec

from ctxd.streams.reader import is_inert
from ctxd.streams.runs import HEAD, Runs

MAX_JUDGED_BYTES = 4096  # a larger frame is left to the Reader, and so not decoded twice

# The fewer values may differ, the faster the match.
_USUAL_RUNS = Runs(
    rb"text|thinking|content|reasoning|reasoning_content|delta|response"
    rb'|obfuscation|sequence_number|uuid|created_at|id(?=": ?"evt_)'
)
_ANY_RUNS = Runs(rb'(?!type"|object")\w++', same_head=False)
_FRAME = re.compile(rb"%s([^\r\n]{0,%d}+)[\r\n]*+" % (HEAD, MAX_JUDGED_BYTES + 1))
_decode = msgspec.json.Decoder(dict).decode


def first_of_interest(block: bytes, start: int) -> int:
    """An offset within the first frame from `start` on that may matter, or -1. `block` holds whole frames."""
    previous = None
    while start < len(block) and (line := _FRAME.match(block, start)):
        if not (payload := line[1]):
            start = line.end()
            continue
        try:
            frame = _decode(payload) if len(payload) <= MAX_JUDGED_BYTES else None
        except (ValueError, RecursionError):
            frame = None
        if frame is None or not is_inert(frame):
            return line.start(1)
        run = None
        if frame.keys() == previous:
            run = _USUAL_RUNS.match(block, start, payload) or _ANY_RUNS.match(block, start, payload)
        start, previous = (run or line).end(), frame.keys()
    return -1
