"""Skips the frames that mean nothing to any dialect, decoding few of them.

Token deltas come in runs that differ in a value or two. One frame of a run is decoded and judged; a regex with
back-references then passes over all that repeat its bytes around those values.

It goes line by line, so it need not know the framing: several inert `data:` lines in one frame are not JSON.
"""

import re

import msgspec

from ctxd.streams.reader import is_inert

MAX_JUDGED_BYTES = 4096  # a larger frame is left to the Reader, and so not decoded twice

# A possessive group must be atomic too: before 3.11.5, Python kept what its failed last round had matched.
_HEAD = rb"(?>(?:event:|id:|retry:|:)[^\r\n]*+|[\r\n]++)*+(?>data: ?)?+"
_PLAIN = rb"[ !#-\[\]-\x7f]*+"
_STRING = rb'"%s(?>(?:\\["\\/bfnrtu]|[\xc2-\xf4][\x80-\xbf]++)%s)*+"' % (_PLAIN, _PLAIN)
_SCALAR = rb"(?:%s|\d++)" % _STRING


def _run_pattern(keys: bytes, max_values: int, *, same_head: bool) -> re.Pattern[bytes]:
    """A frame, then every frame that equals it but for its first few strings or numbers under `keys`.

    Each group captures the first frame's bytes up to such a value, and the last group the rest of the frame.
    """
    skipped, kept = (b"", _HEAD) if same_head else (_HEAD, b"")
    up_to_value = rb'(?>(?:[^"\r\n]*+")+?(?:%s)": ?(?=["0-9]))' % keys
    first = again = b""
    for group in range(max_values, 1, -1):
        first = rb"(?:(%s)%s%s)?" % (up_to_value, _SCALAR, first)
        again = rb"(?(%d)\%d%s%s)" % (group, group, _SCALAR, again)
    first = rb"%s(?>(%s%s)%s%s)([^\r\n]*+[\r\n]++)" % (skipped, kept, up_to_value, _SCALAR, first)
    return re.compile(rb"%s(?>%s\1%s%s\%d)++" % (first, skipped, _SCALAR, again, max_values + 1))


_USUALLY_VARYING = (
    rb"text|thinking|content|reasoning|reasoning_content|delta|response"
    rb'|obfuscation|sequence_number|uuid|created_at|id(?=": ?"evt_)'
)
# The fewer values may differ, the faster the run. A key with an escape in it is never matched, so never varies.
_RUNS = (
    _run_pattern(_USUALLY_VARYING, 3, same_head=True),
    _run_pattern(rb'(?!type"|object")\w++', 10, same_head=False),
)
_FRAME = re.compile(rb"%s([^\r\n]{0,%d}+)[\r\n]*+" % (_HEAD, MAX_JUDGED_BYTES + 1))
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
            run = next(filter(None, (pattern.match(block, start) for pattern in _RUNS)), None)
        start, previous = (run or line).end(), frame.keys()
    return -1
