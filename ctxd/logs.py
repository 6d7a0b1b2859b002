"""The log: one line per event, as JSON, or in colour on a terminal. It holds sizes and refs, never content."""

import os
import select
import sys
import threading
import traceback
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from ctxd.errors import CtxdError
from ctxd.framing import jsontext

# structlog imports rich if it can, at a cost in memory and start-up time, for tracebacks that ctxd never shows.
sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
import structlog  # noqa: E402

if sys.modules["rich"] is None:
    del sys.modules["rich"]

MAX_VALUE_CHARS = 400
_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40}
_JOURNAL_PRIORITIES = {"debug": b"<7>", "info": b"<6>", "warning": b"<4>", "error": b"<3>"}  # journald strips these

Entry = MutableMapping[str, Any]


class _Stderr:
    """Drops lines that nobody reads, and counts them, rather than stall every agent behind a full pipe."""

    def __init__(self) -> None:
        self.dropped = 0
        self._turn = threading.Lock()
        self._room = select.poll()
        self._room.register(2, select.POLLOUT)

    def write(self, line: bytes) -> None:
        with self._turn:
            try:
                written = bool(self._room.poll(0)) and os.write(2, line + b"\n")
            except OSError:
                written = False
            self.dropped = 0 if written else self.dropped + 1

    debug = info = warning = error = write


class _Style:
    threshold = _LEVELS["warning"]
    console: structlog.typing.Processor | None = None
    journal = False


def _shape(_: object, level: str, entry: Entry) -> Entry:
    if _LEVELS[level] < _Style.threshold:
        raise structlog.DropEvent
    timestamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    fields = {key: _bounded(value) for key, value in entry.items() if value is not None}
    lost = {"lines_dropped_before": _stderr.dropped} if _stderr.dropped else {}
    return {"event": entry["event"], "level": level, **fields, **lost, "timestamp": timestamp}


def _bounded(value: object) -> object:
    return value[:MAX_VALUE_CHARS] + "..." if isinstance(value, str) and len(value) > MAX_VALUE_CHARS else value


def _render(logger: object, level: str, entry: Entry) -> tuple[tuple[bytes], dict[str, object]]:
    if _Style.console:
        entry["timestamp"] = datetime.now().strftime("%H:%M:%S")
        return (str(_Style.console(logger, level, entry)).encode(errors="backslashreplace"),), {}
    priority = _JOURNAL_PRIORITIES[level] if _Style.journal else b""
    return (priority + jsontext.printable(jsontext.encode(entry)),), {}


_stderr = _Stderr()
log: structlog.typing.FilteringBoundLogger = structlog.wrap_logger(
    _stderr, [_shape, _render], structlog.make_filtering_bound_logger(0), cache_logger_on_first_use=True
).bind()


def set_level(level: str) -> None:
    _Style.threshold = _LEVELS[level]


@contextmanager
def silenced() -> Iterator[None]:
    """For a command whose standard error is no log."""
    usual, _Style.threshold = _Style.threshold, max(_LEVELS.values()) + 1
    try:
        yield
    finally:
        _Style.threshold = usual


def choose_style() -> None:
    with suppress(OSError):  # children inherit the variable, so it counts only if it names this very stream
        stream = os.fstat(2)
        _Style.journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    if sys.stderr.isatty():
        # Values are shown by repr, so that an escape sequence in a tool's name stays text.
        colours = not os.environ.get("NO_COLOR")
        _Style.console = structlog.dev.ConsoleRenderer(16, colors=colours, repr_native_str=True, sort_keys=False)


def report(event: str, **fields: object) -> None:
    """What the store tells of itself. Whatever comes with a reason went wrong."""
    (log.warning if "reason" in fields else log.info)(event, **fields)


def cause(error: Exception) -> dict[str, object]:
    """Only ctxd's own errors have a message that is safe to log."""
    return {"reason": str(error)} if isinstance(error, CtxdError) else fault(error)


def fault(error: BaseException) -> dict[str, object]:
    """An unexpected error's type and place. Its message and its locals could hold an output."""
    frames = traceback.extract_tb(error.__traceback__)[-6:]
    places = [f"{os.path.basename(frame.filename)}:{frame.lineno} {frame.name}" for frame in frames]
    return {"reason": f"internal error: {type(error).__name__}", "traceback": places}
