"""Cuts an original into the parts that search indexes and reads, and a part into its words."""

import re
from typing import NamedTuple

from ctxd.matching.query import Term, pairs_in, spaced_words, unspaced_runs

PART_BYTES = 2**13
_OVERLAP_BYTES = 256  # within one long line, so that no word is lost at the cut
_MAX_WORD_CHARS = 32
_MIN_PREFIX_CHARS = 3  # a shorter one begins too many words
_BREAKS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_CAMEL_PIECE = re.compile("[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")


class Part(NamedTuple):
    ref: str
    start: int
    size: int
    line: int  # on which it starts


def cut(block: bytes) -> tuple[bytes, int]:
    """From up to PART_BYTES of an original, the part and how far on the next one starts."""
    if len(block) < PART_BYTES:
        return block, len(block)
    end = block.rfind(b"\n\n", PART_BYTES // 2) + 1
    end = end + 1 if end else block.rfind(b"\n") + 1
    return (block[:end], end) if end else (block, len(block) - _OVERLAP_BYTES)


def indexed_words(text: str) -> str:
    text = b" ".join(set(text.encode().translate(_BREAKS).split())).decode()  # the patterns then have far less to read
    words = set(text.split() if text.isascii() else spaced_words(text))
    words.update(_CAMEL_PIECE.findall(" ".join(word for word in words if not (word.islower() or word.isdigit()))))
    for run in set(unspaced_runs(text)):
        words.update(run[at : at + 2] for at in range(len(run)))
    return " ".join(word[:_MAX_WORD_CHARS] for word in words).casefold()


def fts_query(term: Term) -> str:
    """Finds the parts that may hold a term. Only letters and digits reach FTS5, so no text is a syntax error."""
    return " OR ".join(f"({query})" for query in map(_all_words, term.stems or (term.written,)) if query)


def _all_words(text: str) -> str:
    needed = []
    for word in spaced_words(text):
        pieces = _CAMEL_PIECE.findall(word)
        needed.append(f"({_word(word)} OR ({' AND '.join(map(_word, pieces))}))" if len(pieces) > 1 else _word(word))
    needed += [f'"{pair}"*' for run in unspaced_runs(text) for pair in pairs_in(run)]
    return " AND ".join(dict.fromkeys(needed))


def _word(word: str) -> str:
    return f'"{word[:_MAX_WORD_CHARS].casefold()}"' + "*" * (len(word) >= _MIN_PREFIX_CHARS)
