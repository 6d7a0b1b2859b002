"""Cuts an original into the parts that search indexes and reads, and a part into its words."""

import re
import unicodedata

from ctxd.text import without_escapes

PART_BYTES = 2**15
_OVERLAP_BYTES = 256  # within one long line, so that no word is lost at the cut
_MAX_WORD_CHARS = 32
# Thai, Hangul, kana and Han: a word has no space after it, or has its endings joined on. Pairs of characters find both.
_UNSPACED = "\u0e01-\u0e5b\u1100-\u11ff\u3041-\u30ff\u3131-\u318e\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f"
_WORD = f"[^\\W_{_UNSPACED}]+"  # compiled on first use: classes this large would slow every command's start
_UNSPACED_RUN = f"[{_UNSPACED}]+"
_BREAKS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_CAMEL_PIECE = re.compile("[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")


def cut(block: bytes) -> tuple[bytes, int]:
    """From up to PART_BYTES of an original, the part and how far on the next one starts."""
    if len(block) < PART_BYTES:
        return block, len(block)
    end = block.rfind(b"\n") + 1
    return (block[:end], end) if end else (block, len(block) - _OVERLAP_BYTES)


def readable(part: bytes) -> str:
    """The text as a summary shows it, with its newlines where they were."""
    return unicodedata.normalize("NFC", without_escapes(part.decode("utf-8", "replace")))


def indexed_words(text: str) -> str:
    text = b" ".join(set(text.encode().translate(_BREAKS).split())).decode()  # the patterns then have far less to read
    words = set(text.split() if text.isascii() else re.findall(_WORD, text))
    words.update(_CAMEL_PIECE.findall(" ".join(word for word in words if not (word.islower() or word.isdigit()))))
    if not text.isascii():
        for run in set(re.findall(_UNSPACED_RUN, text)):
            words.update(run[at : at + 2] for at in range(len(run)))
    return " ".join(word[:_MAX_WORD_CHARS] for word in words).casefold()


def fts_query(term: str) -> str | None:
    """Finds the parts that may hold a term. Only letters and digits reach FTS5, so no text is a syntax error."""
    needed = []
    for word in re.findall(_WORD, term):
        pieces = _CAMEL_PIECE.findall(word)
        needed.append(f"({_prefixes([word])} OR ({_prefixes(pieces)}))" if len(pieces) > 1 else _prefixes([word]))
    for run in re.findall(_UNSPACED_RUN, term):
        needed.append(_prefixes([run[at : at + 2] for at in range(max(1, len(run) - 1))]))
    return " AND ".join(dict.fromkeys(needed)) or None


def _prefixes(words: list[str]) -> str:
    return " AND ".join(f'"{word[:_MAX_WORD_CHARS].casefold()}"*' for word in words)
