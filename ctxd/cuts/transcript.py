"""The turns that leave the window, as plain text for `grep` and `sed`.

One that has been evicted is written again from the history, and must then come out the same to the byte.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

from ctxd.cuts import marks
from ctxd.cuts.indexed import IndexedHistory, PairedResult, Spot
from ctxd.cuts.marks import Link
from ctxd.cuts.stubs import Links, media_bytes
from ctxd.framing import jsontext
from ctxd.history import Called, Media, Part, Passage, Result, Thought, Words
from ctxd.refs import REF_PATTERN, ref_of, to_bytes, to_text
from ctxd.session.steps import label_of

_MAX_DEPTH = 8
_MARGIN = "| "
_WHOLE = "Without the margin: "
_HEADING = "=== "
_EARLIER = "# The turns before these: "
_NOT_THE_USER = ", not the user"
_ENTRY = re.compile(rf"\n\n{_HEADING}turn \d+: (.*)\n")
_LAST_PATH = re.compile(f"/({REF_PATTERN})$")


def write(
    indexed: IndexedHistory,
    indexes: Iterable[int],
    exchanges: Mapping[Spot, PairedResult],
    links: Links,
    earlier: str | None,
    *,
    names_authors: bool = True,
) -> list[bytes]:
    """The transcript, and then the images and documents that it links to. `earlier` is the transcript before it.

    Those in older stores name only roles.
    """
    lines = [f'# Transcript from ctxd. Each part is under a line that starts with "{_HEADING}".']
    lines += [f"{_EARLIER}{earlier}"] if earlier else []
    files = []
    for index in indexes:
        role = indexed.outlines[index].role
        for spot, part in indexed.parts(index):
            if isinstance(part, Media):
                files.append(media_bytes(part))
                entries = [(" ".join(part.media_type.split()), links.path(ref_of(files[-1])))]
            elif isinstance(part, Words) and part.passages and names_authors:
                entries = [(_heading_of(passage), passage.text) for passage in part.passages]
            else:
                entries = [_entry(part, role, exchanges.get(spot))]
            for heading, text in entries:
                lines += "", f"{_HEADING}turn {spot[0] + 1}: {heading}"
                if text.startswith(_HEADING) or f"\n{_HEADING}turn " in text:  # it could pass for the user's own words
                    files.append(to_bytes(text))
                    text = _MARGIN + text.replace("\n", f"\n{_MARGIN}") + f"\n{_WHOLE}{links.path(ref_of(files[-1]))}"
                lines.append(text)
    return [to_bytes("\n".join(lines) + "\n"), *files]


def links_in(text: str) -> Iterator[Link]:
    """A transcript's own links, and those that the model had been given in its turns."""
    opening, *entries = _ENTRY.split(text.removesuffix("\n"))
    if _EARLIER in opening:
        yield from (Link(ref, is_transcript=True) for ref in _LAST_PATH.findall(opening))
    for heading, body in zip(entries[::2], entries[1::2], strict=True):
        *quoted, last = body.split("\n") if body.startswith(_MARGIN) else [body]
        if quoted and last.startswith(_WHOLE) and f"\n{_MARGIN}{_HEADING}" in f"\n{body}":
            yield from map(Link, _LAST_PATH.findall(last))
        elif heading.startswith(("result of ", "failure of ")):
            yield from marks.in_result(body)
        elif heading.startswith("call of "):
            yield from marks.in_argument(body.replace(": [ctxd: ", ":\n[ctxd: "))
        elif heading in ("user", "assistant", "tool") or heading.endswith(_NOT_THE_USER):
            yield from marks.in_words(body, heading)
        elif heading != "other":
            yield from map(Link, _LAST_PATH.findall(body))


def _heading_of(passage: Passage) -> str:
    return "user" if passage.author == "person" else passage.author + _NOT_THE_USER


def _entry(part: Part, role: str, exchange: PairedResult | None) -> tuple[str, str]:
    if isinstance(part, Called):
        return f"call of {' '.join((part.call.tool or 'a tool').split())}", "\n".join(_fields(part.call.input, "", 0))
    if isinstance(part, Result) and exchange:
        label = " ".join(label_of(exchange.result).split())
        return f"{'failure' if exchange.result.has_failed else 'result'} of {label}", part.text
    assert not isinstance(part, Thought | Media)
    return role if isinstance(part, Words) else "other", part.text


def _fields(value: object, name: str, depth: int) -> Iterator[str]:
    """A call's arguments, with each string as it was written and not as JSON."""
    if isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields(item, f"{name}.{key}" if name else str(key), depth + 1)
    elif isinstance(value, str):
        yield f"{name}:\n{value}" if "\n" in value else f"{name}: {value}"
    elif name:
        yield f"{name}: {to_text(jsontext.encode(value))}"
