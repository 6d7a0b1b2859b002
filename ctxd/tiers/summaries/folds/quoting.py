"""JSON that cannot be parsed, because it is cut off or printed as a string in a string: without padding and escapes."""

import re

from ctxd.tiers.summaries.folds import json, padding
from ctxd.tiers.summaries.json.source import parse

_MAX_LEVELS = 3
_MAX_OUTSIDE_BYTES = 300  # on either side of the string
_MIN_ESCAPES = 20
_CAPTION = b"[the string that opens here follows, unescaped]"
_END = b"[end of the string]"
_STRINGS = {
    quote: re.compile(rb"%s((?>[^%s\\\n]++|\\.)*+)(\\?\Z|%s)" % (quote, quote, quote), re.DOTALL)
    for quote in (b'"', b"'")
}
_QUOTE = re.compile(rb"[\"']")
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)
_UNESCAPED = {b"n": b"\n", b"t": b"\t", b"\\": b"\\", b'"': b'"', b"'": b"'", b"/": b"/"}
_OPENS_JSON = re.compile(rb'\s*(?:\[\s*)*\{\s*"[^"\n]*"\s*:')
_LITERAL = re.compile(rb"true|false|null|NaN")
_STRING_OR_SPACE = re.compile(rb'("(?>[^"\\\n]++|\\.)*+"?)|(?<=[\[{:,])\s++|\s++(?=[\]}])')


def may_fold(data: bytes) -> bool:
    return bool(_OPENS_JSON.match(data) or _long_string(data))


def fold(text: bytes, level: int = 0) -> bytes:
    source = parse(text) if level else None
    if source and not source.wrapper() and (lines := json.fold(source, len(text))):
        return b"\n".join(lines)
    if _is_json(text):
        text = _STRING_OR_SPACE.sub(rb"\1", text)
    elif level:
        text = b"\n".join(padding.fold(lines := text.split(b"\n")) or lines)
    string = _long_string(text) if level < _MAX_LEVELS else None
    if not string or string[1].count(b"\\") < _MIN_ESCAPES:
        return text
    inner = _ESCAPE.sub(lambda escape: _UNESCAPED.get(escape[1], escape[0]), string[1])
    after = text[string.start(2) :]
    parts = [text[: string.start(1)], _CAPTION, fold(inner, level + 1), *([_END, after] if after else [])]
    return b"\n".join(parts)


def _is_json(text: bytes) -> bool:
    """Not so if it has comments, or a gap in its middle after which strings cannot be told from the rest."""
    if not _OPENS_JSON.match(text):
        return False
    outside = _LITERAL.sub(b"", _STRING_OR_SPACE.sub(b"", text)).translate(None, b"[]{}:,0123456789.eE+- \t\n")
    return len(outside) <= len(b"fals")


def _long_string(text: bytes) -> re.Match[bytes] | None:
    """A string that is all but the whole of the text."""
    at = 0
    while quote := _QUOTE.search(text, at, _MAX_OUTSIDE_BYTES):
        string = _STRINGS[quote[0]].match(text, quote.start())
        if string and len(string[0]) > _MAX_OUTSIDE_BYTES and string.end() >= len(text) - _MAX_OUTSIDE_BYTES:
            return string
        at = string.end() if string else quote.end()
    return None
