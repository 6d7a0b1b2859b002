"""Finds the JSON in a tool's output. A summary and `ctxd get --pointer` both look here, so their pointers agree."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import msgspec

from ctxd.framing.literals import Literal, quoted, read_literal, unquoted

MAX_PREAMBLE_BYTES = 4000

_MAX_STARTS = 3
_MAX_LITERAL_BYTES = 2 << 20  # these are read token by token
_MAX_REST_BYTES = 3000  # after the last whole member of what is cut off
_MAX_HEADING_BYTES = 300
_MAX_SECTIONS = 200
_MIN_RECORDS = 5  # with fewer, the spelling may be what the agent is after
_MIN_QUOTED_BYTES = 400
_FREE = rb"(?<![^\s=].)(?<! = .)"  # the bracket just passed starts a word, and no assignment in source code
START = re.compile(rb"""\{%s\s{0,99}(?:["']|[\w$]{1,60}: )|\[%s\s{0,99}[\[{("'\d-]""" % (_FREE, _FREE))
_BETWEEN_VALUES = re.compile(rb"(?<=[}\]])[ \r]*\n\s*?(?=^[{\[])", re.MULTILINE)
_NEXT_VALUE = re.compile(rb"[ \r]*\n\s*(?=[{\[])")
_QUOTED_DOCUMENT = re.compile(rb"""(?<![^\s=(])'(?=[\[{])(?>[^'\\\n]++|\\.)*+'""")
_CUT_OFF = "[the JSON breaks off, and is closed here after its last whole member]"
_TRANSLATED = "[data as Python or JavaScript prints it, given as JSON]"
_SECTIONS = "[JSON values, each under the text that stood before it]"


class Document(NamedTuple):
    before: bytes
    json: bytes  # which may yet prove not to be valid
    after: bytes
    notes: tuple[str, ...] = ()  # how it differs from the text, for a reader
    is_stream: bool = False  # values one after another, made into an array

    def as_one_value(self) -> bytes:
        """With the text around it, for a document that was found in a string."""
        members = [
            (b"before", quoted(self.before.strip())),
            (b"json", self.json),
            (b"after", quoted(self.after.strip())),
        ]
        present = [b'"%s":%s' % member for member in members if member[1] != b'""']
        return self.json if len(present) == 1 else b"{%s}" % b",".join(present)


def candidates(text: bytes) -> Iterator[Document]:
    """Likeliest first. Each takes up half of the text or more."""
    for start in islice(START.finditer(text, 0, MAX_PREAMBLE_BYTES), _MAX_STARTS):
        at = start.start()
        stop = text.rfind(b"}" if start[0].startswith(b"{") else b"]") + 1
        if 2 * (stop - at) >= len(text):
            span = text[at:stop]
            yield Document(text[:at], span, text[stop:])
            if (gap := _BETWEEN_VALUES.search(span)) and _is_json(span[: gap.start()]):
                yield Document(text[:at], b"[%s]" % _BETWEEN_VALUES.sub(b",", span), text[stop:], is_stream=True)
        if len(text) <= _MAX_LITERAL_BYTES:
            yield from _literals(text, at)
    yield from _in_a_python_string(text)


def _literals(text: bytes, at: int) -> Iterator[Document]:
    literal = read_literal(text, at)
    if not literal:
        return
    rest = text[literal.end :]
    if 2 * (literal.end - at) >= len(text) and len(rest) <= _MAX_REST_BYTES:
        notes = (_TRANSLATED,) * literal.is_translated + (_CUT_OFF,) * literal.is_cut_off
        if not literal.is_translated or literal.json.count(b"},") + literal.json.count(b"],") >= _MIN_RECORDS:
            yield Document(text[:at], literal.json, rest, notes)
        return
    if not literal.is_cut_off:
        yield from (
            _one_on_each_line(text, at, literal) if _NEXT_VALUE.match(rest) else _under_headings(text, at, literal)
        )


def _one_on_each_line(text: bytes, at: int, first: Literal) -> Iterator[Document]:
    values, done = [first.json], first.end
    while (gap := _NEXT_VALUE.match(text, done)) and (each := read_literal(text, gap.end())) and not each.is_cut_off:
        values.append(each.json)
        done = each.end
    if len(values) >= _MIN_RECORDS and 2 * (done - at) >= len(text) and len(text) - done <= _MAX_REST_BYTES:
        yield Document(text[:at], b"[%s]" % b",".join(values), text[done:], (_TRANSLATED,) * first.is_translated, True)


def _under_headings(text: bytes, at: int, literal: Literal | None) -> Iterator[Document]:
    """A loop's output: a heading, a value, a heading, a value."""
    sections: dict[bytes, bytes] = {}
    done, is_translated = 0, False
    while literal and not literal.is_cut_off and len(sections) < _MAX_SECTIONS:
        heading = text[done:at].strip()
        if not heading or heading in sections or len(heading) > _MAX_HEADING_BYTES:
            return
        sections[heading], done = literal.json, literal.end
        is_translated |= literal.is_translated
        start = START.search(text, done, done + 2 * _MAX_HEADING_BYTES)
        at = start.start() if start else done
        literal = read_literal(text, at) if start else None
    if len(sections) > 1 and len(text) - done <= _MAX_HEADING_BYTES and 2 * sum(map(len, sections)) < len(text):
        members = b",".join(b"%s:%s" % (quoted(heading), value) for heading, value in sections.items())
        yield Document(b"", b"{%s}" % members, text[done:], (_SECTIONS, *[_TRANSLATED] * is_translated))


def _in_a_python_string(text: bytes) -> Iterator[Document]:
    """As in the `repr` of an SDK's result."""
    opens = min(
        (at for at in (text.find(mark, 0, _MAX_HEADING_BYTES) for mark in (b"'{", b"'[")) if at >= 0), default=-1
    )
    string = _QUOTED_DOCUMENT.match(text, opens) if opens >= 0 else None
    if string and len(string[0]) >= max(_MIN_QUOTED_BYTES, len(text) // 2) and (inner := unquoted(string[0])):
        for found in candidates(inner):
            yield found._replace(before=text[: opens + 1] + found.before, after=found.after + text[string.end() - 1 :])


def _is_json(text: bytes) -> bool:
    try:
        return bool(msgspec.json.decode(text, type=msgspec.Raw))
    except (ValueError, RecursionError):
        return False
