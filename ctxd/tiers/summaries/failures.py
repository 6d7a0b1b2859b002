"""Ranks an output's alarms, and chooses which of them are explained."""

import re
from bisect import bisect_left
from collections import defaultdict

from ctxd.tiers.summaries.alarms import TROUBLE, WARNING, find_alarms, is_exit
from ctxd.tiers.summaries.explanations import Explainer, is_common
from ctxd.tiers.summaries.output import RED, Output
from ctxd.tiers.summaries.selection import Selection, best_first
from ctxd.tiers.summaries.variants import families

_MAX_ALARMS = 100
_MAX_EXPLAINED = 30
_MAX_REPEATS = 8
_FEW = 5
_FOREMOST = 1.5
_MIN_SITES, _BYTES_A_SITE = 8, 4000  # how many places of failure are explained
_WORTH_EXPLAINING = 0.2
_AS_LIKELY = 0.85  # of the causes worth this share of the best, the earliest is taken
# What is left of an alarm's worth where it repeats another, or has many repeats.
_REPEAT, _ONE_OF_MANY, _REPEAT_OF_MANY = 0.9, 0.92, 0.5
_PATH_OR_NUMBER = re.compile(rb"(?<![^ ])[^ /\\\d]*+[/\\\d][^ ]*+")
_CAUSE = re.compile(
    rb"(?:Error|Exception|[Ee]rror(?:\[\w+\]| [A-Z]+\d+)?|ERROR|fatal|panic): +(?!(?:test|build|command) )\S"
    rb"|panicked at |^E {2,}\S|undefined reference|Invalid (?:read|write)|" + "(?:错误|エラー|오류)(?::|：)".encode()
)


def choose_failures(output: Output, alarms: dict[int, float], selection: Selection, *, failed: bool) -> None:
    explainer = Explainer(output, alarms, selection)
    sites = _MIN_SITES + len(output.text) // _BYTES_A_SITE
    ranked = selection.varied(_rank(output, alarms, selection, failed)[:_MAX_ALARMS])
    for place, (worth, at) in enumerate(ranked):
        worth *= 0.6 + 0.4 / (1 + place / 15)  # so that the first few are explained before all are listed
        is_new_site = at not in selection.worth
        selection.want(at, worth)
        if sites and place < _MAX_EXPLAINED and alarms[at] >= WARNING and worth >= _WORTH_EXPLAINING:
            sites -= is_new_site
            explainer.explain(at, worth)
    # However small the budget, one cause comes before the verdicts and counts that follow from it.
    causes = [(worth, at) for worth, at in ranked[:_MAX_EXPLAINED] if is_cause(output.lines[at][:400])]
    if failed and causes:
        at = min(at for worth, at in causes if worth >= _AS_LIKELY * causes[0][0])
        selection.want(at, _FOREMOST)
        if selection.explains.get(at + 1) == at and not is_common(output, at + 1):
            selection.want(at + 1, 0.8 * _FOREMOST, at)


def list_alarms(output: Output, selection: Selection) -> None:
    """For rows and names, where an alarm's neighbours have nothing to do with it."""
    for worth, at in selection.varied(_rank(output, find_alarms(output), selection, failed=False)[:_MAX_EXPLAINED]):
        selection.want(at, worth)


def is_cause(line: bytes) -> bool:
    return bool(_CAUSE.search(line.replace(RED, b""))) and not is_exit(line)


def _rank(output: Output, alarms: dict[int, float], selection: Selection, failed: bool) -> list[tuple[float, int]]:
    """Alarms by worth: loud, near where a command failed, and not the repeat of another."""
    by_shape = defaultdict(list)
    for at in alarms:
        by_shape[output.shapes[at]].append(at)
    by_message: dict[bytes, list[int]] = defaultdict(list)
    exits: list[int] = []
    for members in by_shape.values():
        line = output.lines[members[0]][:300].replace(RED, b"").replace(b"::", b" ")
        by_message[b" ".join(_PATH_OR_NUMBER.sub(b"", line).split())] += members
        exits += members if is_exit(line) else ()
    exits = [*sorted(exits), len(output.lines)]
    places = _places_in_runs(alarms)
    ranked = []
    for members in _fold_variants(by_message, alarms):
        members.sort()
        if len(members) > 3:
            selection.alike(members)
        worth = _nearness(members[-1], exits) if failed else 1
        worth *= 0.8 + 0.2 / (1 + (places[members[0]] / 6) ** 2)
        few = len(members) <= _FEW
        ranked.append((alarms[members[0]] * worth * (1 if few else _ONE_OF_MANY), members[0]))
        worth *= _REPEAT if few else _REPEAT_OF_MANY
        repeats = _MAX_REPEATS if few or (failed and alarms[members[0]] >= TROUBLE) else 1
        for at in [*members[1:][-1:], *members[1:-1][:repeats]]:
            ranked.append((alarms[at] * worth, at))
            worth *= _REPEAT
    return best_first(ranked)


def _fold_variants(by_message: dict[bytes, list[int]], alarms: dict[int, float]) -> list[list[int]]:
    """Many warnings that differ by a name count as one. In a failure, the name is what the reader needs."""
    minor = {text: None for text, members in by_message.items() if alarms[members[0]] < TROUBLE}
    groups = dict(by_message)
    for family in families(minor) if len(minor) > _FEW else ():
        if len(family) > _FEW:
            groups[family[0]] = [at for text in family for at in groups.pop(text)]
    return list(groups.values())


def _places_in_runs(alarms: dict[int, float]) -> dict[int, int]:
    """How many alarms stand directly above each. In a run of them the first is the likeliest cause."""
    places: dict[int, int] = {}
    for at in alarms:
        places[at] = places.get(at - 1, -1) + 1
    return places


def _nearness(at: int, exits: list[int]) -> float:
    distance = exits[bisect_left(exits, at)] - at
    return 0.65 + 0.25 / (1 + distance / 100) + 0.2 / (1 + (exits[-1] - at) / 600)
