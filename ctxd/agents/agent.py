"""What ctxd knows of one coding agent: its `Agent` record, and the modules that its folder may have."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from msgspec import Struct

if TYPE_CHECKING:  # the daemon and `ctxd wrap` import this at their start
    from pathlib import Path

    from ctxd.agents.callers import Incoming, Speaker
    from ctxd.agents.host import Host
    from ctxd.agents.launching import Launch, Opening, WrapOptions
    from ctxd.agents.recording import Transcript
    from ctxd.cuts.clipped import Clipping
    from ctxd.events import ToolResult
    from ctxd.formats.dialect import Dialect
    from ctxd.formats.fields import Json
    from ctxd.formats.inserts import Insert, Reply
    from ctxd.install.edits import Edit
    from ctxd.install.installation import Read
    from ctxd.install.target import Target


class Hooks(Protocol):
    """An agent's `hooks.py`, for `ctxd hook`."""

    async def answer(self, payload: Json, host: Host) -> Json | None:
        """Turns a hook's payload into events, and their outcomes into its reply."""


class Setup(Protocol):
    """An agent's `setup.py`, for `ctxd install` and `ctxd doctor`."""

    def plan(self, target: Target, read: Read) -> Iterator[Edit]:
        """The edits that install ctxd. `read` gives a file's text."""

    def probe(self, session: str, output: str) -> dict[str, object]:
        """A payload with which its hook would tell of this output."""


@runtime_checkable
class SetupWithSwitch(Setup, Protocol):
    def switched_off(self, read: Read) -> str | None:
        """The setting that stops its hooks, if the user has set it."""


@runtime_checkable
class SetupWithPermissions(Setup, Protocol):
    def too_broad(self, target: Target, read: Read) -> str | None:
        """A permission of an earlier install's that opens every project's originals, if it is still there."""


class Saved(Protocol):
    """An agent's `saved.py`, for `ctxd replay`."""

    def places(self) -> tuple[str, tuple[str, ...]]:
        """A folder, and glob patterns for the files and folders in it that hold saved sessions."""

    def recognises(self, row: Json) -> bool:
        """Whether a file with this JSON object in it is one of this agent's."""

    def read(self, rows: Iterable[Json], file: Path) -> list[Transcript]: ...


@runtime_checkable
class SavedInDatabase(Saved, Protocol):
    def read_database(self, file: Path) -> Iterator[tuple[Transcript, float]]:
        """Each session, and the share of them that has been read. Raises sqlite3.Error for any other database."""


class Launcher(Protocol):
    """An agent's `launch.py`, for `ctxd wrap` and `ctxd continue`."""

    def launch(self, options: WrapOptions) -> Launch:
        """Raises ConfigError."""

    def opening(self, message: str, brief: Path | None, arguments: list[str]) -> Opening:
        """`brief` is to reach the model too, and lies in a folder of its own. `arguments` are the user's."""


class Agent(Struct, frozen=True, kw_only=True):
    """All but its name and title are optional."""

    name: str  # of its folder, and on the command line
    title: str
    stream: type[Dialect] | None = None  # reads what it prints
    command_hook: str | None = None  # the event at which `/ctxd` comes as a prompt, where no plugin can answer it

    inserts: tuple[Insert, ...] = ()
    replies_in: Callable[[ToolResult], Iterable[Reply]] | None = None  # for a result that is joined to its call

    # What a gateway can tell from its requests. A pattern has no group but `callers.FOLDER`.
    speaker: Callable[[Incoming], Speaker | None] | None = None  # None for a request that is not this agent's
    folder_in_instructions: str | None = None  # searched for, with `^` and `$` at each line
    folder_in_message: str | None = None  # must open its text, since a user or a project's rules may quote a folder
    clipping: Clipping | None = None
    # For `ctxd wrap`: the server that it takes each unset variable to name. Only if its own settings beat the variable.
    usual_servers: dict[str, str] = {}
