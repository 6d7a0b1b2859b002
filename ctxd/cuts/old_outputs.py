"""Which outputs and writes a cut after a break sets aside, and what it leaves of each.

No window presses, so there is no size to come down to. The numbers were chosen on recorded sessions and their breaks.
"""

import re
from collections.abc import Iterator

from ctxd.cuts import thread, worth
from ctxd.cuts.choices import Choice, choices_in
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.events import ToolResult
from ctxd.history import Called, Change, Words, typed_in
from ctxd.session import changed_files
from ctxd.tiers import calls

_WHOLE_STEPS = 3  # the latest, whatever their size
_RECENT_STEPS = 5
# What else stays whole, in bytes: of the recent steps, of the files in hand, and of the best among all the rest.
_RECENT_BYTES, _IN_HAND_BYTES, _BEST_BYTES = 30_000, 40_000, 8_000
_PASSAGES_BYTES = 4000  # of such a file that is too large for that
_GIST_WORTH = 0.1
_MAX_TYPED_CHARS, _MAX_COMMAND_CHARS = 12_000, 1000  # that are searched for the names of files
_PATH_IN_COMMAND = re.compile(r"(?<![\w./@+-])(?:[\w@+-]*+[./]|[A-Z])[\w./@+-]++")  # `Makefile` has no dot
_OUTPUTS_AND_WRITES = ("read", "output", "failure", "receipt", "written", "media")


def stubs_for(inputs: CutInputs) -> list[tuple[Choice, Change]]:
    """Oldest first."""
    old = list(_old(inputs))
    best_first = sorted(old, key=lambda choice: -choice.worth)
    groups = (
        ([each for each in old if inputs.indexed.age(each.index) < _RECENT_STEPS], _RECENT_BYTES),
        (list(_in_hand(best_first, inputs)), _IN_HAND_BYTES),
        ([each for each in best_first if each.worth >= worth.LEAST_IN_HAND], _BEST_BYTES),
    )
    staying: set[Spot] = set()
    for group, room in groups:
        for choice in group:
            if choice.piece.spot not in staying and choice.size <= room:
                staying.add(choice.piece.spot)
                room -= choice.size
    wanted = {choice.piece.spot for group, _ in groups for choice in group}
    leaving = [each for each in reversed(old) if each.piece.spot not in staying]
    return [(each, each.piece.stub(_gist(each, each.piece.spot in wanted), each is leaving[0])) for each in leaving]


def _old(inputs: CutInputs) -> Iterator[Choice]:
    """Newest first. What holds anyone's words or governs the work is not among them, nor what a cut has touched."""
    indexed, earlier = inputs.indexed, inputs.earlier
    spared = {source.spot for source in thread.gather(inputs) if source.entry.kind != "step"}
    for choice in choices_in(inputs, spared | inputs.ties.odd_results):
        (place, slot), part = choice.piece.spot, choice.piece.part
        is_message = isinstance(part, Called) and calls.is_message(part.call.tool)
        is_touched = earlier.has_passed(place) or slot in earlier.edits.get(place, ())
        is_old = indexed.age(choice.index) >= _WHOLE_STEPS
        if is_old and choice.piece.kind in _OUTPUTS_AND_WRITES and not (is_message or is_touched):
            yield choice


def _in_hand(choices: list[Choice], inputs: CutInputs) -> Iterator[Choice]:
    """The latest reads, then the writes, of files that the recent steps changed or the user has just named."""
    indexed, exchanges = inputs.indexed, inputs.exchanges
    start = min(indexed.steps[-_RECENT_STEPS:], default=0)
    parts = (part for index in range(start, len(indexed.places)) for _, part in indexed.parts(index))
    typed = "\n".join(typed_in(part.passages) for part in parts if isinstance(part, Words))[-_MAX_TYPED_CHARS:]
    changed = {name for each in exchanges.values() if each.index >= start for name in _changed_by(each.result)}

    def is_in_hand(names: list[str]) -> bool:
        return any(name in changed or name in typed for name in names)

    latest = worth.not_outdated(exchanges)
    for choice in choices:
        spot = choice.piece.spot
        if choice.piece.kind == "read" and spot in latest and is_in_hand(_read_by(exchanges[spot].result)):
            yield choice
    results = {each.call: each.result for each in exchanges.values()}
    yield from (each for each in choices if (made := results.get(each.piece.spot)) and is_in_hand(_changed_by(made)))


def _changed_by(result: ToolResult) -> list[str]:
    return _names(changed_files.named_by(result))


def _read_by(result: ToolResult) -> list[str]:
    return _names(
        [result.path] if result.path else _PATH_IN_COMMAND.findall(result.command or "", 0, _MAX_COMMAND_CHARS)
    )


def _names(paths: list[str]) -> list[str]:
    return [name for path in paths if (name := path.replace("\\", "/").rpartition("/")[2]).strip(".")]


def _gist(choice: Choice, is_wanted: bool) -> str:
    if choice.piece.kind == "read" and is_wanted:
        return choice.gist_with_passages(_PASSAGES_BYTES)
    return choice.piece.gist if choice.worth >= _GIST_WORTH else ""
