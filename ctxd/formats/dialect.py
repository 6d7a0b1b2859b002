"""What every dialect is, and the little that the dialects of one connection remember."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxd.events import Event, Failure, Said, Usage
from ctxd.formats.fields import Json

MAX_SAID_CHARS = 16 * 1024
_COMPARED_CHARS = 200

# Some streams show that a call succeeded and not its size.
SUCCEEDED = Usage(input_tokens=0)


class LastFailure:
    """Tells a frame that closes a failed call, and says the same again, from a new failure."""

    def __init__(self) -> None:
        self._opening: str | None = None
        self._code: str | None = None

    def note(self, failure: Failure) -> list[Event]:
        self._opening, self._code = failure.message[:_COMPARED_CHARS], failure.code
        return [failure]

    def forget(self) -> None:
        self._opening = self._code = None

    def unless_repeated(self, closing: Failure) -> list[Event]:
        opening, code = self._opening, self._code
        self.forget()
        repeated = (opening and opening in closing.message) or (code and code == closing.code)
        return [] if repeated else [closing]


class Speech:
    """The end of a message that a stream only ever gives in pieces."""

    def __init__(self) -> None:
        self._text = ""

    def add(self, piece: str) -> None:
        self._text = (self._text + piece)[-MAX_SAID_CHARS:]

    def finish(self) -> list[Event]:
        text, self._text = self._text, ""
        return [Said(text=text)] if text.strip() else []


class Pieces(Struct, frozen=True):
    """A dialect's frames that only add to the model's message, and give the call's size so far."""

    is_one: Callable[[Json], bool]
    text_key: str
    varying_keys: tuple[str, ...]  # of the other values that change as the message goes on


class Dialect:
    """One connection's reader of one dialect. It is shown only the frames that it asks for."""

    kinds: tuple[str, ...] = ()  # values of `type`, or of `object` in a frame with no `type`
    keys: tuple[str, ...] = ()  # any of these, in a frame with no `type`
    pieces: Pieces | None = None

    def __init__(self, last_failure: LastFailure) -> None:
        self.last_failure = last_failure

    def read(self, kind: str, frame: Json) -> Sequence[Event] | None:
        """The frame's events, or None if it is another dialect's."""
        raise NotImplementedError

    @staticmethod
    def ignores(kind: str, frame: Json) -> bool:
        """True if reading the frame would yield nothing and change nothing.

        The answer is reused for frames that differ only in their strings and numbers, so it may depend on
        none of those but the values of `type` and `object`.
        """
        return False


def attributed(
    events: Sequence[Event], session: str | None = None, agent: str | None = None, model: str | None = None
) -> Sequence[Event]:
    if not (session or agent or model):
        return events
    return [replace(event, session=session, agent=agent, model=event.model or model) for event in events]
