"""One connection's stream: frames in, the same frames out, with results replaced and signals put before them."""

import math
import time
from collections.abc import Iterable
from itertools import chain, islice

import anyio
from msgspec import Struct
from msgspec.structs import replace

from ctxd.apis import REQUESTS, Request, read_request
from ctxd.daemon.outbox import Outbox
from ctxd.engine.engine import Engine
from ctxd.events import Compacted, Event, Failure, JsonPath, ModelSeen, Prompt, Signal, ToolResult, Usage
from ctxd.formats.content import filled
from ctxd.formats.dialect import SUCCEEDED
from ctxd.framing import jsontext
from ctxd.framing.framer import Framer, Run, every_frame, frames_in
from ctxd.framing.grammars import SSE
from ctxd.logs import fault, log
from ctxd.streams import Reader, WrongShape
from ctxd.streams.pieces import Found, frames_of_interest
from ctxd.tiers.policy import MIN_SAVING_BYTES

_OFF_LOOP_BYTES = 2**18  # a larger frame is decoded and spliced in a thread
_FRAMES_ON_LOOP = 256  # of one chunk; a thread reads the rest
_EVENTS_PER_TURN = 256
_MAX_GREETED_SESSIONS = 1024
_SAVED_BEFORE_REPLY = (Usage, Failure, Compacted, Prompt)  # and signals
_BURST_S = 0.05  # a usage this soon after another is written behind: some streams put one in every chunk


class _Frame(Struct):
    start: int
    end: int
    events: list[Event]
    native: bool = False
    program: str | None = None
    too_large: bool = False
    is_broken_request: bool = False
    request: Request | None = None  # where the hello asks for whole histories

    @property
    def may_be_slow(self) -> bool:
        is_only_usage = len(self.events) == 1 and isinstance(self.events[0], Usage)
        return self.end - self.start > MIN_SAVING_BYTES and not is_only_usage


class Stream:
    def __init__(self, engine: Engine, outbox: Outbox, private_session: str) -> None:
        self.framer = Framer(outbox.grammar)
        self.session = outbox.hello.session or private_session  # the latest one, for the log
        self._engine = engine
        self._outbox = outbox
        self._grammar = outbox.grammar
        self._private_session = private_session
        self._reader = Reader()
        self._greeted: dict[str, str | None] = {}  # the sessions told of the hello, each with its latest model
        self._complained = False
        self._must_save = False
        self._call_ended = False
        self._usage_at = -math.inf  # when the latest event came, if it was a usage

    async def feed(self, chunk: bytes, max_frame_bytes: int) -> None:
        """Adds the reply to the outbox. An empty chunk is the end of input."""
        for kind, run in self.framer.feed(chunk, max_frame_bytes) if chunk else self.framer.finish():
            if kind is Run.FRAMES:
                if frames := await self._frames(run):
                    await self._answer(run, frames)
                    continue
            elif kind is Run.TOO_LARGE:
                self._note_too_large(max_frame_bytes)
            self._outbox.add(run, len(run))
        if not chunk and self._outbox.hello.answer and not self._call_ended:
            await self._submit(_Frame(0, 0, [SUCCEEDED]))
            self._outbox.add_error("no_usage", "the answer holds no token counts that ctxd can read")
        self._must_save |= self._call_ended and not chunk
        if self._must_save:
            await self._save()

    async def _frames(self, run: bytes) -> list[_Frame]:
        """The frames that need more than passing on."""
        limit = self._engine.config.daemon.max_frame_bytes
        is_small, start = len(run) < _OFF_LOOP_BYTES, self._grammar.skip_blank(run, 0)
        if is_small and self._grammar.frame_end(run, start) == len(run):  # a lone frame is as quickly read as judged
            return self._read([(start, len(run), run[start:])], limit)
        if len(run) <= limit:
            spans = frames_of_interest(self._grammar, run)
        else:
            spans = ((start, end, run[start:end]) for start, end in frames_in(self._grammar, run, every_frame))
        if not is_small:
            return await anyio.to_thread.run_sync(self._read, spans, limit)
        frames = self._read(islice(spans, _FRAMES_ON_LOOP), limit)
        if following := next(spans, None):
            frames += await anyio.to_thread.run_sync(self._read, chain([following], spans), limit)
        return frames

    def _read(self, spans: Iterable[Found], limit: int) -> list[_Frame]:
        frames = []
        for start, end, raw in spans:
            if end - start > limit:
                frames.append(_Frame(start, end, [], too_large=True))
            elif self._outbox.hello.history and (request := read_request(self._grammar.payload(raw))):
                frames.append(_Frame(start, end, self._request_events(request), request=request))
            elif self._outbox.hello.history and REQUESTS.is_broken(self._grammar.payload(raw)):
                frames.append(_Frame(start, end, [], is_broken_request=True))
            elif events := self._events(raw):
                frames.append(_Frame(start, end, events, self._reader.native, self._reader.program))
        return frames

    def _request_events(self, request: Request) -> list[Event]:
        hello = self._outbox.hello
        history = replace(request.history, results_seen=hello.results_seen)
        if hello.hides_tools and not history.has_tools:
            history = replace(history, has_tools=None)
        return [ModelSeen(model=history.model, window=request.window), history] if request.window else [history]

    def _events(self, frame: bytes) -> list[Event]:
        payload = self._grammar.payload(frame)
        try:
            decoded = jsontext.decode(payload)
            if not isinstance(decoded, dict):
                raise WrongShape("not a JSON object")
            return self._reader.read(decoded)
        except (jsontext.Unreadable, WrongShape) as error:
            if payload.strip() and not (self._grammar is SSE and payload.strip() == b"[DONE]"):
                self._complain(frame, reason=str(error))
        except Exception as error:
            self._complain(frame, **fault(error))
        return []

    async def _answer(self, run: bytes, frames: list[_Frame]) -> None:
        if len(frames) > 1:
            await self._engine.expect(
                (self._session_of(each, frame), each.agent) for frame in frames for each in frame.events
            )
        done = 0
        for frame in frames:
            if frame.start > done:
                self._outbox.add(run[done : frame.start], frame.start - done)
            if frame.start and frame.may_be_slow:  # what is ready leaves first
                await self._save()
                await self._outbox.flush()
            if frame.too_large:
                self._note_too_large(self._engine.config.daemon.max_frame_bytes)
            if frame.is_broken_request and self._outbox.hello.signals:
                self._outbox.add_error("history_malformed", "the history passes uncut: it is no list of messages")
            raw, done = run[frame.start : frame.end], frame.end
            strings, messages = await self._submit(frame)
            if frame.request and messages is not None:
                self._outbox.add(self._grammar.with_payload(raw, frame.request.rewritten(messages)), len(raw))
            elif strings and len(raw) >= _OFF_LOOP_BYTES:
                self._outbox.add(await anyio.to_thread.run_sync(self._spliced, raw, strings), len(raw))
            else:
                self._outbox.add(self._spliced(raw, strings) if strings else raw, len(raw))
        if done < len(run):
            self._outbox.add(run[done:], len(run) - done)

    async def _submit(self, frame: _Frame) -> tuple[dict[JsonPath, jsontext.Value], tuple[int | bytes, ...] | None]:
        """Puts the frame's signals in the outbox, and returns the strings that change, and a request's messages."""
        strings: dict[JsonPath, jsontext.Value] = {}
        signals: list[Signal] = []
        hello = self._outbox.hello
        messages = None
        for count, event in enumerate(frame.events, 1):
            event = replace(event, link_tool=hello.link_tool) if hello.link_tool else event
            event = replace(event, cwd=hello.cwd, is_programs=True) if hello.cwd and not event.cwd else event
            event = replace(event, program=frame.program) if frame.program else event
            self.session = self._session_of(event, frame)
            if hello.model or hello.window:
                event = await self._with_hello(event, frame.native)
            outcome = await self._engine.submit(event, self.session)
            self._must_save |= bool(outcome.signal) or self._is_saved_first(event)
            self._call_ended |= isinstance(event, Failure) or (isinstance(event, Usage) and event.input_tokens > 0)
            if outcome.signal and hello.signals:
                signals = [earlier for earlier in signals if not _outdates(outcome.signal, earlier)] + [outcome.signal]
            if outcome.notice and hello.signals:
                self._outbox.add_error(outcome.notice.code, outcome.notice.message)
            messages = outcome.messages
            if outcome.replacement and isinstance(event, ToolResult):
                strings |= {copy.at: filled(copy, outcome.replacement) for copy in event.copies}
            if count % _EVENTS_PER_TURN == 0:
                await anyio.lowlevel.checkpoint()
        for signal in signals:
            self._outbox.add_own("ctxd.signal", signal)
        return strings, messages

    def _is_saved_first(self, event: Event) -> bool:
        before, self._usage_at = self._usage_at, time.monotonic() if isinstance(event, Usage) else -math.inf
        is_in_burst = isinstance(event, Usage) and self._usage_at - before < _BURST_S
        return isinstance(event, _SAVED_BEFORE_REPLY) and not is_in_burst

    async def _with_hello(self, event: Event, native: bool) -> Event:
        """The hello speaks for the main agent of each session on the connection.

        A stream may know the hello's model by another name, or state another window; the hello's window holds.
        Only a native event that names another model than the hello's switches it.
        """
        hello, session = self._outbox.hello, self.session
        if session not in self._greeted:
            if len(self._greeted) == _MAX_GREETED_SESSIONS:
                self._greeted.clear()
            self._greeted[session] = hello.model
            await self._engine.submit(ModelSeen(model=hello.model, window=hello.window), session)
        if event.agent or not hello.window or (native and not hello.covers(event.model)):
            return event
        if event.model and event.model != self._greeted[session]:
            self._greeted[session] = event.model
            await self._engine.submit(ModelSeen(model=event.model, window=hello.window), session)
        return replace(event, window=None) if isinstance(event, ModelSeen) and not native else event

    def _session_of(self, event: Event, frame: _Frame) -> str:
        own = event.session if frame.native else None
        return own or self._outbox.hello.session or event.session or self._private_session

    def _spliced(self, frame: bytes, strings: dict[JsonPath, jsontext.Value]) -> bytes:
        try:
            return self._grammar.with_payload(frame, jsontext.splice(self._grammar.payload(frame), strings))
        except (ValueError, TypeError, RecursionError) as error:
            log.error("fallback", session=self.session, **fault(error))
            return frame

    async def _save(self) -> None:
        if self._must_save:
            self._must_save = False
            await self._engine.flush()

    def _note_too_large(self, limit: int) -> None:
        own_limit = limit == self._engine.config.daemon.max_frame_bytes
        cause = f"daemon.max_frame_bytes ({limit:,})" if own_limit else f"{limit:,} bytes while the buffers are full"
        self._complain(b"", reason=f"larger than {cause}")
        if self._outbox.hello.signals:
            self._outbox.add_error("frame_too_large", f"the next frame is larger than {cause}, and passes unchanged")

    def _complain(self, frame: bytes, **why: object) -> None:
        if not self._complained:
            self._complained = True
            log.warning("frame_not_understood", session=self.session, bytes=len(frame) or None, **why)


def _outdates(signal: Signal, earlier: Signal) -> bool:
    """A frame that jumps past both thresholds gives only the handoff."""
    return earlier.signal == "warn" and (earlier.session, earlier.agent) == (signal.session, signal.agent)
