"""The texts that a cut may set aside, and the line or two that then stands for each."""

import base64
import binascii
import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from ctxd.cuts import gists, marks
from ctxd.cuts.indexed import Spot
from ctxd.cuts.weights import weight_of
from ctxd.events import ToolResult
from ctxd.history import Called, Change, Media, Part, Result, Words, typed_in
from ctxd.refs import REF_PATTERN, ref_of, to_bytes
from ctxd.session.brief import VERBATIM_BYTES
from ctxd.session.judge import NOT_THE_USERS
from ctxd.text import clip, plain
from ctxd.tiers import calls
from ctxd.tiers.focus import Focus

Kind = Literal["read", "stub", "output", "failure", "report", "receipt", "written", "media", "request", "words"]

MIN_TEXT_CHARS = 300  # a stub would save next to nothing of a shorter one
_MIN_WORDS_CHARS = 1000
_NAME_BYTES = 60
_REQUEST_START_BYTES, _WORDS_START_BYTES, _COMMAND_START_BYTES = 800, 200, 120
_WHOLE_FILE_KEYS = ("content", "contents", "file_text")
_LINE_NUMBERS = re.compile(r"^\d+: ", re.MULTILINE)
_STUB = re.compile(rf"\[ctxd: [^\n]{{1,200}} set aside[^\n]{{0,200}} {REF_PATTERN}[^\n]*\]")


class Links(Struct, frozen=True):
    """How the model can get a text back."""

    folder: str  # of the originals
    tool: str | None = None  # that follows links, where the model has no shell

    def path(self, ref: str) -> str:
        return f"{self.folder}/{ref}"

    def mark(self, what: str, ref: str, *, in_full: bool = False) -> str:
        """The whole path is long, so one stub gives it and the others their refs."""
        where = f" (or read {self.path(ref)}; every such ref is a file in that folder)" if in_full else ""
        return f"[ctxd: {what} set aside: {self.tool or 'ctxd get'} {ref}{where}]"


Stub = Callable[[str, bool], Change]  # from a gist, and whether to give the whole path


class Piece:
    """A part that can be set aside."""

    def __init__(
        self,
        spot: Spot,
        part: Part,
        kind: Kind,
        originals: list[bytes],
        stub: Stub,
        gist: Callable[[], str] | None = None,
    ) -> None:
        """`originals` are what its stub links to. `gist` writes the lines worth keeping, and is slow."""
        self.spot, self.part, self.kind, self.originals, self.stub = spot, part, kind, originals, stub
        self.bare_size = weight_of(part, stub("", False))
        self.has_gist = gist is not None
        self._gist = gist

    @cached_property
    def gist(self) -> str:
        return self._gist() if self._gist else ""


def of_result(spot: Spot, part: Result, result: ToolResult, links: Links) -> Piece | None:
    text = part.text
    if result.keep or len(text) < MIN_TEXT_CHARS:
        return None
    if earlier := _STUB.match(text):
        return _of_earlier_stub(spot, part, earlier[0], links)
    kind, data = _kind_of(result), to_bytes(text)
    name = f" of {_file_name(result.path)}" if result.path and kind == "read" else ""
    if wholes := marks.summarised(text):  # a hook shortened it on arrival
        name += f" (shortened from {wholes[0]})"
    what, ref = amount(text) + name, ref_of(data)

    def gist() -> str:
        if kind == "failure":
            return gists.of_failure(text, Focus(result.command, result.exit_code, True))
        if kind == "read":
            return gists.of_source(text, result.path or result.command or "")
        if kind == "output" and (result.command or "\n" in text.strip()):
            return gists.of_hits(text) or (gists.ending(text) if result.command else gists.opening(text, 200))
        return "" if kind == "receipt" else gists.opening(text, gists.room_for(len(text)))

    return Piece(spot, part, kind, [data], lambda gist, full: _joined(links.mark(what, ref, in_full=full), gist), gist)


def _of_earlier_stub(spot: Spot, part: Result, mark: str, links: Links) -> Piece:
    """The caller has kept what a cut gave it, or a tool printed such a mark. So what follows the mark is stored too."""
    data = to_bytes(part.text)
    ref = ref_of(data)

    def stub(_: str, in_full: bool) -> Change:
        return _joined(mark, links.mark(marks.OF_GIST, ref, in_full=in_full))

    return Piece(spot, part, "stub", [data], stub)


def of_call(spot: Spot, part: Called, links: Links) -> Piece | None:
    """Each long string among the arguments is stored by itself, so that a written file comes back as it was."""
    call = part.call
    texts = [] if part.fixed else list(dict.fromkeys(long_strings(call.input)))
    if not texts:
        return None
    originals = list(map(to_bytes, texts))
    refs, longest = dict(zip(texts, map(ref_of, originals), strict=True)), max(texts, key=len)
    commands = {text for text in texts if call.command and text[:MIN_TEXT_CHARS] in call.command}

    def stub(gist: str, in_full: bool) -> Change:
        stubbed = {}
        for text, ref in refs.items():
            mark = links.mark(amount(text) + marks.OF_ARGUMENT, ref, in_full=in_full and text == longest)
            start = gists.opening(text, _COMMAND_START_BYTES) if text in commands else ""
            stubbed[text] = _joined(start, mark, gist if text == longest else "")
        changed: dict[str, Any] = _with_strings(call.input, stubbed, marks.MAX_ARGUMENT_DEPTH)
        return changed

    def gist() -> str:
        defined = gists.of_source(longest, call.path or "")
        is_whole_file = any((call.input or {}).get(key) == longest for key in _WHOLE_FILE_KEYS)
        return defined if is_whole_file else _LINE_NUMBERS.sub("", defined)  # they would not be the file's

    return Piece(spot, part, "written", originals, stub, gist)


def of_words(spot: Spot, part: Words, is_users: bool, links: Links) -> Piece | None:
    text = part.text
    if part.fixed or len(text) < (VERBATIM_BYTES // 4 if is_users else _MIN_WORDS_CHARS):
        return None
    data = to_bytes(text)
    if is_users and len(data) <= VERBATIM_BYTES:
        return None
    typed, ref = typed_in(part.passages), ref_of(data)
    start = gists.opening(typed or text, _REQUEST_START_BYTES if is_users else _WORDS_START_BYTES)
    start = _joined(NOT_THE_USERS, start) if part.passages and not typed else start

    def stub(_: str, in_full: bool) -> Change:
        return _joined(start, links.mark(marks.OF_WORDS, ref, in_full=in_full))

    return Piece(spot, part, "request" if is_users else "words", [data], stub)


def of_media(spot: Spot, part: Media, links: Links) -> Piece | None:
    if part.fixed:
        return None
    data = media_bytes(part)
    what, ref = description(part, data), ref_of(data)
    return Piece(spot, part, "media", [data], lambda _, full: links.mark(what, ref, in_full=full))


def description(media: Media, data: bytes) -> str:
    name = f' "{_short_name(media.name)}"' if media.name else ""
    return f"{_short_name(media.media_type)}{name} ({len(data):,} bytes)"


def media_bytes(media: Media) -> bytes:
    """What is stored of it: the file itself, so that its link opens as one."""
    try:
        return base64.b64decode(media.data, validate=True) if media.encoded else to_bytes(media.data)
    except (binascii.Error, ValueError):
        return to_bytes(media.data)


def _kind_of(result: ToolResult) -> Kind:
    if result.has_failed:
        return "failure"
    if result.tool and calls.is_edit_tool(result.tool) and result.command != "view":
        return "receipt"
    if calls.is_read(result.tool, result.command):
        return "read"
    if result.command and gists.ends_badly(result.text):  # a pipe hides the exit code
        return "failure"
    return "report" if calls.is_message(result.tool) else "output"


def amount(text: str) -> str:
    lines = text.count("\n") + (not text.endswith("\n"))
    return f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"


def _file_name(path: str) -> str:
    return _short_name(path.rstrip("/").rpartition("/")[2])


def _short_name(name: str) -> str:
    return clip(" ".join(plain(name).split()), _NAME_BYTES)


def _joined(*lines: str) -> str:
    return "\n".join(filter(None, lines))


def long_strings(value: object, depth: int = marks.MAX_ARGUMENT_DEPTH) -> list[str]:
    if isinstance(value, str):
        return [value] if len(value) >= MIN_TEXT_CHARS and not _STUB.search(value, 0, 4 * MIN_TEXT_CHARS) else []
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for item in items for text in long_strings(item, depth - 1)] if depth else []


def _with_strings(value: Any, new: dict[str, str], depth: int) -> Any:
    if isinstance(value, dict) and depth:
        return {key: _with_strings(item, new, depth - 1) for key, item in value.items()}
    if isinstance(value, list) and depth:
        return [_with_strings(item, new, depth - 1) for item in value]
    return new.get(value, value) if isinstance(value, str) else value
