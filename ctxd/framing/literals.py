"""Reads data as Python or JavaScript prints it, and JSON that is cut off, into JSON."""

import ast
import json
import re
from typing import NamedTuple

_MAX_DEPTH = 200
_MAX_RECORD_BYTES = 1000
_TOKEN = re.compile(
    rb"""\s*+(?:([\[{(])|([\]})])|(,)|(?:("(?>[^"\\\n]++|\\.)*+")|('(?>[^'\\\n]++|\\.)*+')"""
    rb"""|(-?\d[\w.:+-]*(?<!:))|((?:[A-Za-z_][\w.]*+\((?>[^()\n]++|\([^()\n]*+\))*+\))|<[^<>\n]++>)|(-?[A-Za-z_$][\w$]*+))"""
    rb"""(\s*+:)?)"""
)
_NUMBER = re.compile(rb"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?")
_KNOWN_ESCAPES = re.compile(rb"""(?>[^\\]++|\\[\\'"abfnrtvxuU])*+""")
_CLOSER = {b"[": b"]", b"(": b"]", b"{": b"}"}
_WORDS = {b"None": b"null", b"True": b"true", b"False": b"false"} | {
    word: word for word in (b"null", b"true", b"false")
}
_NO_NUMBERS = frozenset([b"NaN", b"nan", b"inf", b"-inf", b"Infinity", b"-Infinity", b"undefined"])


class Literal(NamedTuple):
    json: bytes
    end: int  # where in the text it stops
    is_cut_off: bool  # then it is closed after its last whole member
    is_translated: bool


def read_literal(text: bytes, at: int) -> Literal | None:
    """The list or mapping that opens at `at`. What JSON has no word for, such as `Decimal('1')`, becomes a string."""
    parts: list[bytes] = []
    closers: list[bytes] = []
    whole = after_record = None  # the state at the latest comma, and at the latest that follows a record
    is_translated = False
    while token := _TOKEN.match(text, at):
        opener, closer, comma = token.group(1, 2, 3)
        at = token.end()
        if comma:
            whole = len(parts), at, b"".join(closers)
            after_record = whole if parts[-1] == b"}" else after_record
            parts.append(comma)
        elif opener:
            if len(closers) == _MAX_DEPTH:
                return None
            closers.append(_CLOSER[opener])
            parts.append(opener.replace(b"(", b"["))
            is_translated |= opener == b"("
        elif closer:
            if parts[-1] == b",":
                parts.pop()
            parts.append(closers.pop())
            if not closers:
                return Literal(b"".join(parts), at, False, is_translated)
        elif scalar := _scalar(token):
            is_translated |= not token[4] and scalar not in token[0]
            parts.append(scalar + b":" if token[9] else scalar + b" ")
        else:
            break
    if not whole:
        return None
    if after_record and at - after_record[1] <= _MAX_RECORD_BYTES:
        whole = after_record  # half a record would seem to lack its other fields
    return Literal(b"".join(parts[: whole[0]]) + whole[2][::-1], whole[1], True, is_translated)


def unquoted(string: bytes) -> bytes | None:
    """The text of a Python string."""
    if b"\\" not in string:
        return string[1:-1]
    if not _KNOWN_ESCAPES.fullmatch(string):
        return None  # Python would print a warning
    try:
        return str(ast.literal_eval(string.decode())).encode()
    except (ValueError, SyntaxError):
        return None


def _scalar(token: re.Match[bytes]) -> bytes | None:
    double, single, number, call, word, colon = token.group(4, 5, 6, 7, 8, 9)
    if double:
        return double
    if single:
        text = unquoted(single)
        return None if text is None else quoted(text)
    if not colon and (word in _WORDS or (number and _NUMBER.fullmatch(number))):
        return _WORDS.get(word, number)
    return quoted(number or call or word) if colon or not word or word in _NO_NUMBERS else None


def quoted(text: bytes) -> bytes:
    """As a JSON string, whatever its encoding."""
    return json.dumps(text.decode("latin-1"), ensure_ascii=False).encode("latin-1")
