"""Turns a question or some keywords into terms, and finds a term in a text."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ctxd.matching import words
from ctxd.stop_words import QUESTION_WORDS, STOP_WORDS
from ctxd.text import without_escapes

MAX_TERMS = 32
MAX_QUERY_CHARS = 3200
_MAX_TERM_CHARS = 200
# Thai, Hangul, kana and Han: a word has no space after it, or has its endings joined on. Pairs of characters find both.
_UNSPACED = "\u0e01-\u0e5b\u1100-\u11ff\u3041-\u30ff\u3131-\u318e\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f"
_WRAPPING = "\"'`()[]{}<>,.;:!?*“”‘’「」、。？！，"
_CHUNK = re.compile(r'(?<!\S)["“]([^"“”]{1,200})["”](?!\w)|(\S+)')
_CONTRACTION = re.compile(r"(?i)(?<=[a-z])['’](?:s|d|ll|m|re|ve)$")
_HUMP = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_REST_OF_WORD = re.compile("[a-z]+|[A-Z]+(?![a-z])|")
_OTHER_FORM, _INSIDE_A_WORD = 0.8, 0.3  # against a word as it was written
_ENOUGH = 1.5  # of strength in one passage; more would hardly raise its score
_PIECE, _RELATED, _IN_ORDER, _FRAMING = 0.5, 0.7, 0.5, 0.3  # against a word of the query


class Term(NamedTuple):
    written: str  # empty if the query only implies it
    stems: tuple[str, ...] = ()  # with none, it is a name or a phrase, and is looked for whole
    weight: float = 1.0
    is_needed: bool = True  # for a text to have all of the query

    def may_be_in(self, folded: str) -> bool:
        return (
            any(stem in folded for stem in self.stems)
            if self.stems
            else bool(re.search(_pattern(self.written), folded))
        )

    def places(self, text: str, folded: str) -> Iterator[tuple[int, int, float]]:
        """The start, end and strength of matches, but only of the first few between two NULs.

        `folded` is the text in lower case, and as long.
        """
        if not self.stems:
            for found in re.finditer(_pattern(self.written), folded):
                is_whole = not (_is_within(text, found.start()) or _is_within(text, found.end()))
                yield *found.span(), 1.0 if is_whole else _INSIDE_A_WORD
        for stem in self.stems:
            end, stop, enough = 0, 0, 0.0
            while (start := folded.find(stem, end)) >= 0:
                if start >= stop:
                    stop, enough = folded.find("\0", start) + 1 or len(folded), _ENOUGH
                end, strength = self._form_at(text, folded, start, stem)
                if strength:
                    yield start, end, strength
                    end = end if (enough := enough - strength) > 0 else stop

    def _form_at(self, text: str, folded: str, start: int, stem: str) -> tuple[int, float]:
        written, end = self.written.casefold(), start + len(stem)
        if not (starts_inside := _is_within(text, start)):
            if (goes_on := _is_within(text, end)) and (rest := _REST_OF_WORD.match(text, end)):
                goes_on = _is_within(text, end := rest.end())
            word = folded[start:end]
            if not goes_on and (word == written or words.stem(word) == stem):
                return end, 1.0 if word == written else _OTHER_FORM
        return end, _INSIDE_A_WORD if len(written) > 2 + starts_inside and folded.startswith(written, start) else 0


class Query(NamedTuple):
    terms: tuple[Term, ...]  # in the order of its words
    is_question: bool
    leanings: frozenset[str] = frozenset()  # as `words.leanings_of`


def parse(text: str) -> Query:
    text = readable(text[:MAX_QUERY_CHARS].replace("\0", " ").encode("utf-8", "replace")).strip()
    chunks = [phrase or _CONTRACTION.sub("", word.strip(_WRAPPING)) for phrase, word in _CHUNK.findall(text)]
    chunks = [chunk[:_MAX_TERM_CHARS] for chunk in chunks if _pieces(chunk)] or text[:_MAX_TERM_CHARS].split()
    lowered = [chunk.casefold() for chunk in chunks]
    is_question = len(chunks) > 1 and (lowered[0] in QUESTION_WORDS or bool(re.search(r"\w\W?[?？](\s|$)", text)))
    is_question = is_question or bool(words.idioms_in(lowered))  # "ruled out" asks, and is no string to be found
    telling = [chunk for chunk in chunks if chunk.casefold() not in STOP_WORDS] or chunks
    terms = [*map(term_of, telling), *(piece for chunk in telling for piece in _lesser_terms(chunk, is_question))]
    if is_question:
        framing = words.framing_in(lowered)
        terms = [term._replace(weight=_FRAMING) if term.written.casefold() in framing else term for term in terms]
        terms += [Term("", stems, _RELATED, is_needed=False) for stems in words.related_to(lowered)]
    elif len(chunks) > 1:
        terms.append(Term(" ".join(chunks)[:_MAX_TERM_CHARS], (), _IN_ORDER, is_needed=False))
    distinct: dict[object, Term] = {}
    for term in terms:
        distinct.setdefault(term.stems or term.written.casefold(), term)
    return Query(tuple(distinct.values())[:MAX_TERMS], is_question, words.leanings_of(lowered if is_question else []))


def readable(data: bytes) -> str:
    """The text as a summary shows it, with its newlines where they were."""
    return unicodedata.normalize("NFC", without_escapes(data.decode("utf-8", "replace")))


def spaced_words(text: str) -> list[str]:
    # These classes are so large that compiling them would slow every command's start.
    return re.findall("[A-Za-z0-9]+" if text.isascii() else f"[^\\W_{_UNSPACED}]+", text)


def unspaced_runs(text: str) -> list[str]:
    return [] if text.isascii() else re.findall(f"[{_UNSPACED}]+", text)


def pairs_in(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(max(1, len(run) - 1))]


def term_of(chunk: str) -> Term:
    """For a word, a name or a phrase."""
    is_word = spaced_words(chunk) == [chunk] and not _HUMP.search(chunk)
    return Term(chunk, words.stems_of(chunk.casefold()) if is_word else ())


def _lesser_terms(chunk: str, is_question: bool) -> Iterator[Term]:
    """Among keywords, a name or a path is wanted whole or not at all."""
    runs = unspaced_runs(chunk)
    for piece in spaced_words(_HUMP.sub(" ", chunk)) if is_question or runs or " " in chunk else ():
        if len(piece) > 1 and piece.casefold() not in STOP_WORDS:
            yield Term(piece, words.stems_of(piece.casefold()), _PIECE, is_needed=False)
    yield from (Term(pair, (), _PIECE, is_needed=False) for run in runs for pair in pairs_in(run))


def _pieces(chunk: str) -> list[str]:
    return re.findall(r"[^\W_]+", _HUMP.sub(" ", chunk))


@lru_cache(maxsize=4 * MAX_TERMS)
def _pattern(written: str) -> str:
    """`max_retries` is also `maxRetries` and `max retries`. Punctuation at either end must be there."""
    if not (found := re.fullmatch(r"(?s)([\W_]*+)(.*[^\W_])([\W_]*)", written)):
        return re.escape(written)
    pieces = [piece.casefold() for piece in _pieces(found[2])]
    between = (r"[\W_]{1,8}" if piece[0].isdigit() else r"[\W_]{0,8}" for piece in pieces[1:])
    inner = "".join(gap + piece for gap, piece in zip(("", *between), pieces, strict=True))
    return re.escape(found[1]) + inner + re.escape(found[3])


def _is_within(text: str, at: int) -> bool:
    """Whether this place lies inside a word. A capital starts a new one, and only spaced scripts have an inside."""
    pair = text[at - 1 : at + 1] if at else ""
    if len(pair) < 2 or not pair.isalnum() or max(pair) >= _UNSPACED[0]:
        return False
    return not (pair[1].isupper() and (not pair[0].isupper() or text[at + 1 : at + 2].islower()))
