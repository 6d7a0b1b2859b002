"""All that is remembered of one agent in one session between runs."""

from msgspec import Struct, field

from ctxd.budget.cache import Use
from ctxd.budget.caps import Caps
from ctxd.budget.estimator import TokenEstimator
from ctxd.budget.file_weights import FileWeights
from ctxd.budget.gauge import Gauge
from ctxd.session.journal import Journal
from ctxd.session.ledger import Fetched
from ctxd.session.names import PROBE, is_private
from ctxd.session.notes import Pacing

MAX_RECENT_SIGNALS = 5


class Savings(Struct):
    outputs: int = 0  # that were shortened
    original_bytes: int = 0  # what the agent would have sent for them
    replacement_bytes: int = 0
    fetched_bytes: int = 0

    @property
    def net_bytes(self) -> int:
        return self.original_bytes - self.replacement_bytes - self.fetched_bytes


class PastSignal(Struct, frozen=True):
    at: float
    signal: str
    reason: str
    percent: int | None


class Record(Struct):
    """Stored as JSON, so a field may be added with a default but never renamed."""

    session: str
    agent: str | None
    gauge: Gauge = field(default_factory=Gauge)
    journal: Journal = field(default_factory=Journal)
    savings: Savings = field(default_factory=Savings)
    signals: tuple[PastSignal, ...] = ()
    active_at: float = 0
    cuts: int = 0
    was_compacted: bool = False  # by the agent itself
    cwd: str | None = None  # the folder in which it began
    is_programs: bool = False  # see Event
    fetched: Fetched = field(default_factory=Fetched)
    scale: TokenEstimator | None = None  # where ctxd is given whole histories
    caps: Caps = field(default_factory=Caps)
    file_weights: FileWeights = field(default_factory=FileWeights)
    notes: Pacing = field(default_factory=Pacing)
    cache_uses: dict[str, Use] = {}  # the main agent keeps all, by a digest of each conversation's opening
    transcripts: dict[str, str] = {}  # refs, by folder: a program may use one session's name in many projects
    told_at: dict[str, float] = {}  # when each was last given something to write, by its ref
    program: str | None = None  # see Event
    project: str | None = None  # that of `cwd`, as it was while the session ran
    process: str | None = None  # the program's, which is the same after /clear
    continues: str | None = None  # the session that it took over from
    is_idle_heir: bool = False  # it has added nothing to that one's work

    @property
    def is_worth_keeping(self) -> bool:
        if is_private(self.session):
            return bool(self.gauge.reported or self.signals or self.journal.first)
        return not self.session.startswith(PROBE)
