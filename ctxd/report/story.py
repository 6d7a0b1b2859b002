"""The shape of `ctxd replay --json` and `ctxd report --json`.

Sizes are bytes, windows are tokens, and bills are tokens of input at the base price.
"""

import re
from typing import Literal, get_args

from msgspec import Struct, field

from ctxd.config import Tier
from ctxd.report.kinds import KINDS, Kind
from ctxd.report.prices import PRICES, Prices

Form = Literal["whole", "folded", "excerpt"]
BillPart = Literal["rereading", "breaks", "cache_misses", "new_text", "cuts", "compactions", "notes", "fetches"]
BILL_PARTS: tuple[BillPart, ...] = get_args(BillPart)
_CD = re.compile(r"^\s*cd \S+ *(?:&&|;)")
_PATH_PARTS = 3


class OutputRow(Struct, kw_only=True):
    turn: int  # the model call that asked for it, counted from 1
    tool: str | None
    command: str | None
    path: str | None
    kind: Kind
    failed: bool
    bytes_before: int
    bytes_after: int
    tier: Tier
    form: Form
    reason: str
    ref: str | None  # of the original, where it was changed
    fetches: int = 0
    rerun: bool = False

    @property
    def label(self) -> str:
        """What tells it from other calls: a command without its leading `cd`, or a tool and the end of its path."""
        if self.command:
            return " ".join(_CD.sub("", self.command).split())
        return f"{self.tool or 'a tool'} {'/'.join((self.path or '').split('/')[-_PATH_PARTS:])}".strip()


class Fetch(Struct, kw_only=True):
    turn: int
    route: str
    ref: str | None
    part: str | None
    bytes: int


class Cut(Struct, kw_only=True):
    turn: int  # the first model call that was sent the shorter history
    reason: str
    before: int
    after: int
    anchor: str | None
    has_notes: bool = False


class Miss(Struct, kw_only=True):
    """Something that the recorded agent wrote, and could have had only from text that ctxd would have hidden."""

    turn: int
    fact: str
    output: int  # its place in the session's outputs
    hidden_by: Literal["excerpt", "cut"]


class Cost(Struct, kw_only=True):
    """What the excerpts of one command or tool cost, and the rule that would stop them."""

    name: str
    rule: str
    excerpts: int = 0
    fetches: int = 0
    reruns: int = 0
    misses: int = 0  # excerpts that hid something which was then used

    @property
    def turns(self) -> int:
        return self.fetches + self.reruns + self.misses


class Trial(Struct, kw_only=True):
    """A replay with this `history.max_tokens`."""

    max_tokens: int
    bill_after: int
    cuts: int
    missed_turns_at_least: int


class PriceStep(Struct, kw_only=True):
    """The model costs `factor` times as much for a request of more than `tokens`, which the bills leave out."""

    model: str
    tokens: int
    factor: float
    turns_before: int  # that were larger
    turns_after: int
    extra_before: int  # what the step adds to the bill
    extra_after: int


class Counts(Struct, kw_only=True):
    """What adds up over sessions."""

    turns: int = 0
    calls: int = 0
    changed: int = 0
    bytes_before: int = 0  # of all tool output
    bytes_after: int = 0
    fetches: int = 0
    fetched_bytes: int = 0
    net_bytes: int = 0  # saved on arrival, less what was fetched back
    cuts: int = 0
    notes_asked: int = 0
    notes_written: int = 0
    notes_input_tokens: int = 0  # the whole prompts, cached or not
    notes_output_tokens: int = 0
    missed_turns_at_least: int = 0  # known only in a replay
    fills: dict[Kind, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))  # without ctxd
    costs: list[Cost] = []  # the costliest first
    bill_before: int = 0
    bill_after: int = 0
    bill_parts_before: dict[BillPart, int] = field(default_factory=lambda: dict.fromkeys(BILL_PARTS, 0))
    bill_parts_after: dict[BillPart, int] = field(default_factory=lambda: dict.fromkeys(BILL_PARTS, 0))
    bill_assumed_calls: int = 0  # priced as if a cache was in use, since nothing says
    bill_uncached_calls: int = 0  # priced in full, since a transcript's usage tells of no cache
    prices: Prices = PRICES
    price_steps: list[PriceStep] = []
    smaller: list[Trial] = []  # the largest first

    @property
    def notes_tokens(self) -> int:
        return self.notes_input_tokens + self.notes_output_tokens


class Story(Counts, kw_only=True):
    """One agent of one session."""

    session: str
    agent: str | None = None
    source: str | None = None  # the agent that saved the transcript
    file: str | None = None
    request: str | None = None  # the start of the user's first
    model: str | None = None
    window: int | None = None
    peak_before: int = 0
    peak_after: int = 0
    tokens_before: list[int] = []  # the size of each model call without ctxd
    tokens_after: list[int] = []
    turn_bills_before: list[int] = []  # the bill of each turn
    turn_bills_after: list[int] = []
    tokens_estimated: bool = False  # from bytes alone, since the agent recorded none
    tokens_left_out: int = 0  # of a system prompt and tools that alone would fill the window
    breaks: list[int] = []  # the turns before which the prompt cache had expired
    compactions: list[int] = []  # the turns before which the agent cut its own history
    outputs: list[OutputRow] = []
    fetch_list: list[Fetch] = []
    cut_list: list[Cut] = []
    misses: list[Miss] = []
    copied: Counts | None = None  # of a fork: the share of its first turns, which the total leaves out

    @property
    def first_overflow(self) -> int | None:
        """The first turn that would not have fitted the window without ctxd."""
        too_large = (turn for turn, tokens in enumerate(self.tokens_before, 1) if self.window and tokens > self.window)
        return next(too_large, None)


class Total(Counts, kw_only=True):
    sessions: int = 0
    copied_turns: int = 0
    largest: list[OutputRow] = []


class Texts(Struct, frozen=True):
    """A changed output as the model saw it, and as it was."""

    shown: str
    original: str | None  # None once it has left the store
