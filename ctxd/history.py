"""A conversation as it is about to be sent to a model, in terms that hold for every API and agent."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from ctxd.events import Author, Event, ToolCall

Message = dict[str, Any]

MAX_INSTRUCTIONS_BYTES = 4096  # of a system prompt, that are looked at


class Passage(NamedTuple):
    """A stretch of text with one author."""

    author: Author
    text: str


def typed_in(passages: Iterable[Passage]) -> str:
    """What a person wrote."""
    return "\n".join(passage.text for passage in passages if passage.author == "person")


class Words(Struct, frozen=True):
    """Text that the user, the model or the system prompt's author wrote."""

    text: str
    fixed: bool = False  # signed
    passages: tuple[Passage, ...] = ()  # who wrote what, once a text in the user's role has been judged


class Called(Struct, frozen=True):
    call: ToolCall  # its id is empty where the API pairs calls with results by order
    fixed: bool = False  # signed, or of a form that takes no other arguments
    by_program: bool = False  # made by the model's code: its result is bound for that program, whatever `fixed` says


class Result(Struct, frozen=True):
    """All the text of one tool result. Its images and documents are Media parts that follow it."""

    text: str
    id: str | None = None
    tool: str | None = None
    exit_code: int | None = None
    failed: bool = False
    fixed: bool = False  # bound for a program, or of a form that takes no other text
    is_interim: bool = False  # the call still runs, and more results will come


class Media(Struct, frozen=True):
    """An image, a document or a sound."""

    media_type: str  # such as `image/png`; only `image` or `document` where the message does not say
    data: str  # in base64; else the document's text, or an address or file id
    encoded: bool = True  # whether `data` is base64
    fixed: bool = False  # signed, or in a place that takes no text
    name: str = ""  # a document's title or file name
    weight: int = 0  # where the provider's count has shown it


class Thought(Struct, frozen=True):
    """The model's reasoning, or a text's citations. It is never edited, and does not tell one history from another."""

    size: int  # bytes that count towards the window
    bound: bool  # an earlier edit voids it: it is signed against all that precedes it, or counts the documents there
    is_citation: bool = False


class Opaque(Struct, frozen=True):
    """Anything else, such as a server's own tool call. It leaves only with its whole turn."""

    text: str  # its JSON


Part = Words | Called | Result | Media | Thought | Opaque
_OF_TOOLS = frozenset({Called, Result})
# Text for Words, a Result or Media; arguments for a call; None removes a Thought.
Change = str | dict[str, Any] | None
# What the provider shows the model. "fleeting": this message, until a user's follows. "summary": none before this one.
Sight = Literal["all", "fleeting", "summary"]
# What a message shows of the model's means to have a text back. "links": it can follow one. "actions": it can only act
# again. "staged": it has none, and its agent shows it files. "words": the message does not tell. "files": nor does this
# one, which holds a text that the model may have to work on.
Access = Literal["links", "actions", "staged", "words", "files"]


class ParsedMessage(Struct, frozen=True):
    """One message. Cache marks and JSON layout leave no trace here, so moving them does not make another turn."""

    role: Literal["system", "user", "assistant", "tool"]  # "system": whatever no cut may remove
    parts: tuple[Part, ...]
    stays: str = ""  # the kind of thing for which it must outlast its turn, such as a setting or an unknown block
    sight: Sight = "all"
    access: Access | None = None  # where its parts do not tell

    @property
    def has_calls_or_results(self) -> bool:
        return not _OF_TOOLS.isdisjoint(map(type, self.parts))


class Rules(Struct, frozen=True, kw_only=True):
    """What an API's providers ask of a history. Each API's `rules.py` gives the sources."""

    spent: frozenset[str]  # the kinds that ctxd cannot edit, but knows to be done with their turn. All others stay
    alternates: bool = True  # the model's turns and the user's must, so no message stays without the rest of its step
    leading: frozenset[str] = frozenset()  # kinds that, like reasoning, need the items after them
    bars_system: Callable[[Message], bool] = lambda message: False  # no system message may follow this one
    # Whether a model's signatures outlast an edit, and it wants them back.
    keeps_thoughts: Callable[[str], bool] = lambda model: False


class Shape(Protocol):
    """How one API or agent writes its messages. No method changes its arguments."""

    name: str
    rules: Rules

    def read(self, message: Message) -> ParsedMessage:
        """Raises ValueError for a message that is not of this shape."""

    def write(self, message: Message, changes: Mapping[int, Change]) -> Message | None:
        """The message with these parts changed, by their index in its turn; None if nothing of it is left."""

    def say(self, text: str, after: Message | None) -> Message:
        """A user's message: `after`, itself a user's, with the text added at its end, or else a new one."""


class History(Event, frozen=True, kw_only=True):
    """A whole request, to be fitted to the window."""

    shape: Shape
    messages: Sequence[bytes]  # the JSON of each
    other_bytes: int = 0  # the system prompt and tool definitions, where they are not among the messages
    has_tools: bool | None = True  # whether the request defines any; None where ctxd is not shown that part
    instructions: str = ""  # where it defines none: the start of the JSON of a system prompt that is no message
    output_tokens: int = 0  # the room that the request asks to be kept for the answer
    # "fit": shorten new results, repeat earlier edits, and cut if that is due.
    # "cut": the same, but cut now, as when an agent is about to compact.
    # "cut deep": the same, to well under the usual size, as when an agent would give up on another cut soon after.
    # "repeat": only repeat earlier edits, as for a request that counts tokens or asks for a title.
    # "shorten": only shorten results, as when the server holds the rest of the history.
    # "question", "delegate": as "repeat", and if notes are due, give a Question for them or ask the delegate.
    # "transcribe": these are only the latest messages, for the transcript to take what no hook has told of.
    # "break": as "fit", but the only cut is one after a break. "try break": only say whether that would come.
    want: Literal[
        "fit", "cut", "cut deep", "break", "try break", "repeat", "shorten", "question", "delegate", "transcribe"
    ] = "fit"
    cache_s: float | None = None  # how long the prompt cache lasts, where the agent or the request says
    idle_s: float | None = None  # since this conversation's last model call, where the agent knows
    results_seen: bool = False  # a hook has submitted each result already, so none is shortened or counted again
    warms_cache: bool = False  # with "repeat": a model will answer it, so it uses the conversation's cache
    overflowed: bool = False  # an agent has sent this very history without ctxd, and it was refused as too long
