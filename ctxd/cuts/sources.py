"""The entries of the thread as they are found in a history, and which of them later ones repeat or outdate."""

from collections import Counter
from collections.abc import Hashable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts.indexed import Spot
from ctxd.events import ToolResult
from ctxd.session import actions
from ctxd.session.brief_thread import Entry
from ctxd.session.reruns import coverage

_MAX_REPLY_CHARS = 200  # a user's message this short counts each time that it is said
_MAX_LATER_RUNS = 8  # that a failure is compared with
_FAILED = ("exit ", "failed")  # how such an outcome opens


class Source(Struct, frozen=True):
    """An entry, and where it comes from."""

    entry: Entry
    index: int  # of its message
    spot: Spot  # of its part
    whole: str = ""  # to link to if the entry is shortened and has no link yet; none for what the transcript serves
    is_quoted: bool = False  # by an earlier brief
    call: ToolResult | None = None  # of a step
    times: int = 1  # that the same call was made

    def has_only_the_brief(self, replaced: Spot | None) -> bool:
        """Whether it has no place in a turn. `replaced` holds an earlier brief, which the next one replaces."""
        return self.spot == replaced if self.is_quoted else self.entry.kind == "notes"


def without_repeats(sources: list[Source]) -> list[Source]:
    """Drops each entry that a later one repeats or outdates."""
    latest = {_subject(source.entry) or at: at for at, source in enumerate(sources)}
    times = Counter(source.entry.name for source in sources if source.call)
    left = [sources[at] for at in sorted(latest.values(), reverse=True) if _says_something(sources[at].entry)]
    return [replace(each, times=times[each.entry.name]) if each.call else each for each in _unless_mended(left)][::-1]


def _subject(entry: Entry) -> Hashable:
    """What a later entry must share to take this one's place. None where none can."""
    is_short = len(entry.text) <= _MAX_REPLY_CHARS and not entry.message.is_reply
    if entry.kind in ("model", "attachment", "latest") or (entry.kind == "person" and is_short):
        return None
    if entry.kind == "notes":
        return entry.kind
    if entry.kind == "specification":  # one file may be named by a whole path, and by one from its project
        return entry.kind, *entry.name.split("/")[-2:]
    return entry if entry.kind in ("person", "notice", "summary") else (entry.kind, entry.name)


def _says_something(entry: Entry) -> bool:
    return bool(entry.text) or entry.kind in ("step", "attachment")


def _unless_mended(newest_first: list[Source]) -> Iterator[Source]:
    """A failure that a wider run has cleared goes, since the line of that run might not stay."""
    passed: list[str] = []
    for source in newest_first:
        entry = source.entry
        if entry.kind == "step" and entry.text.startswith(_FAILED):
            if any(coverage(later, entry.name) == "all" for later in passed[-_MAX_LATER_RUNS:]):
                continue
        elif entry.kind == "step" and entry.text and actions.is_check(entry.name):
            passed.append(entry.name)
        yield source
