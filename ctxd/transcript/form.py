"""How a transcript is written, and read back. It is plain text for `grep` and `sed`.

Its ref is random, and its first line states it. No original can do that, since an original's ref is its hash.
Older stores hold a *chain* instead: an original for each cut, with no dates or tags, that links to the one before.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, get_args

from msgspec import Struct

from ctxd.refs import REF_PATTERN, ref_of, to_bytes, to_text
from ctxd.text import plain

TOOL = "transcript"  # stands for the tool in the store's index
FETCHED_TOOL = "fetched"  # the same, for a long text that the model had read from the store
UNKNOWN_HEADING = "=== turn 0: other"  # for a stretch whose own is out of reach
DIGEST_DIGITS = 10
MAX_OPENING_BYTES = 8192  # enough for the longest names

# The first word of a heading. "agent" and "tool" wrote in the user's role. "fetched" is a result from the store.
Kind = Literal[
    "user", "model", "call", "result", "failure", "fetched", "notes", "agent", "tool", "ctxd", "file", "other"
]
SPOKEN: tuple[Kind, ...] = ("user", "model", "notes")

_TITLE, _CHAIN_TITLE = "# Transcript ", "# Transcript from ctxd."
_HOW = (
    '# Each part is under a line that starts with "=== turn". Read some with `ctxd get {ref} --turn A:B` or '
    "`--grep PATTERN`. Long texts are linked, and `ctxd search WORDS` looks in those too."
)
_OWNER = re.compile(rf'{_TITLE}{REF_PATTERN} of session ("(?>[^"\\\n]|\\.)*+")')
_EARLIER = re.compile(rf"\n# The turns before these: .*/({REF_PATTERN})\n")
NOT_THE_USER = ", not the user"  # how the heading ends of what another wrote in that role
TURNS_BEFORE = "the turns before these are in"  # how a mark opens that links to them
_WHOLE, _MARGIN, _CHAIN_WHOLE = "=== whole text: ", "| ", "Without the margin: "
_ENTRY_START = b"\n=== turn "
_LINE_END = re.compile("\r\n|[\n\r\v\f\x85\u2028\u2029]")  # to a terminal or a model, if not to grep
_OWN_LINE = re.compile("[ \t\u200b-\u200f\u2060\ufeff]*+=== (?:turn|whole) ")
_HEADING = re.compile(r"^=== turn (\d{1,9}): (.*)\n", re.MULTILINE)
_TAG = re.compile(rf" \| ([\d :-]{{16}}) UTC #([0-9a-f]{{{DIGEST_DIGITS}}})(?:\.([0-9a-f]{{{DIGEST_DIGITS}}}))?")
_LAST_PATH = re.compile(f"/({REF_PATTERN})$")
_KINDS: dict[str, Kind] = {**{kind: kind for kind in get_args(Kind)}, "assistant": "model"}


class Entry(Struct, frozen=True):
    """One part. Its digest and its name are its *tag*, by which a writer knows what the file already has."""

    heading: str  # on one line
    text: str  # where it has links, only the two ends of what they lead to
    digest: str = ""  # of the whole text
    name: str = ""  # of a call's id
    links: tuple[str, ...] = ()  # refs
    turn: int = 0
    date: str = ""  # in UTC, as 2027-01-31 09:05
    line: int = 0  # of the heading, in the file that it was read from

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self.heading.partition(" ")[0].removesuffix(","), "other")


def digest_of(text: str) -> str:
    """It begins the ref that the text would have."""
    return ref_of(to_bytes(text))[:DIGEST_DIGITS]


def opening(ref: str, session: str, agent: str | None) -> str:
    sub_agent = f", sub-agent {json.dumps(agent)}" if agent else ""
    return f"{_TITLE}{ref} of session {json.dumps(session)}{sub_agent}\n{_HOW.format(ref=ref)}\n\n"


def stated_ref(data: bytes) -> str | None:
    """The ref that the first line claims. An output that only quotes a transcript has another."""
    found = re.match(f"{_TITLE}({REF_PATTERN}) ".encode(), data)
    return found[1].decode() if found else None


def is_intact(ref: str, data: bytes) -> bool:
    """Whether this is what the ref stands for, be it a transcript or an original."""
    return stated_ref(data) == ref or ref_of(data) == ref


def owner_of(ref: str, data: bytes) -> str | None:
    """A transcript's session, from its first MAX_OPENING_BYTES. None for anything else."""
    if stated_ref(data) != ref:
        return None
    with suppress(ValueError):
        if found := _OWNER.match(to_text(data[:MAX_OPENING_BYTES])):
            return str(json.loads(found[1]))
    return ""


def is_of_a_sub_agent(opening: bytes) -> bool:
    text = to_text(opening)
    return bool((found := _OWNER.match(text)) and text.startswith(", sub-agent ", found.end()))


def last_heading(data: bytes) -> bytes:
    """The whole line, if there is one."""
    start = data.rfind(_ENTRY_START) + 1
    return data[start:].partition(b"\n")[0] if start else b""


def whole_texts_in(data: bytes) -> list[tuple[str, int]]:
    """The refs that a stretch of a transcript links to, and the offset of each link."""
    links = re.finditer(f"(?m)^{_WHOLE}.*/({REF_PATTERN})$".encode(), data)
    return [(link[1].decode(), link.start()) for link in links]


def is_of_a_chain(data: bytes) -> bool:
    return data.startswith(_CHAIN_TITLE.encode())


def has_entries(ref: str, data: bytes) -> bool:
    """Whether it is a transcript, or a piece of a chain."""
    return stated_ref(data) == ref or is_of_a_chain(data)


def earlier_in_chain(text: str) -> str | None:
    found = _EARLIER.search(text.partition("\n\n")[0] + "\n")
    return found[1] if found else None


def earlier_than(text: str, entries: Iterable[Entry]) -> list[str]:
    """The refs of the files that hold the turns before this one's."""
    marks = (entry for entry in entries if entry.heading.startswith(f"ctxd, {TURNS_BEFORE}"))
    return [*filter(None, [earlier_in_chain(text)]), *(ref for mark in marks for ref in mark.links)]


def split(data: bytes, most_bytes: int) -> list[bytes]:
    """A transcript's entries without its opening, in stretches of about that size. The last is full."""
    stretches, end = list[bytes](), len(data)
    first = data.find(_ENTRY_START) + 1
    while end > first > 0:
        start = data.find(_ENTRY_START, max(first - 1, end - most_bytes), end - 1) + 1
        start = start or data.rfind(_ENTRY_START, 0, end - 1) + 1
        stretches.insert(0, data[start:end])
        end = start
    return stretches


def as_piece(entries: bytes, earlier: str | None) -> bytes:
    """An original that holds the oldest entries of a transcript that has grown too large. `earlier` is a path."""
    link = f"# The turns before these: {earlier}\n" if earlier else ""
    return to_bytes(f"{_CHAIN_TITLE}\n{link}\n") + entries


def needs_margin(text: str) -> bool:
    """Whether a line of it could pass for a heading, and so what follows for the user's own words."""
    return "=== " in text and any(_OWN_LINE.match(plain(line)) for line in _LINE_END.split(text) if "=== " in line)


def without_margin(entry: Entry) -> str:
    """Its text. One that was given a margin has a link."""
    bare = re.sub(f"(^|{_LINE_END.pattern}){re.escape(_MARGIN)}", r"\1", entry.text) if entry.links else ""
    return bare if needs_margin(bare) else entry.text


def written(entry: Entry, folder: str) -> str:
    text = _MARGIN + _LINE_END.sub(rf"\g<0>{_MARGIN}", entry.text) if needs_margin(entry.text) else entry.text
    tag = f"{entry.date} UTC #{entry.digest}" + (f".{entry.name}" if entry.name else "")
    lines = [f"=== turn {entry.turn}: {entry.heading} | {tag}", text, *(f"{_WHOLE}{folder}/{r}" for r in entry.links)]
    return "\n".join(filter(None, lines)) + "\n\n"


def read(text: str, first_line: int = 1) -> Iterator[Entry]:
    """From a transcript, a piece of a chain, or any stretch of either. What precedes the first heading is skipped."""
    before, *parts = _HEADING.split(text)
    line = first_line + before.count("\n")
    for turn, heading, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        start, bar, end = heading.rpartition(" | ")
        if tag := _TAG.fullmatch(bar + end):
            said, *paths = f"\n{body}".removesuffix("\n\n").split(f"\n{_WHOLE}")
            links = tuple(ref for path in paths for ref in _LAST_PATH.findall(path))
            yield Entry(start, said[1:], tag[2], tag[3] or "", links, int(turn), tag[1], line)
        else:
            said = body.removesuffix("\n").removesuffix("\n")
            yield Entry(heading, said, digest_of(said), "", _links_in_chain(heading, said), int(turn), "", line)
        line += 1 + body.count("\n")


def _links_in_chain(heading: str, text: str) -> tuple[str, ...]:
    """A file's heading is its type. A text with a margin ends with a link."""
    last = text.rpartition("\n")[2]
    is_file = heading.partition(" ")[0].removesuffix(",") not in _KINDS
    has_margin = text.startswith(_MARGIN) and last.startswith(_CHAIN_WHOLE) and f"\n{_MARGIN}=== " in f"\n{text}"
    return tuple(_LAST_PATH.findall(last)) if is_file or has_margin else ()
