"""Finds the links that ctxd gave the model, in a history that may have been cut under any session's name.

A link counts only in the form and the place in which ctxd writes it. A tool may print another project's marks, and the
model may mention any ref.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ctxd.history import Called, Change, Part, Result, Thought, Words
from ctxd.refs import REF_PATTERN
from ctxd.session import brief_reader
from ctxd.tiers import summaries

MAX_ARGUMENT_DEPTH = 8
_MAX_SUMMARIES = 64  # in one result

_MARK = re.compile(
    rf"^\[ctxd: ([^\n]{{1,200}}?) set aside: [^\n]{{1,200}}? ({REF_PATTERN})(?: \(or read [^\n]*\))?\]$", re.MULTILINE
)
_SHORTENED = re.compile(rf" \(shortened from ({REF_PATTERN})\)$")
_OF_MEDIA = re.compile(r".* \([\d,]+ bytes\)")
OF_WORDS = "the rest of this message is"
OF_ARGUMENT = " was sent in full, and later"
OF_GIST = "the lines below that are"
OF_STATUS = "an old status is"
_IN_PLACE_OF_ARGUMENT = " that you sent are"  # in older cuts
# An agent may put a few short lines before a summary, or give it as a JSON object's first value.
_SUMMARY_OPENING = re.compile(
    r'(?:\{\s{0,9}"\w{1,30}": ?"|(?:(?!=== )[^\n]{0,120}\n){0,6}?(?:Output: | *1[\t→])?)'
    r"\[ctxd: (?:excerpt of|folded,) [^\]\n]*\](?!\n\[ctxd: the original)"
)


class Link(NamedTuple):
    ref: str
    is_transcript: bool = False  # and so it has links of its own


def in_part(part: Part, role: str, change: Change = None) -> tuple[Link, ...]:
    """The links that a part has, or will have once this change is made."""
    if isinstance(part, Called):
        return tuple(link for text in _strings(change or part.call.input) for link in in_argument(text))
    if isinstance(part, Thought):
        return ()
    text = change if isinstance(change, str) else part.text if isinstance(part, Result | Words) else ""
    return tuple(in_result(text, is_ours=change is not None) if isinstance(part, Result) else in_words(text, role))


def in_result(text: str, *, is_ours: bool = False) -> list[Link]:
    if "[ctxd: " not in text:
        return []
    marks = list(_MARK.finditer(text))
    refs = [*summarised(text), *(mark[2] for mark in marks if _OF_MEDIA.fullmatch(mark[1]))]
    stub = [mark for mark in marks if not _OF_MEDIA.fullmatch(mark[1])]
    # A stub has one mark, and a second once its gist has gone too. A search for marks prints more.
    of_gist = [mark[2] for mark in stub[1:2] if mark[1] == OF_GIST]
    if stub and stub[0].start() == 0 and (is_ours or len(stub) == 1 + len(of_gist)):
        refs += [stub[0][2], *of_gist, *_SHORTENED.findall(stub[0][1])]
    return list(map(Link, refs))


def in_words(text: str, role: str) -> list[Link]:
    if "ctxd" not in text:
        return []
    links = [
        Link(ref) for what, ref in _MARK.findall(text) if what in (OF_WORDS, OF_STATUS) or _OF_MEDIA.fullmatch(what)
    ]
    if role == "assistant":
        return [*links, *in_argument(text)]  # of an action in its words
    return [*links, *map(Link, summarised(text)), *in_briefs(text)]  # some loops give a result as the user's words


def in_argument(text: str) -> list[Link]:
    marks = _MARK.findall(text) if "[ctxd: " in text else ()
    return [Link(ref) for what, ref in marks if what.endswith((OF_ARGUMENT, _IN_PLACE_OF_ARGUMENT))]


def in_briefs(text: str) -> list[Link]:
    transcripts, others = brief_reader.linked_refs(text)
    return [*(Link(ref, is_transcript=True) for ref in transcripts), *map(Link, others)]


def summarised(text: str) -> list[str]:
    """The refs of the originals, if the text is what ctxd made of an output on arrival."""
    refs: list[str] = []
    while len(refs) < _MAX_SUMMARIES and _SUMMARY_OPENING.match(text) and (ref := summaries.own_ref(text)):
        refs.append(ref)
        text = text.partition(f"/{ref}")[2].partition("\n")[2]
    return refs


def _strings(value: object, depth: int = MAX_ARGUMENT_DEPTH) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item, depth - 1)
