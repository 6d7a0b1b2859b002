"""The texts that a cut may set aside, and the line or two that then stands for each."""

import base64
import re
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import gists, marks
from ctxd.cuts.access import holds_a_file
from ctxd.cuts.indexed import Spot
from ctxd.cuts.weights import weight_of
from ctxd.events import NO_TOOL, ToolResult
from ctxd.formats.calls import COMMAND_BEGAN, PATCHED, REMOVED, tool_call
from ctxd.formats.fields import string
from ctxd.history import Called, Change, Media, Part, Result, Words, typed_in
from ctxd.refs import REF_PATTERN, ref_of, to_bytes
from ctxd.session import changed_files
from ctxd.session.brief import VERBATIM_BYTES
from ctxd.session.brief_thread import GAP
from ctxd.session.judge import NOT_THE_USERS
from ctxd.session.outcomes import outcome_of, stop_of
from ctxd.text import clip, plain
from ctxd.tiers import calls
from ctxd.tiers.arrival import MIN_LOG_SAVING_BYTES
from ctxd.tiers.focus import Focus
from ctxd.tiers.summaries import Summariser

Kind = Literal[
    "read", "stub", "output", "failure", "report", "receipt", "written", "media", "request", "words", "status"
]

MIN_TEXT_CHARS = 300  # a stub would save next to nothing of a shorter one
_MIN_WORDS_CHARS = 1000
_MAX_RECEIPT_CHARS = 4000  # of a job that has started
_NAME_BYTES = 60
_MAX_NAMED_FILES, _FILES_BYTES = 16, 400  # of a patch or a command
_COMMAND_START_BYTES = 120
_WHOLE_FILE_KEYS = ("content", "contents", "file_text")
_STUB = re.compile(rf"\[ctxd: [^\n]{{1,200}} set aside[^\n]{{0,200}} {REF_PATTERN}[^\n]*\]")


class Links(Struct, frozen=True):
    """How the model can get a text back."""

    folder: str  # of the originals
    tool: str | None = None  # that follows links, where the model has no shell

    def path(self, ref: str) -> str:
        return f"{self.folder}/{ref}"

    def mark(self, what: str, ref: str, *, in_full: bool = False) -> str:
        """The whole path is long, so one stub gives it and the others their refs."""
        if self.tool == NO_TOOL:
            return f"[ctxd: {what} set aside: if you need it, get it afresh. Kept for the user as {ref}]"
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
        self.has_gist, self._gist = gist is not None, gist

    @cached_property
    def gist(self) -> str:
        return self._gist() if self._gist else ""


def of_result(spot: Spot, part: Result, result: ToolResult, links: Links) -> Piece | None:
    text = part.text
    if result.keep or len(text) < MIN_TEXT_CHARS:
        return None
    if earlier := _STUB.match(text):
        return _of_earlier_stub(spot, part, _joined(earlier[0], gists.verdict_in_stub(result)), links)
    has_job_id = bool((stop := stop_of(result)) and stop.job)
    if has_job_id and len(text) <= _MAX_RECEIPT_CHARS:  # a later brief reads the job from it
        return None
    kind, data = _kind_of(result), to_bytes(text)
    name = f" of {_file_name(result.path)}" if result.path and kind == "read" else ""
    if wholes := marks.summarised(text):  # a hook shortened it on arrival
        name += f" (shortened from {wholes[0]})"
    what, ref = amount(text) + name, ref_of(data)
    verdict = gists.verdict(result) if result.command or kind in ("output", "failure") else ""
    verdict = f"{GAP} {outcome_of(result)}" if has_job_id else verdict

    def stub(gist: str, in_full: bool) -> Change:
        return _joined(links.mark(what, ref, in_full=in_full), verdict, "" if gist == verdict else gist)

    def gist() -> str:
        if kind == "failure":
            return gists.of_failure(text, Focus(result.command, result.exit_code, True))
        if result.command and (files := gists.of_diff(text)):
            return files
        if kind == "read":
            return gists.of_source(text, result.path or result.command or "", first_line=gists.first_line_of(result))
        if kind == "output" and (result.command or "\n" in text.strip()):
            return gists.of_hits(text) or (gists.ending(text, verdict) if result.command else gists.opening(text, 200))
        return "" if kind == "receipt" else gists.opening(text, gists.room_for(len(text)))

    return Piece(spot, part, kind, [data], stub, gist)


def _of_earlier_stub(spot: Spot, part: Result, opening: str, links: Links) -> Piece:
    """The caller has kept what a cut gave it, or a tool printed such a mark. So what follows the mark is stored too."""
    data = to_bytes(part.text)
    ref = ref_of(data)

    def stub(paragraphs: str, in_full: bool) -> Change:
        return _joined(opening, paragraphs, links.mark(marks.OF_GIST, ref, in_full=in_full))

    return Piece(spot, part, "stub", [data], stub)


def of_call(spot: Spot, part: Called, links: Links) -> Piece | None:
    """Long strings leave with their keys. A model imitates its earlier calls, and a tool must refuse such a copy.

    Each is stored by itself, so that a written file comes back as it was.
    """
    call = part.call
    places = [] if part.fixed else list(_long_places(call.input, "", marks.MAX_ARGUMENT_DEPTH))
    if not places:
        return None
    originals = {text: to_bytes(text) for _, text in places}
    refs, longest = {text: ref_of(data) for text, data in originals.items()}, max(originals, key=len)
    rest = _without(call.input, originals, marks.MAX_ARGUMENT_DEPTH)
    left = tool_call(call.id, call.tool, rest)
    earlier = string(rest.pop(REMOVED, None))
    told: dict[str, object] = {}
    writes = ""
    if call.command and call.command != left.command:
        is_short = len(call.command) <= _COMMAND_START_BYTES
        told[COMMAND_BEGAN] = call.command if is_short else gists.opening(call.command, _COMMAND_START_BYTES)
        files = [] if call.patched else changed_files.written_by(call.command)[:_MAX_NAMED_FILES]
        if any(file not in str(told[COMMAND_BEGAN]) for file in files):  # whose earlier reads are now out of date
            writes = clip(f"It writes to: {plain(' '.join(files))}", _FILES_BYTES)
    if call.patched != left.patched:
        told[PATCHED] = list(call.patched[:_MAX_NAMED_FILES])

    def stub(gist: str, in_full: bool) -> Change:
        lines = [earlier]
        for name, text in places:
            what = f"{_short_name(name)} ({amount(text)}){marks.OF_ARGUMENT}"
            lines.append(links.mark(what, refs[text], in_full=in_full and text == longest))
            if text == longest:
                lines += [writes, gist]
                gist, in_full = "", False
        return {**rest, REMOVED: _joined(*lines), **told}

    def gist() -> str:
        is_whole_file = any((call.input or {}).get(key) == longest for key in _WHOLE_FILE_KEYS)
        return gists.of_source(longest, call.path or "", first_line=1 if is_whole_file else None)

    return Piece(spot, part, "written", list(originals.values()), stub, gist)


def of_words(spot: Spot, part: Words, kind: Literal["request", "words", "status"], links: Links) -> Piece | None:
    """A message in the user's role, the model's words, or a status that an agent sends anew with each message."""
    data = to_bytes(part.text)
    is_short = len(data) <= VERBATIM_BYTES if kind == "request" else len(part.text) < _MIN_WORDS_CHARS
    if part.fixed or (is_short and kind != "status"):
        return None
    label, ref = NOT_THE_USERS if part.passages and not typed_in(part.passages) else "", ref_of(data)
    what, gap = (marks.OF_STATUS, "") if kind == "status" else (marks.OF_WORDS, GAP)

    def stub(paragraphs: str, in_full: bool) -> Change:
        return _joined(label, paragraphs or gap, links.mark(what, ref, in_full=in_full))

    return Piece(spot, part, kind, [data], stub)


def of_log(spot: Spot, part: Words | Result, focus: Focus, links: Links) -> Piece | None:
    """A log that loses only its routine lines, for a model that cannot follow a link."""
    if part.fixed or len(data := to_bytes(part.text)) <= VERBATIM_BYTES or holds_a_file(part.text):
        return None
    summariser = Summariser(data, replace(focus, link_tool=links.tool), links.path(ref_of(data)))
    thinned = summariser.thinned(len(data) - MIN_LOG_SAVING_BYTES)
    return Piece(spot, part, "request", [data], lambda *_: thinned) if thinned else None


def of_media(spot: Spot, part: Media, links: Links) -> Piece | None:
    if part.fixed:
        return None
    data = media_bytes(part)
    what, ref = description(part, data), ref_of(data)

    def stub(excerpt: str, in_full: bool) -> Change:
        return _joined(NOT_THE_USERS if excerpt else "", excerpt, links.mark(what, ref, in_full=in_full))

    return Piece(spot, part, "media", [data], stub)


def description(media: Media, data: bytes) -> str:
    name = f' "{_short_name(media.name)}"' if media.name else ""
    return f"{_short_name(media.media_type)}{name} ({len(data):,} bytes)"


def media_bytes(media: Media) -> bytes:
    """What is stored of it: the file itself, so that its link opens as one."""
    try:
        return base64.b64decode(media.data, validate=True) if media.encoded else to_bytes(media.data)
    except ValueError:
        return to_bytes(media.data)


def _kind_of(result: ToolResult) -> Kind:
    if result.has_failed:
        return "failure"
    if calls.is_edit(result.tool, result.command):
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


def long_strings(value: object) -> list[str]:
    return [text for _, text in _long_places(value, "", marks.MAX_ARGUMENT_DEPTH)]


def _long_places(value: object, name: str, depth: int) -> Iterator[tuple[str, str]]:
    """Each long string that is no stub, after a name such as `edits.0.new_string`."""
    if isinstance(value, str):
        if len(value) >= MIN_TEXT_CHARS and not _STUB.search(value, 0, 4 * MIN_TEXT_CHARS):
            yield name, value
    elif depth and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _long_places(item, f"{name}.{key}" if name else str(key), depth - 1)


def _without(value: Any, texts: Container[str], depth: int) -> Any:
    def stays(item: object) -> bool:
        return not (isinstance(item, str) and item in texts)

    if isinstance(value, dict) and depth:
        return {key: _without(item, texts, depth - 1) for key, item in value.items() if stays(item)}
    if isinstance(value, list) and depth:
        return [_without(item, texts, depth - 1) for item in value if stays(item)]
    return value
