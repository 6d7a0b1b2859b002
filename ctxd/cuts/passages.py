"""The passages of a large file that bear on the work in hand, for when there is no room for all of it."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from ctxd.cuts.definitions import LINE_NUMBER, MAX_SCANNED_CHARS, number_in
from ctxd.refs import to_bytes
from ctxd.text import clip

Span = tuple[int, int]  # of characters

_LEAST_CHARS, _LONG_CHARS = 300, 1500  # of a passage; only a long one ends at an indented line
_LEAST_BEARING = 0.3  # a name that four passages share does not pick any of them
_MARK_CHARS, _HEADING_BYTES = 60, 80
_BREAK = re.compile(rf"^{LINE_NUMBER}?\r?\n(?=(?>{LINE_NUMBER}?)(?P<indent>\t| {{0,4}})\S)", re.MULTILINE)
_UNINDENTED = re.compile(rf"^(?>{LINE_NUMBER}?)([A-Za-z_$][^\r\n]*)", re.MULTILINE)
_MAX_REQUEST_CHARS, _LEAST_PHRASE_BYTES = 2000, 7
_TWO_WORDS = re.compile(r"\b([a-z]{4,})[ -](?=([a-z]{4,})\b)")
_WORD_BREAKS = bytes(byte if chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256))


def words_in(text: str) -> list[bytes]:
    return to_bytes(text).translate(_WORD_BREAKS).split()


class Topic:
    """What the work is about: names from the code, and the user's latest words."""

    def __init__(self, names: Iterable[bytes] = ()) -> None:
        self.names = set(names)
        self._phrases: set[bytes] = set()

    def hear_request(self, text: str) -> None:
        pairs = _TWO_WORDS.findall(text.lower(), 0, _MAX_REQUEST_CHARS)
        self._phrases = {f"{first}{second.removesuffix('s')}".encode() for first, second in pairs} or self._phrases

    def names_in(self, text: str) -> set[bytes]:
        """With those that spell two of the user's words, as `test_inline_table` spells "inline tables"."""
        words = set(words_in(text))
        long = {word: word.lower().replace(b"_", b"") for word in words if len(word) >= _LEAST_PHRASE_BYTES}
        all_long = b" ".join(long.values())
        phrases = [phrase for phrase in self._phrases if phrase in all_long]
        return words & self.names | {word for word, flat in long.items() if any(each in flat for each in phrases)}


def on_topic(text: str, topic: Topic, max_chars: int, first_line: int | None = 1) -> str:
    """The passages that hold the topic's names most densely, in order and each under its line numbers.

    A text with no `first_line` in one file may join several, so the class above a passage may not be its own.
    """
    if "\n@@ " in text:  # a diff's hunks would lose their files
        return ""
    wanted = topic.names_in(text[:MAX_SCANNED_CHARS])
    names = {span: wanted & set(words_in(text[slice(*span)])) for span in pairwise(_bounds(text))}
    spread = Counter(name for held in names.values() for name in held)
    bearings = {span: sum(1 / spread[name] for name in held) for span, held in names.items()}
    chosen = []
    for start, end in sorted(bearings, key=lambda span: -bearings[span] / (span[1] - span[0]) ** 0.5):
        if bearings[start, end] >= _LEAST_BEARING and (size := end - start + _MARK_CHARS) <= max_chars:
            max_chars -= size
            chosen.append((start, end))
    return "\n".join(_quoted(text, span, first_line) for span in _merged(sorted(chosen)))


def _bounds(text: str) -> list[int]:
    """A passage starts after an empty line, at a line that is hardly indented."""
    bounds = [0]
    for match in _BREAK.finditer(text, 0, MAX_SCANNED_CHARS):
        if match.end() - bounds[-1] >= (_LONG_CHARS if match["indent"] else _LEAST_CHARS):
            bounds.append(match.end())
    return [*bounds, len(text)]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in spans:
        merged.append((merged.pop()[0] if merged and merged[-1][1] == start else start, end))
    return merged


def _quoted(text: str, span: Span, first_line: int | None) -> str:
    start, lines = span[0], text[slice(*span)].removesuffix("\n")
    numbered = re.match(LINE_NUMBER, lines)
    first = number_in(numbered[0]) if numbered else text.count("\n", 0, start) + (first_line or 1)
    is_indented = lines.startswith((" ", "\t"), numbered.end() if numbered else 0)
    headings = _UNINDENTED.findall(text, 0, start) if is_indented and first_line else []
    within = f", within {clip(headings[-1], _HEADING_BYTES)}" if headings else ""
    last = first + lines.count("\n")
    return f"[lines {first}-{last}{'' if numbered or first_line else ' of this output'}{within}]\n{lines}"
