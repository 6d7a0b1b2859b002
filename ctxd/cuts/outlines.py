"""What is remembered of a message, so that a later request need not decode it again."""

import hashlib
import json
import zlib

from msgspec import Struct

from ctxd.budget.load import File
from ctxd.cuts import access, marks
from ctxd.cuts.weights import kind_of, pages_of, weight_of
from ctxd.history import Access, Called, Media, ParsedMessage, Part, Result, Sight, Thought
from ctxd.refs import to_bytes

_SORTED = json.JSONEncoder(sort_keys=True)


class Outline(Struct, frozen=True):
    identity: bytes  # empty where it does not identify the history
    role: str
    has_results: bool
    size: int  # as `weights.py` counts
    links: tuple[marks.Link, ...]  # whose originals the session needs
    stays: str = ""  # this and the next as in ParsedMessage
    sight: Sight = "all"
    files: tuple[File, ...] = ()
    access: Access = "words"
    is_clipped: bool = False  # by the agent, and given links: the identity is the one that it had whole
    is_reshaped: bool = False  # it lost a part in that, so a cut's slots no longer name its parts
    after: int | None = None  # the hash of the message before it, where another there might change how it reads


def outline_of(parsed: ParsedMessage) -> Outline:
    solid = [part for part in parsed.parts if not isinstance(part, Thought)]
    hashed, has_results = hashlib.sha256(parsed.role.encode()), False
    links: list[marks.Link] = []
    files: list[File] = []
    for slot, part in enumerate(solid):
        data = _content(part)
        if isinstance(part, Media):
            key, kind = f"{len(data):x}-{zlib.crc32(data):x}", kind_of(part)
            files.append(
                File(key, kind, len(data), weight_of(part), pages_of(part), slot, "none" if part.fixed else "stub")
            )
        hashed.update(b"%d:%b" % (len(data), data))
        if b"ctxd" in data:  # every mark of a link has it
            links += marks.in_part(part, parsed.role)
        has_results |= isinstance(part, Result) and not part.fixed
    identity = hashed.digest()[:12] if parsed.role != "system" and (solid or not parsed.parts) else b""
    size = sum(map(weight_of, parsed.parts))
    role, shown = parsed.role, access.shown_by(parsed)
    return Outline(identity, role, has_results, size, tuple(links), parsed.stays, parsed.sight, tuple(files), shown)


def _content(part: Part) -> bytes:
    if isinstance(part, Called):
        return _SORTED.encode([part.call.id, part.call.tool, part.call.input]).encode()
    if isinstance(part, Result):
        return to_bytes(f"{part.id}\0{part.text}")
    return b"" if isinstance(part, Thought) else to_bytes(part.data if isinstance(part, Media) else part.text)
