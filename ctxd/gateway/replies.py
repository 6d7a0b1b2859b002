"""Reads how a model call went from its response, as that passes. It changes nothing."""

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from ctxd.apis import APIS, out_of_envelope
from ctxd.events import Failure, Said, Usage
from ctxd.formats.endings import failure
from ctxd.framing import jsontext
from ctxd.framing.framer import Framer, Run, every_frame, frames_in
from ctxd.framing.grammars import JSONL, SSE, Grammar
from ctxd.gateway.codings import Decoder, Undecodable
from ctxd.gateway.last_words import LastWords
from ctxd.logs import fault, log
from ctxd.streams import Reader, WrongShape

MAX_READ_BYTES = 16 * 2**20  # of one frame, or of a response that is not a stream
_MAX_ERROR_CHARS = 16384

_ENDING_FIELDS = "|".join(sorted({re.escape(field) for api in APIS for field in api.ending_fields}))
_ANNOUNCEMENTS = "|".join(pattern for api in APIS for pattern in api.announcements)
# Inside a string, quotes are escaped, so these match only a frame's own fields and values.
_MAY_END = re.compile(rf'"(?:{_ENDING_FIELDS})"(?!\s*:\s*(?:null|false))'.encode())
_ANNOUNCEMENT = re.compile(_ANNOUNCEMENTS.encode())
_NOT_BLANK = re.compile(rb"\S")
_RESPONSE_IDS = [api.response_id for api in APIS if api.response_id]

Ending = Usage | Failure


class ReplyReader:
    """`begun` says whether the model has said anything yet. `id` is the response's, if a request may follow it."""

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        self.begun = False
        self.id: str | None = None
        self.words = LastWords()
        self._status = status
        self._headers = headers
        self._is_plain = "content-encoding" not in headers
        self._reader = Reader()
        self._decoder: Decoder | None = None
        self._stream: tuple[Grammar, Framer] | None = None
        self._whole = bytearray()
        self._given_up = False

    def read(self, chunk: bytes, *, last: bool) -> list[Ending]:
        """Never raises. After a piece that it cannot read, it reads no more."""
        if self._given_up:
            return []
        try:
            return self._read(chunk, last)
        except Undecodable as error:
            log.warning("response_not_read", reason=str(error))
        except Exception as error:
            log.error("response_not_read", **fault(error))
        self._given_up = self.begun = True
        self._whole.clear()
        return []

    def is_routine(self, chunk: bytes) -> bool:
        """Whether the next piece is whole frames that tell of no ending. `note_routine` then stands in for `read`."""
        if not (self._stream and self._is_plain and self.begun):
            return False
        grammar, framer = self._stream
        return framer.is_between_frames and chunk.endswith(grammar.usual_ends) and not _MAY_END.search(chunk)

    def note_routine(self, chunk: bytes) -> None:
        assert self._stream
        self.words.add_frames(self._stream[0], chunk)

    def _read(self, chunk: bytes, last: bool) -> list[Ending]:
        if self._decoder is None:
            self._decoder = Decoder(self._headers.get("content-encoding", ""), MAX_READ_BYTES)
        plain = self._decoder.decode(chunk)
        is_opening = not self._stream and (not self._whole or self._whole.isspace())  # blanks tell no grammar
        if plain and is_opening and (grammar := self._grammar(plain)):
            self._stream = grammar, Framer(grammar)
        if self._stream:
            return self._read_stream(*self._stream, plain, last)
        self._whole += plain
        if len(self._whole) > MAX_READ_BYTES:
            raise Undecodable(f"it is larger than {MAX_READ_BYTES:,} bytes")
        if self._status >= 400:
            return [self._refusal(bytes(self._whole))] if last else []
        if not self.begun and (first := _NOT_BLANK.search(self._whole)):  # an object may prove to be an error
            self.begun = not (first[0] == b"{" and _MAY_END.search(self._whole))
        if not last:
            return []
        self.words.add_payload(whole := bytes(self._whole))
        return list(self._endings(whole))

    def _grammar(self, opening: bytes) -> Grammar | None:
        """Some servers give a stream no content type."""
        if self._status >= 400:
            return None
        if "ndjson" in self._headers.get("content-type", ""):
            return JSONL
        return None if opening.lstrip()[:1] in b"{[" else SSE

    def _read_stream(self, grammar: Grammar, framer: Framer, plain: bytes, last: bool) -> list[Ending]:
        runs = framer.feed(plain, MAX_READ_BYTES) if plain else []
        endings: list[Ending] = []
        for kind, run in runs + framer.finish() if last else runs:
            if kind is not Run.FRAMES:
                continue
            if not self.begun:
                frames = frames_in(grammar, run, every_frame)
                payloads = (grammar.payload(run[start:end]).strip() for start, end in frames)  # a comment has none
                self.begun = not all(map(_ANNOUNCEMENT.search, filter(None, payloads)))
            self.words.add_frames(grammar, run)
            if _MAY_END.search(run):
                for start, end in frames_in(grammar, run, _next_that_may_end):
                    endings += self._endings(grammar.payload(run[start:end]))
        return endings

    def _endings(self, payload: bytes) -> Iterator[Ending]:
        try:
            decoded = jsontext.decode(payload)
            for frame in decoded if isinstance(decoded, list) else [decoded]:  # Gemini streams a list, without `alt`
                if isinstance(frame, dict):
                    self.id = next(filter(None, (id_in(frame) for id_in in _RESPONSE_IDS)), self.id)
                    events = self._reader.read(out_of_envelope(frame))
                    self.words.add_whole("\n".join(event.text for event in events if isinstance(event, Said)))
                    yield from (event for event in events if isinstance(event, Usage | Failure))
        except (jsontext.Unreadable, WrongShape):
            return

    def _refusal(self, body: bytes) -> Failure:
        try:
            decoded = jsontext.decode(body)
            told = failure(decoded[0] if isinstance(decoded, list) else decoded)
        except (jsontext.Unreadable, WrongShape, LookupError, AttributeError):
            told = Failure(message=body[:_MAX_ERROR_CHARS].decode(errors="replace"))
        return replace(told, status=self._status)


def _next_that_may_end(run: bytes, start: int) -> int:
    found = _MAY_END.search(run, start)
    return found.start() if found else -1
