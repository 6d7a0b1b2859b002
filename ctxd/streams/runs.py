"""Finds a run: frames that equal the first of them but for a few strings or numbers, as token deltas do.

Back-references compare each frame with the first, so a whole run is checked in one call, and none of it is decoded.
"""

import re
import sys
from functools import cache

# What may come before a payload: lines of SSE that hold no data, and the name of the `data` field.
HEAD = rb"(?>(?:event:|id:|retry:|:)[^\r\n]*+|[\r\n]++)*+(?>data: ?)?+"

# Before 3.11.5, a possessive repeat kept what its failed last round had matched, unless its group was atomic too.
_GROUP = b"(?:" if sys.version_info >= (3, 11, 5) else b"(?>"
_PLAIN_TEXT = rb"[ !#-\[\]-\x7f]*+"
TEXT = rb'%s%s(?:\\["\\/bfnrtu]|[\xc2-\xf4][\x80-\xbf]++)%s)*+' % (_PLAIN_TEXT, _GROUP, _PLAIN_TEXT)
_NUMBER = rb"[0-9]++"
_EITHER = rb'(?:"%s"|%s)' % (TEXT, _NUMBER)
_MAX_VALUES = 10
_MAX_TYPED_VALUES = 4  # a pattern that knows which values are strings is faster, but each mix must be compiled


class Runs:
    """Runs in which the values of the keys that match `keys` may vary. A key with an escape in it never matches."""

    def __init__(self, keys: bytes, *, same_head: bool = True) -> None:
        self._key = rb'(?:%s)": ?(?=["0-9])' % keys
        self._same_head = same_head
        self._opening_quotes = re.compile(rb'"%s("?)' % self._key).findall

    def match(self, block: bytes, start: int, payload: bytes) -> re.Match[bytes] | None:
        """`payload` is valid JSON, and that of the frame at `start`. The group `tail` is the end of that frame."""
        values = tuple(TEXT if quote else _NUMBER for quote in self._opening_quotes(payload)[:_MAX_VALUES])
        if len(values) > _MAX_TYPED_VALUES:
            values = (_EITHER,) * len(values)
        return _pattern(self._key, values, self._same_head).match(block, start) if values else None


@cache
def _pattern(key: bytes, values: tuple[bytes, ...], same_head: bool) -> re.Pattern[bytes]:
    """Each group captures the first frame's bytes up to a value, and the last group the rest of that frame."""
    skipped, kept = (b"", HEAD) if same_head else (HEAD, b"")
    first = again = skipped
    for group, value in enumerate(values, 1):
        quote = b'"' if value == TEXT else b""
        first += rb'(%s(?>(?:[^"\r\n]*+")+?%s)%s)%s' % (kept if group == 1 else b"", key, quote, value)
        again += rb"\%d%s" % (group, value)
    first += rb"(?P<tail>[^\r\n]*+[\r\n]++)"
    again = b"%s%s(?P=tail))" % (_GROUP, again)
    plain = again.replace(TEXT, _PLAIN_TEXT)  # most tokens need no escape, and a loop that looks for none is faster
    return re.compile(b"%s(?>%s++%s?+|%s)++" % (first, plain, again, again))
