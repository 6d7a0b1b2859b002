"""Lines that begin with a file's path: search hits, the lines around them, and diagnostics."""

import re
from typing import NamedTuple

# A path has no space, unless it ends in a suffix and a line number follows.
_NUMBERED = re.compile(
    rb"((?:[A-Z]:)?[^\s:\"'(\[{<](?:[^\s:\"(]{0,400}|[^\t:\"(]{0,400}?\.\w{1,8}))(?::(?=\d{1,9}:)|(?=\(\d+,\d+\): ))"
)
_UNNUMBERED = re.compile(rb"((?:[A-Z]:)?[^\s:\"'(\[{<]{1,400}+)(?=:(?!:|//))")
_CONTEXT = re.compile(rb"([^\s:\"]{1,400}?\.\w{1,8})-(?=\d{1,9}-)")
_NAMED_LIKE_A_FILE = re.compile(rb"/|\.[A-Za-z]\w{0,9}$|^[A-Z][a-z]+file$")


class Hit(NamedTuple):
    path: bytes
    rest: bytes  # `12:text`, `13-text`, `:text` or `(12,5): text`
    is_context: bool


def hit_in(line: bytes) -> Hit | None:
    context = _CONTEXT.match(line)
    found = _NUMBERED.match(line) or _UNNUMBERED.match(line)
    if context and not (found and found.end(1) < context.end(1)):
        return Hit(context[1], line[context.end() :], True)
    if found and _NAMED_LIKE_A_FILE.search(found[1]) and not found[1][:4].isdigit():
        return Hit(found[1], line[found.end() :], False)
    return None
