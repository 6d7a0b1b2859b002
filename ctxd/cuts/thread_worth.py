"""How much each paragraph of the thread is likely to be missed, on the scale of `worth.py`.

It goes by where a paragraph stands and by what is new in it, so it holds in any language. Age counts only for the
latest steps: what outlasts one cut stands as well at the next.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import paragraphs
from ctxd.cuts.paragraphs import Paragraph
from ctxd.cuts.sources import Source
from ctxd.cuts.thread import EVENT_CHARS
from ctxd.events import ToolResult
from ctxd.session.brief import VERBATIM_BYTES
from ctxd.session.brief_thread import GAP, Entry, Kind
from ctxd.session.notes import are_substantial
from ctxd.session.remembered import remembered
from ctxd.session.user_messages import by_right_to_room
from ctxd.tiers import calls
from ctxd.tiers.purposes import purpose_of

Group = Literal["verbatim", "guides", "notes", "words", "steps"]  # a user's long message counts among the guides

_VERBATIM = 1000.0  # of a user's message that is never shortened
_EVENT = 2.5
_BY_KIND: dict[Kind, float] = {
    "mode": _VERBATIM,
    "attachment": 100,
    "kept": 40,
    "latest": 11,
    "notes": 12,
    "person": 12,
    "plan": 10,
    "rules": 10,
    "skill": 8,
    "specification": 5,
    "summary": 3.5,
    "report": 2.2,
    "model": 2.0,
    "notice": 1.5,
    "step": 2.2,
}
_THREAD: tuple[Kind, ...] = ("model", "notice", "step")

# Factors on a text's worth.
_TASK = 2.5  # the user's first long message, and their latest
_CLOSING = 1.6  # the model's last words before the user's
_BEFORE_A_SHORT_REPLY, _SHORT_REPLY_CHARS = 1.3, 60
_BEFORE_THE_LATEST = 1.5  # of the user's messages
_LATEST, _LATEST_STEPS = 3.0, 6  # at most, and it fades over these steps
_HABIT, _MOST_TIMES = 0.5, 4  # a command that was run again and again is how the work is done here
_NOTED = 0.6  # words and steps that the notes' writer had seen
_LOOK = 0.15  # a step that only read, searched or planned
_EDIT = 0.3  # the brief lists the files that were changed
# Factors on a paragraph's.
_FIRST, _LAST = 1.3, 1.3
_HANDLE = 8.0  # the best of a text that governs, so that its name and its link stay
_CODE = 0.3
_LEAD_IN, _LEAD_IN_CHARS = 0.4, 160  # "Let me look at the tests:"
_CUE = 1.8
# Where all its phrases are in paragraphs of more worth. A rule and a command also count for their exact words.
_REPEATED: dict[Group, float] = {"words": 0.05, "steps": 0.3, "guides": 0.4}
_HALVING_BYTES, _HALVING_GUIDE_BYTES = 2000, 6000  # so much of one text halves the worth of the rest

_PLANNING_WORDS = frozenset({"task", "todo", "todos", "plan"})  # in a tool's name
_MAX_PHRASED_CHARS = 600
_WORD = re.compile(r"[\u3040-\u9fff\u0e00-\u0e7f]|[^\W\d_]+")  # some scripts have no spaces
# Words of a cause, a refusal or a promise. They only add to the worth, so no language depends on them.
_CUES = re.compile(
    r"\b(?:because|cause[ds]?|instead|rule[ds]? out|revert\w*|restor\w+|temporar\w+|must|remember|later|for now|todo"
    r"|workaround|turns out|not yet|(?:does|did|will|can)(?: ?not|n['\u2019]t)|won['\u2019]t"
    r"|weil|ursache|stattdessen|muss|später|vorübergehend|parce|doi[st]|plutôt|provisoire\w*|temporaire\w*"
    r"|porque|causa|debo|devo|perché|temporal\w*|потому|причин\w|временно|долж\w+|нужно|вместо)\b"
    r"|原因|因为|必须|暂时|临时|恢复|一時的|必要|戻|때문|원인|임시"
)


class Quote(Struct, frozen=True):
    """An entry that a cut may keep whole, in part or not at all."""

    source: Source
    paragraphs: list[Paragraph]
    worths: list[float]  # of each byte of each paragraph

    @property
    def group(self) -> Group:
        entry = self.source.entry
        if entry.kind in _THREAD:
            return "steps" if entry.kind == "step" else "words"
        return "verbatim" if _is_verbatim(entry) else "notes" if entry.kind == "notes" else "guides"

    @property
    def governs(self) -> bool:
        return self.source.entry.kind not in _THREAD

    @property
    def outranks_notes(self) -> bool:
        return self.governs and self.source.entry.kind not in ("notes", "summary", "report")

    def text_of(self, at: int) -> str:
        entry, paragraph = self.source.entry, self.paragraphs[at]
        return entry.name + entry.text if entry.kind == "step" else entry.text[paragraph.start : paragraph.end]


def appraised(sources: Sequence[Source], age_of: Callable[[int], int]) -> list[Quote]:
    """`age_of` says how many steps have begun since a source's index."""
    entries = [source.entry for source in sources]
    short = [at for at, entry in enumerate(entries) if _is_verbatim(entry)]
    long = [at for at, entry in enumerate(entries) if entry.kind == "person" and not _is_verbatim(entry)]
    ranks = {short[at]: rank for rank, at in enumerate(by_right_to_room([entries[at].message for at in short]))}
    factors = dict(_closing_words(entries)) | dict.fromkeys(long[:1] + long[-1:], _TASK)
    quotes = []
    for at, source in enumerate(sources):
        entry, all_of_it = source.entry, [Paragraph(0, len(source.entry.text))]
        worth = _BY_KIND[entry.kind] * factors.get(at, 1) * _of_step(source)
        if entry.kind in _THREAD and not source.is_quoted:
            worth *= max(1, _LATEST * (1 - age_of(source.index) / _LATEST_STEPS))
        if _is_verbatim(entry):
            quotes.append(Quote(source, all_of_it, [_VERBATIM + 1 / (1 + ranks[at])]))
        elif _is_event(entry):
            quotes.append(Quote(source, all_of_it, [_EVENT]))
        elif entry.kind in ("step", "attachment"):
            quotes.append(Quote(source, all_of_it, [worth]))
        else:
            parts = paragraphs.split(entry.text)
            within = [1.0] * len(parts) if entry.kind == "notes" else _within(entry, parts, at in factors)
            quotes.append(Quote(source, parts, [worth * each for each in within]))
    _discount_repeats([each for each in quotes if each.group in _REPEATED and not _is_event(each.source.entry)])
    return quotes


def beside_notes(quotes: list[Quote]) -> list[Quote]:
    """What the notes' writer had seen is missed less."""
    noted = (at for at, each in enumerate(quotes) if each.group == "notes" and are_substantial(each.source.entry.text))
    reach = next(noted, 0)
    seen = (
        each if each.governs else replace(each, worths=[_NOTED * w for w in each.worths]) for each in quotes[:reach]
    )
    return [*seen, *quotes[reach:]]


def _is_verbatim(entry: Entry) -> bool:
    return entry.kind == "person" and not entry.ref and entry.message.size <= VERBATIM_BYTES


def _is_event(entry: Entry) -> bool:
    return entry.kind == "notice" and len(entry.text) <= EVENT_CHARS


def _closing_words(entries: Sequence[Entry]) -> Iterator[tuple[int, float]]:
    """A reply such as "the second" says nothing without them."""
    spoken = [(at, entry) for at, entry in enumerate(entries) if entry.kind in ("person", "model")]
    turns = [
        (at, reply) for (at, entry), (_, reply) in pairwise(spoken) if (entry.kind, reply.kind) == ("model", "person")
    ]
    for at, reply in turns:
        is_short, is_latest = len(reply.text) <= _SHORT_REPLY_CHARS, at == turns[-1][0]
        yield at, _CLOSING * (_BEFORE_A_SHORT_REPLY if is_short else 1) * (_BEFORE_THE_LATEST if is_latest else 1)


def _of_step(source: Source) -> float:
    if source.entry.kind != "step":
        return 1
    name = source.entry.name  # in an earlier brief: a command, or a tool and its path
    call = source.call or ToolResult(text="", tool=name.partition(" ")[0], command=name)
    kind = "edit" if call.patched else _kind_of_call(call.tool, call.command)
    if kind == "look" or (kind == "question" and not source.entry.text):  # without its answer
        return _LOOK
    return _EDIT if kind == "edit" else 1 + _HABIT * (min(source.times, _MOST_TIMES) - 1)


@remembered
def _kind_of_call(tool: str | None, command: str | None) -> Literal["edit", "look", "question", "work"]:
    if calls.is_edit(tool, command):
        return "edit"
    only_plans = calls.is_message(tool) or not _PLANNING_WORDS.isdisjoint(calls.words_of(tool or ""))
    if only_plans or calls.is_read(tool, command) or (purpose := purpose_of(tool, command)) == "search":
        return "look"
    return "question" if purpose == "question" else "work"


def _within(entry: Entry, parts: list[Paragraph], is_closing: bool) -> list[float]:
    """Each paragraph's factor. A conclusion is as often at the end of a text as at its start."""
    factors = []
    first, last = -entry.text.startswith(GAP), len(parts) - (not entry.text.endswith(GAP))  # unless they have gone
    for at, part in enumerate(parts):
        text, is_last = entry.text[part.start : part.end], at == last
        factor = _CODE if part.is_code else _LAST if is_last else _FIRST if at == first else 1
        if not part.is_code and _CUES.search(text.lower()):
            factor *= _CUE
        elif is_last and entry.kind == "model" and not is_closing and len(text) <= _LEAD_IN_CHARS:
            factor *= _LEAD_IN
        factors.append(factor)
    taken, halving = 0, _HALVING_BYTES if entry.kind in (*_THREAD, "report") else _HALVING_GUIDE_BYTES
    for at in sorted(range(len(parts)), key=lambda at: (-factors[at], min(at, len(parts) - 1 - at))):
        factors[at] *= _HANDLE if not taken and entry.kind not in _THREAD else 1 / (1 + taken / halving)
        taken += parts[at].end - parts[at].start
    return factors


def _discount_repeats(quotes: list[Quote]) -> None:
    """A phrase is two words in a row. Each counts for the paragraph of most worth that has it, or else the latest."""
    ranked = [(worth, number, at) for number, quote in enumerate(quotes) for at, worth in enumerate(quote.worths)]
    seen: set[int] = set()
    for _, number, at in sorted(ranked, reverse=True):
        quote = quotes[number]
        phrases = set(map(hash, pairwise(["", *_WORD.findall(quote.text_of(at)[:_MAX_PHRASED_CHARS].lower())])))
        least = _REPEATED[quote.group]
        quote.worths[at] *= least + (1 - least) * len(phrases - seen) / len(phrases) if phrases else least
        seen |= phrases
