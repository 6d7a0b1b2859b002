"""One client, from its control lines to the end of its stream."""

import socket
import time
from contextlib import suppress
from typing import Any

import anyio
import msgspec
from anyio.abc import SocketStream

from ctxd.daemon import control
from ctxd.daemon.hello import Hello
from ctxd.daemon.outbox import Outbox
from ctxd.daemon.stream import Stream
from ctxd.daemon.submissions import SUBMIT, Submissions
from ctxd.events import ModelSeen, Signal
from ctxd.framing.grammars import JSONL, SSE
from ctxd.framing.opening import Control, Opening, Padding, StreamStart
from ctxd.logs import fault, log
from ctxd.system import peer_pid

_CHUNK_BYTES = 240 * 2**10  # all that a socket holds
MAX_QUEUED_SIGNALS = 1024
MIN_SHARED_BUFFER_BYTES = 256 * 2**20
CROWDED_FRAME_BYTES = 2**18


class Buffers:
    """The bytes of unanswered frames, over all connections. When they are too many, only small frames are held."""

    def __init__(self) -> None:
        self.held_bytes = 0

    def frame_limit(self, max_frame_bytes: int) -> int:
        crowded = self.held_bytes > max(MIN_SHARED_BUFFER_BYTES, 2 * max_frame_bytes)
        return min(max_frame_bytes, CROWDED_FRAME_BYTES) if crowded else max_frame_bytes


class Connection:
    def __init__(self, daemon: control.Daemon, buffers: Buffers, stream: SocketStream, raw: socket.socket) -> None:
        self.outbox = Outbox(stream, raw)
        self._daemon = daemon
        self._engine = daemon.engine
        self._buffers = buffers
        self._stream = stream
        self._socket = raw
        self._private_session = ""
        self._held_bytes = self._received_bytes = 0
        self._stopping = False
        self._submissions = Submissions()

    async def serve(self) -> None:
        try:
            with self._engine.private_session() as self._private_session:
                if start := await self._open():
                    await self._relay(start)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            pass  # the client has hung up
        finally:
            self._hold(0)

    def stop_reading(self) -> None:
        """What has arrived is still answered; then the input ends."""
        self._stopping = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)

    async def _open(self) -> StreamStart | None:
        opening, ended = Opening(), False
        while True:
            piece = opening.next(self._frame_limit(), ended=ended)
            if isinstance(piece, StreamStart):
                return piece
            if isinstance(piece, Padding):
                self.outbox.add(piece.raw, len(piece.raw))
            elif isinstance(piece, Control):
                self.outbox.add(b"", piece.size)
                if piece.message["type"] == "ctxd.watch":
                    await self._watch()
                    return None
                await self._obey(piece.message)
                await anyio.lowlevel.checkpoint()
                if framing := self.outbox.hello.framing:
                    return StreamStart(SSE if framing == SSE.name else JSONL, opening.take_rest())
            else:
                await self.outbox.flush(self._received_bytes)
                self._hold(opening.held_bytes)
                if ended:
                    return None
                chunk = await self._receive()
                opening.feed(chunk)
                ended = not chunk
                if ended and self._resumes_elsewhere():
                    return None

    async def _obey(self, message: dict[str, Any]) -> None:
        outbox = self.outbox
        outbox.working = True
        try:
            if message["type"] == "ctxd.hello":
                await self._greet(message)
                return
            if message["type"] == SUBMIT:
                reply = await self._submissions.answer(message, self._engine)
            else:
                message = {"cwd": outbox.hello.cwd} | message
                async with self._engine.answering(self._has_hung_up, peer_pid(self._socket)):
                    reply = await control.answer(self._daemon, message, outbox.hello.session or self._private_session)
            outbox.add_own(reply["type"], reply)
        except control.Refusal as refusal:
            outbox.add_error(refusal.code, str(refusal))
        except Exception as error:
            log.error("request_failed", request=message["type"], **fault(error))
            outbox.add_error("failed", "the daemon could not answer; its log says why")
        finally:
            outbox.working = False
        await outbox.flush()

    async def _greet(self, message: dict[str, Any]) -> None:
        given = {name: value for name, value in message.items() if value is not None}
        hello = self.outbox.hello = control.parse(msgspec.structs.asdict(self.outbox.hello) | given, Hello)
        if hello.session and (hello.model or hello.window):
            await self._engine.submit(ModelSeen(model=hello.model, window=hello.window), hello.session)

    async def _relay(self, start: StreamStart) -> None:
        outbox, began = self.outbox, time.perf_counter()
        outbox.grammar, outbox.hello.framing = start.grammar, start.grammar.name
        stream = Stream(self._engine, outbox, self._private_session)
        log.debug("connection_opened", session=stream.session, framing=start.grammar.name)
        self._hold(len(start.rest))
        try:
            if not start.rest:
                await outbox.flush(self._received_bytes)
            chunk, start.rest = start.rest or await self._receive(), b""
            while chunk or not self._resumes_elsewhere():
                outbox.working = True
                await stream.feed(chunk, self._frame_limit())
                outbox.working = False
                await outbox.flush(self._received_bytes)
                self._hold(stream.framer.held_bytes)
                if not chunk:
                    return
                del chunk  # it may be a whole frame, and the next may be hours away
                chunk = await self._receive()
        finally:
            log.debug(
                "connection_closed",
                session=stream.session,
                framing=start.grammar.name,
                received_bytes=self._received_bytes,
                sent_bytes=outbox.sent_bytes,
                duration_ms=round(1000 * (time.perf_counter() - began), 1),
            )

    async def _watch(self) -> None:
        """Sends every signal until the client hangs up or the daemon stops."""
        queue, signals = anyio.create_memory_object_stream[Signal](MAX_QUEUED_SIGNALS)

        def tell(signal: Signal) -> None:
            try:
                queue.send_nowait(signal)
            except (anyio.WouldBlock, anyio.ClosedResourceError):
                queue.close()

        async def forward() -> None:
            with suppress(anyio.BrokenResourceError):
                self.outbox.add_own("ctxd.watch.reply", {"type": "ctxd.watch.reply"})
                await self.outbox.flush()
                async for signal in signals:
                    self.outbox.add_own("ctxd.signal", signal)
                    await self.outbox.flush()
                self.outbox.add_error("too_slow", f"more than {MAX_QUEUED_SIGNALS} signals were left unread")
                await self.outbox.flush()
            tasks.cancel_scope.cancel()

        with queue, signals, self._engine.watch(tell):
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(forward)
                with suppress(anyio.BrokenResourceError):
                    while await self._receive():
                        pass
                tasks.cancel_scope.cancel()

    async def _receive(self) -> bytes:
        try:
            chunk = await self._stream.receive(_CHUNK_BYTES)
        except anyio.EndOfStream:
            return b""
        self._received_bytes += len(chunk)
        return chunk

    def _has_hung_up(self) -> bool:
        """Reading cannot tell: a client that waits for its reply may have ended its input too."""
        try:
            self._socket.send(b"")
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return False

    def _resumes_elsewhere(self) -> bool:
        """Whether the input was cut short by a stop, and the client will send its unfinished frame again."""
        return self._stopping and self.outbox.hello.envelopes

    def _frame_limit(self) -> int:
        return self._buffers.frame_limit(self._engine.config.daemon.max_frame_bytes)

    def _hold(self, size: int) -> None:
        self._buffers.held_bytes += size - self._held_bytes
        self._held_bytes = size
