"""Finds a text in the forms in which a store comes to hold it, and takes it out. No I/O."""

import json
import re
from collections.abc import Iterator

from ctxd.errors import CtxdError
from ctxd.refs import to_bytes, to_text
from ctxd.text import ESCAPE_BYTES

MARK = b"[forgotten]"
MIN_CHARS, MAX_BYTES = 6, 2**14
_MIN_PIECE_BYTES = 12  # a shorter piece of a clipped copy may be anyone's
_MIN_KEY_LINE_CHARS = 24
_MAX_MARGIN_BYTES = 200  # between two lines, where a tool puts line numbers or a file's name
_MAX_SPELLING_BYTES = 24  # of one character
_CLIP = re.compile(rb"(?:\xe2\x80\xa6|\.\.\.+)(?:[^\n\[\]]{0,60}\])?")  # ctxd's marks, and those of most tools
_is_field = re.compile("[a-z_]+").fullmatch  # a record would not open without it
_CLIP_PADDING = b" \n["

Span = tuple[int, int]


class _Line:
    """One line of the text: as it is, in a string of JSON or of a shell, or in a URL."""

    def __init__(self, line: str) -> None:
        self._plainest = max(re.findall(rb"[A-Za-z0-9]*", to_bytes(line)), key=len)
        self._pattern = re.compile(b"".join(map(_spellings_of_run, re.findall(r"\s+|.", line))))
        self._reach = _MAX_MARGIN_BYTES + _MAX_SPELLING_BYTES * len(line)

    def spans(self, data: bytes) -> list[Span]:
        return [found.span() for found in self._pattern.finditer(data)] if self._plainest in data else []

    def end_after(self, data: bytes, start: int) -> int | None:
        found = self._pattern.search(data, start, start + self._reach)
        return found.end() if found and found.start() - start <= _MAX_MARGIN_BYTES else None


class Redaction:
    def __init__(self, text: str) -> None:
        """Raises CtxdError for a text that is too short or too long to look for."""
        text = text.strip()
        self._whole = to_bytes(text)
        if len(text) < MIN_CHARS or len(self._whole) > MAX_BYTES:
            raise CtxdError(
                f"the text must have from {MIN_CHARS} characters to {MAX_BYTES:,} bytes; "
                "of a longer one, give the part that is secret"
            )
        if self._whole in MARK:
            raise CtxdError(f"the text is a part of {MARK.decode()}, which is what would take its place")
        lines = list(filter(None, map(str.strip, text.splitlines())))
        self._first, *self._later = map(_Line, lines)
        # Any one line of a private key is secret by itself. Its heading, which has spaces, is not.
        self._keys = [
            _Line(line) for line in lines if self._later and len(line) >= _MIN_KEY_LINE_CHARS and " " not in line
        ]

    def of_bytes(self, data: bytes) -> bytes | None:
        """None if the text is not there."""
        changed = _without(data, self.spans(data))
        if b"\x1b" in data:  # as where grep has coloured a part of it
            colourless = ESCAPE_BYTES.sub(b"", changed or data)
            return _without(colourless, self.spans(colourless)) or changed
        return changed

    def of_value(self, value: bytes) -> bytes | None:
        """As `of_bytes`, but JSON stays valid and only its strings change."""
        try:
            decoded = json.loads(value)
            redacted = self._of_json(decoded)
        except (ValueError, RecursionError):
            return self.of_bytes(value)
        return (
            None if redacted == decoded else to_bytes(json.dumps(redacted, ensure_ascii=False, separators=(",", ":")))
        )

    def spans(self, data: bytes) -> list[Span]:
        """Where it lies. They may overlap."""
        return [
            *self._whole_copies(data),
            *(span for key in self._keys for span in key.spans(data)),
            *self._pieces(data),
        ]

    def _of_json(self, value: object) -> object:
        if isinstance(value, dict):
            return {key if _is_field(key) else self._of_json(key): self._of_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._of_json, value))
        if isinstance(value, str) and len(value) >= MIN_CHARS and (changed := self.of_bytes(to_bytes(value))):
            return to_text(changed)
        return value

    def _whole_copies(self, data: bytes) -> Iterator[Span]:
        for start, first_end in self._first.spans(data):
            end: int | None = first_end
            for line in self._later:
                end = end and line.end_after(data, end)
            if end:
                yield start, end

    def _pieces(self, data: bytes) -> Iterator[Span]:
        """What is left of a copy that was clipped: each side is the text's own end, or a mark, or the data's end."""
        starts, ends = set[int](), {len(data)}
        for mark in _CLIP.finditer(data):
            before, after = data[max(0, mark.start() - 2) : mark.start()], data[mark.end() : mark.end() + 2]
            ends.add(mark.start() - len(before) + len(before.rstrip(_CLIP_PADDING)))
            starts.add(mark.end() + len(after) - len(after.lstrip(_CLIP_PADDING)))
        whole, least = self._whole, _MIN_PIECE_BYTES
        for end in ends:
            if (
                end >= least
                and (at := whole.find(data[end - least : end])) >= 0
                and data.endswith(whole[: at + least], 0, end)
            ):
                yield end - at - least, end
        for start in starts:
            if start + least <= len(data) and (at := whole.find(data[start : start + least])) >= 0:
                longest = min(len(whole) - at, len(data) - start)
                for end in {start + len(whole) - at, *(end for end in ends if start + least <= end <= start + longest)}:
                    if data[start:end] == whole[at : at + end - start]:
                        yield start, end


def _spellings_of_run(run: str) -> bytes:
    """A command's label has one space for any stretch of them."""
    exact = b"".join(map(_spellings, run))
    return b"(?:%b| )" % exact if run.isspace() and run != " " else exact


def _spellings(character: str) -> bytes:
    plain = to_bytes(character)
    if plain.isalnum():
        return plain
    units = character.encode("utf-16-be", "surrogatepass")
    in_json = b"".join(rb"\\{1,8}u%b" % units[at : at + 2].hex().encode() for at in range(0, len(units), 2))
    in_url = b"".join(b"%%%02x" % byte for byte in plain)
    escaped = rb"\\{1,8}t|\t" if character == "\t" else rb"\\{0,8}" + re.escape(plain)
    return b"(?:%b|(?i:%b|%b))" % (escaped, in_json, in_url)


def _without(data: bytes, spans: list[Span]) -> bytes | None:
    kept, done = list[bytes](), 0
    for start, end in sorted(spans):
        if start >= done:
            kept += data[done:start], MARK
        done = max(done, end)
    return b"".join([*kept, data[done:]]) if spans else None
