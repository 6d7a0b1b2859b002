"""Finds the JSON in an output: one value or a stream of them, between other lines, or inside a string."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from ctxd.framing.documents import MAX_PREAMBLE_BYTES, START, Document, candidates
from ctxd.text import CONTROL_BYTES, ESCAPE_BYTES
from ctxd.tiers.summaries.json.grid import Grid, encode, grid_of, token
from ctxd.tiers.summaries.sieve import MAX_READ_BYTES

_MAX_AROUND = 40  # lines of other text, such as HTTP headers or an exit code
_MAX_VISITS = 300
_MAX_EMBEDDED = 8
_MIN_EMBEDDED_CHARS = 400
_MAX_WRAPPER_BYTES = 2500
_WRAPPED_SHARE = 0.7
_MIN_ROWS = 3
_decode = msgspec.json.Decoder(float_hook=msgspec.Raw).decode  # so that 1.10 is quoted as 1.10


class Wrapper(NamedTuple):
    """JSON that is little more than one long text, such as a page or a command's output."""

    pointer: str
    inner: bytes
    caption: str  # the rest of the JSON


class Source:
    def __init__(self, before: list[bytes], value: Any, after: list[bytes], size: int, lines: int) -> None:
        self.before, self.value, self.after = before, value, after
        self.size, self.line_count = size, lines
        self.captions: list[bytes] = []
        self._grids: dict[int, Grid | None] = {}

    def grid(self, value: Any) -> Grid | None:
        """This part of the document as a table, if it is a list or a map of records."""
        if id(value) not in self._grids:
            self._grids[id(value)] = grid_of(value)
        return self._grids[id(value)]

    def wrapper(self) -> Wrapper | None:
        for pointer, holder, key in _long_members(self.value):
            inner = holder[key]
            if (
                type(inner) is str
                and 8 * len(inner) >= self.size
                and len(encode(inner)) >= _WRAPPED_SHARE * len(encode(self.value))
            ):
                holder[key] = "[below]"
                rest = b"\n".join([*self.before, encode(self.value), *self.after])
                holder[key] = inner
                if len(rest) <= _MAX_WRAPPER_BYTES and len(pointer) < 200:
                    caption = f"{rest.decode(errors='ignore')}\n[the text at {pointer}]\n".replace("[ctxd: ", "(ctxd: ")
                    return Wrapper(pointer, inner.encode(), caption)
        return None

    def open_strings(self) -> None:
        """Tools often return their JSON as a string in other JSON, or as a string in each of its records."""
        for pointer, holder, key in _long_members(self.value):
            if len(self.captions) >= _MAX_EMBEDDED:
                return
            if type(holder[key]) is list:
                self._open_in_each(pointer, holder[key])
            elif found := _found(holder[key].encode(), Document.as_one_value):
                holder[key], document = found
                self.captions += [f"[{pointer} is a string that holds this JSON]".encode(), *_notes(document)]

    def _open_in_each(self, pointer: str, rows: list[Any]) -> None:
        first = rows[0]
        for key in [key for key, cell in first.items() if _holds_object(cell)] if type(first) is dict else ():
            places = [(row, key) for row in rows if type(row) is dict and key in row]
            self._open_all(f"{pointer}/#/{token(key)}", places)
        if _holds_object(first):
            self._open_all(f"{pointer}/#", [(rows, at) for at in range(len(rows))])

    def _open_all(self, pointer: str, places: list[tuple[Any, Any]]) -> None:
        if all(type(holder[key]) is str for holder, key in places):
            for holder, key in places:
                with suppress(ValueError, RecursionError):
                    holder[key] = _exactly(holder[key].encode()) if _holds_object(holder[key]) else holder[key]
            self.captions.append(f"[each object at {pointer} is JSON in a string]".encode())


def parse(data: bytes) -> Source | None:
    if len(data) > MAX_READ_BYTES:
        return None
    text = data.removeprefix(codecs.BOM_UTF8)
    if b"\x1b" in text:
        opening = ESCAPE_BYTES.sub(b"", text[: 3 * MAX_PREAMBLE_BYTES].rpartition(b"\n")[0])
        if len(opening) >= MAX_PREAMBLE_BYTES and not START.search(opening, 0, MAX_PREAMBLE_BYTES):
            return None  # which spares a long coloured log the cleaning
        text = ESCAPE_BYTES.sub(b"", text)
    text = text.rstrip()
    if not (found := _found(text, attrgetter("json"))):
        return None
    value, document = found
    before, after = _lines(document.before), _lines(document.after.strip(b"\r\n"))
    source = Source(before, value, after, len(text), text.count(b"\n") + 1)
    source.open_strings()
    counted = [b"[%d JSON values, one after another]" % len(value)] if document.is_stream else []
    source.captions[:0] = [*counted, *_notes(document)]
    return source


def _found(text: bytes, json_of: Callable[[Document], bytes]) -> tuple[Any, Document] | None:
    for document in candidates(text):
        if max(document.before.count(b"\n"), document.after.count(b"\n")) <= _MAX_AROUND:
            with suppress(ValueError, RecursionError):
                return _exactly(json_of(document)), document
    return None


def _notes(document: Document) -> list[bytes]:
    return [note.encode() for note in document.notes]


def _holds_object(cell: Any) -> bool:
    return type(cell) is str and cell.startswith("{") and cell.rstrip().endswith("}")


def _lines(text: bytes) -> list[bytes]:
    return text.translate(None, CONTROL_BYTES).splitlines()


def _exactly(text: bytes) -> Any:
    """Refuses JSON with a repeated key, of which decoding would keep only the last."""
    value = _decode(text)
    if encode(value).count(b":") < text.count(b":"):
        raise ValueError("a key is repeated")
    return value


def _long_members(document: Any) -> Iterator[tuple[str, Any, Any]]:
    """The pointer, holder and key of the long strings and the lists near the top.

    What the caller puts in their place is visited too.
    """
    if type(document) is list and len(document) >= _MIN_ROWS:
        yield "", [document], 0
    visits = [("", document)]
    for pointer, holder in visits:
        for key in list(islice(holder if type(holder) is dict else range(len(holder)), _MAX_VISITS // 6)):
            for kind, least in ((str, _MIN_EMBEDDED_CHARS), (list, _MIN_ROWS)):
                if type(holder[key]) is kind and len(holder[key]) >= least:
                    yield f"{pointer}/{token(key)}", holder, key
            member = holder[key]
            is_small = type(member) is dict or (type(member) is list and len(member) <= _MAX_EMBEDDED)
            if is_small and len(visits) < _MAX_VISITS:
                visits.append((f"{pointer}/{token(key)}", member))
