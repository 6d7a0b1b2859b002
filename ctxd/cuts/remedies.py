"""What to send instead, where a provider has refused a change of ctxd's for a reason other than size, or would."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts.arrivals import FULL
from ctxd.cuts.cut import Caution, Cut, Form, Remedy, Trial
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.outlines import Outline
from ctxd.cuts.ties import Bundle

Complaint = Literal["thinking is missing", "thinking is void", "other"]

_MAX_TRIED = 8


def is_new(cut: Cut, indexed: IndexedHistory) -> bool:
    """Whether the model has yet to answer a request with this cut."""
    return bool(cut.digest) and cut.length > indexed.answered_length


def recalls_anew(cut: Cut, indexed: IndexedHistory) -> bool:
    """Whether it adds a notice to a message that the model has yet to answer."""
    return any(place >= indexed.answered_length for place in cut.recalled)


def trial_of(cut: Cut, indexed: IndexedHistory) -> Trial | None:
    """A trial is over once the model has answered."""
    return cut.trial if is_new(cut, indexed) else None


def in_place_of(earlier: Cut, cut: Cut, indexed: IndexedHistory) -> Cut:
    """A cut that replaces another within one request carries on its trial."""
    return replace(cut, trial=earlier.trial, tried=earlier.tried) if is_new(earlier, indexed) else cut


def on_trial(refused: Cut, accepted: Cut, indexed: IndexedHistory, complaint: Complaint, *, shortens: bool) -> Cut:
    """The last cut that the provider took, again, with the caution that is to hold from now on.

    `shortens` says that the refused request was the first to shorten some result.
    """
    caution, is_cut = refused.caution, _is_cut(refused, indexed)
    tried = refused.tried if is_new(refused, indexed) else ()
    # Steps left, and stubs are not to blame: there were none, or the provider has taken some.
    removes = refused.brief != accepted.brief and bool(accepted.edits or not refused.edits)
    adjusts = shortens or recalls_anew(refused, indexed)
    remedy = min(_remedies(refused, complaint, is_cut=is_cut, removes=removes, adjusts=adjusts), key=tried.count)
    cut = accepted.reissued(indexed, after=refused)
    if remedy == "undo":
        # The next cut does without what is to blame.
        form: Form = "brief alone" if caution.form != "usual" else "stubs only" if removes else "whole steps"
        whole_from = indexed.answered_length if shortens else caution.whole_from
        caution = replace(caution, form=form if is_cut else caution.form, whole_from=whole_from)
    elif remedy == "stubs only" or remedy == "brief alone":
        caution = replace(caution, form=remedy)
    else:
        caution = replace(caution, keeps_thoughts=not refused.keeps_thoughts)
        cut = replace(cut, keeps_thoughts=not refused.keeps_thoughts)
    cut = replace(cut, caution=caution, is_put_off=remedy == "undo" and (is_cut or refused.is_put_off))
    return replace(cut, trial=Trial(remedy, refused.key), tried=(*tried, remedy)[-_MAX_TRIED:])


def _remedies(refused: Cut, complaint: Complaint, *, is_cut: bool, removes: bool, adjusts: bool) -> Iterator[Remedy]:
    """Those that may help, likeliest first. The planner turns to the brief alone where stubs cannot fit.

    `adjusts` says that ctxd has changed something that has just arrived.
    """
    if refused.digest and complaint == ("thinking is void" if refused.keeps_thoughts else "thinking is missing"):
        yield "drop thinking" if refused.keeps_thoughts else "keep thinking"
    if (is_cut and not refused.was_pressing) or (adjusts and not is_cut):
        yield "undo"
    if is_cut and removes and refused.caution.form == "usual":
        yield from ("stubs only", "brief alone")
    else:
        yield from ("brief alone", "stubs only") if is_cut else ("brief alone",)


def withdrawn(trial: Cut, original: Cut, indexed: IndexedHistory) -> Cut:
    """The remedy was refused too, so the first form stands: the fault may well be the agent's own."""
    return replace(original.reissued(indexed, after=trial), tried=trial.tried, is_planned=_is_cut(original, indexed))


def still_to_plan(cut: Cut, indexed: IndexedHistory) -> Remedy | None:
    """The remedy that is on trial in this request, unless a cut has been made by it already."""
    return trial.remedy if (trial := trial_of(cut, indexed)) and not cut.is_planned else None


def is_put_off(cut: Cut, indexed: IndexedHistory, goal: CutGoal) -> bool:
    """After a refusal, the next form waits until the window is full, and the last until the model's own limit is."""
    most = FULL * (goal.limit if cut.caution.form == "brief alone" else goal.full)
    return cut.is_put_off and goal.reason != "overflow" and (is_new(cut, indexed) or goal.size <= most)


def handed_on(caution: Caution, indexed: IndexedHistory, earlier: Sequence[Outline]) -> Cut:
    """For a history that no cut fits any more: the caller has kept what it was given, or has gone back.

    `earlier` is its last history. A caller that has kept a result whole must not be given that result's first answer.
    """
    length, answered = max(0, indexed.answered_length), indexed.outlines[: indexed.latest_step]
    has_gone_back = [each.identity for each in answered] == [each.identity for each in earlier[: len(answered)]]
    if caution.whole_from is not None:
        caution = replace(caution, whole_from=min(caution.whole_from, length) if has_gone_back else 0)
    return Cut(length, indexed.digest(length), 0, (length, 0), void_until=0, is_planned=False, caution=caution)


def with_calls_back(cut: Cut, indexed: IndexedHistory, bundles: Iterable[Bundle]) -> Cut:
    """Brings back calls that had left before their results came. The thinking since has not seen those calls."""
    late = (each for each in bundles if not cut.removes(indexed, each.indexes[-1]))
    back = {indexed.places[at] for each in late for at in each.indexes if cut.removes(indexed, at)}
    again = cut.reissued(indexed, after=cut)
    return replace(again, spared=tuple(sorted({*cut.spared, *back})), void_until=again.length)


def _is_cut(cut: Cut, indexed: IndexedHistory) -> bool:
    """Whether it was planned for this very request."""
    return cut.is_planned and is_new(cut, indexed)
