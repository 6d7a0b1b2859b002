"""What ctxd did in a session, entry by entry, for `ctxd report`. Stored as JSON: add fields, never rename them."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.config import Tier
from ctxd.events import ToolResult, Usage
from ctxd.session.answer import Answer
from ctxd.session.masking import mask_command, mask_keys
from ctxd.tiers import naming

UNNAMED = "unnamed"  # where the entries go of connections that name no session, such as a bare `ctxd run`
MAX_LABEL_CHARS = 400
FETCHES_BEFORE_MORE_ROOM = 2
MORE_ROOM = 4
_MAX_REMEMBERED = 32

Route = Literal["ctxd get", "ctxd search", "MCP", "client", "path"]


class _Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    agent: str | None = None


class Output(_Entry, frozen=True, kw_only=True, tag="output"):
    tool: str | None = None
    command: str | None = None
    path: str | None = None
    argument_bytes: int = 0
    size: int  # what the agent would have sent
    sent: int
    tier: Tier = "L0"
    reason: str
    failed: bool = False
    fetched: bool = False  # it came from the store
    ref: str | None = None  # this and the next, only where it was changed
    shown: str | None = None

    @property
    def name(self) -> str:
        return naming.name_of(self.tool, self.command)

    @property
    def is_excerpt(self) -> bool:
        from ctxd.tiers import summaries  # slow to import, and `ctxd get` needs only `Fetch` from here

        return summaries.is_excerpt(self.shown or "")


class Words(_Entry, frozen=True, kw_only=True, tag="words"):
    """A message of the user's or the model's."""

    size: int


class ModelCall(_Entry, frozen=True, kw_only=True, tag="model call"):
    tokens: int
    cached_tokens: int | None = None  # these four as in Usage
    written_tokens: int | None = None
    cache_s: int | None = None
    short_lived_tokens: int = 0
    model: str | None = None
    at: float | None = None  # when ctxd learnt of the call, which a hook may tell only at the next prompt
    is_resent: bool = False  # another request than the last, though of the same size


class Fetch(_Entry, frozen=True, kw_only=True, tag="fetch"):
    route: Route
    size: int
    ref: str | None = None
    part: str | None = None  # the range, pattern or query
    excerpt_of: str | None = None  # the name of the command or tool, where the model had seen only an excerpt
    id: str | None = None  # of one that was counted where it was served, and may yet be seen as a tool's result


class Recounted(_Entry, frozen=True, kw_only=True, tag="recounted"):
    """The fetch with this id was then seen as a tool's result, which counts in its place."""

    id: str


class Cut(_Entry, frozen=True, kw_only=True, tag="cut"):
    reason: str
    before: int
    after: int
    anchor: str | None = None
    has_notes: bool = False
    key: str | None = None  # of the stored cut and its account


class NotesAsked(_Entry, frozen=True, kw_only=True, tag="notes asked"):
    pass


class NotesAnswered(_Entry, frozen=True, kw_only=True, tag="notes answered"):
    size: int  # 0 where none came
    input_tokens: int
    output_tokens: int


class Compaction(_Entry, frozen=True, kw_only=True, tag="compaction"):
    """The agent cut its own history."""


Entry = Output | Words | ModelCall | Fetch | Recounted | Cut | NotesAsked | NotesAnswered | Compaction


def output(result: ToolResult, answer: Answer, argument_bytes: int, *, fetched: bool) -> Output:
    size = result.shown_bytes or answer.size
    return Output(
        tool=label(result.tool),
        command=label(result.command and mask_command(result.command[: 2 * MAX_LABEL_CHARS])),
        path=label(result.path and mask_keys(result.path[: 2 * MAX_LABEL_CHARS])),
        argument_bytes=argument_bytes,
        size=size,
        sent=len(answer.text.encode()) if answer.text else size,
        tier=answer.tier,
        reason=label(answer.reason) or "",
        failed=result.has_failed,
        fetched=fetched,
        ref=answer.ref if answer.text else None,
        shown=answer.text,
    )


def model_call(usage: Usage, model: str | None, at: float) -> ModelCall:
    return ModelCall(
        tokens=usage.input_tokens,
        cached_tokens=usage.cached_tokens,
        written_tokens=usage.written_tokens,
        cache_s=usage.cache_s,
        short_lived_tokens=usage.short_lived_tokens,
        model=model,
        at=round(at, 1),
    )


class ModelCalls:
    """Which usages get an entry. A stream tells of a call at its start and its end, and hooks tell of it again."""

    def __init__(self) -> None:
        self.is_awaited = False  # a request has gone since the last entry
        self._last = ModelCall(tokens=0, cached_tokens=0)

    def entry_for(self, usage: Usage, model: str | None, at: float) -> ModelCall | None:
        """A call is entered again if its cache counts come late."""
        is_same_size = usage.input_tokens == self._last.tokens
        says_more = self._last.cached_tokens is None and usage.cached_tokens is not None
        if not usage.input_tokens or (is_same_size and not (self.is_awaited or says_more)):
            return None
        self._last = replace(model_call(usage, model, at), is_resent=is_same_size and self.is_awaited)
        self.is_awaited = False
        return self._last


def label(text: str | None) -> str | None:
    """Short, and valid Unicode."""
    return text[:MAX_LABEL_CHARS].encode(errors="replace").decode() if text else None


class Source(Struct, frozen=True):
    """Who was last shown a link to an original."""

    session: str
    agent: str | None = None
    excerpt_of: str | None = None


class Fetched(Struct, omit_defaults=True):
    """What a session remembers of its fetches."""

    excerpts: dict[str, int] = {}  # how often each command's were fetched back
    unconfirmed: list[str] = []  # the ids that may yet be recounted

    def add(self, fetch: Fetch) -> None:
        if fetch.id:
            self.unconfirmed = [*self.unconfirmed, fetch.id][-_MAX_REMEMBERED:]
        if fetch.excerpt_of:
            self.excerpts[fetch.excerpt_of] = self.excerpts.pop(fetch.excerpt_of, 0) + 1
            self.excerpts = dict(list(self.excerpts.items())[-_MAX_REMEMBERED:])

    def take_back(self, fetch: Fetch) -> bool:
        """Removes a fetch. False where it was never added here, since another process counted it."""
        if fetch.id not in self.unconfirmed:
            return False
        self.unconfirmed.remove(fetch.id)
        if fetch.excerpt_of in self.excerpts:
            self.excerpts[fetch.excerpt_of] -= 1
        return True

    def room_for(self, result: ToolResult) -> int:
        """How many times the usual room an excerpt of this result gets."""
        fetches = self.excerpts.get(naming.name_of(result.tool, result.command), 0) if self.excerpts else 0
        return MORE_ROOM if fetches >= FETCHES_BEFORE_MORE_ROOM else 1
