"""Measures a request's bytes and files, and sets aside the files that a provider's caps leave no room for."""

from collections.abc import Iterator

from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.budget.load import File, Load
from ctxd.cuts import in_place, remedies, stubs
from ctxd.cuts.cut import Cut, Shown, show_from, size_of
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.plan import Plan, plan
from ctxd.history import Media

_SEPARATOR_BYTES = 2  # between two messages
_SETTINGS_BYTES = 300  # the model's name, and the request's other small fields


def load_of(indexed: IndexedHistory, cut: Cut, shown: list[Shown]) -> Load:
    """What the request carries. No message is decoded for this."""
    history = indexed.history
    sent = [each.message for each in shown if each.message is not None]
    body = sum([len(history.messages[each] if isinstance(each, int) else each) for each in sent])
    prompt = history.other_bytes + _SETTINGS_BYTES
    files = list(_files_in(indexed, cut))
    return Load(size_of(indexed, shown), prompt + body + _SEPARATOR_BYTES * len(sent), prompt, indexed.length, files)


def plan_within_caps(inputs: CutInputs, goal: CutGoal) -> Plan:
    """The cut that also meets the caps, by files alone if that is enough. Its sizes are without `goal.weights`."""
    indexed, earlier = inputs.indexed, inputs.earlier
    takes_only_files = goal.takes_only_files and earlier.caution.form == "usual"  # else stubs were refused
    if takes_only_files:
        cut = remedies.in_place_of(earlier, in_place.renewed(inputs), indexed)
        planned = Plan(replace(cut, was_pressing=True, is_put_off=False))
    else:
        must_leave = max((file.index for file in goal.surplus if file.exit == "with its step"), default=-1)
        planned = plan(replace(inputs, indexed=indexed.reweighed(goal.weights), must_leave=must_leave), goal)
    if takes_only_files or goal.weights:
        planned = replace(planned, shown=show_from(indexed, 0, planned.cut, inputs.answers))
    # A plan starts from the whole history, and may have brought back files that an earlier cut had set aside.
    pieces = list(_pieces_of(goal.bounds.surplus(load_of(indexed, planned.cut, planned.shown)), inputs))
    changes = [(piece, piece.stub("", piece is pieces[0])) for piece in pieces]
    return in_place.with_changes(planned, changes, inputs) if changes else planned


def _files_in(indexed: IndexedHistory, cut: Cut) -> Iterator[File]:
    for index in [index for index, outline in enumerate(indexed.outlines) if outline.files]:
        if cut.removes(indexed, index):
            continue
        outline, place, has_arrived = indexed.outlines[index], indexed.places[index], not indexed.age(index)
        is_editable = outline.identity and not outline.is_reshaped
        takes_stubs = is_editable and (has_arrived or cut.caution.form == "usual")
        is_kept = has_arrived or not outline.identity or outline.stays or place in cut.spared
        may_leave = not is_kept and index >= indexed.steps[0]
        for file in outline.files:
            if not (is_editable and file.slot in cut.edits.get(place, ())):
                file = replace(file, index=index, place=place, has_arrived=has_arrived)
                if file.exit != "stub" or not takes_stubs:
                    file = replace(file, exit="with its step" if may_leave else "none")
                yield replace(file, weight=0) if index in indexed.unshown else file


def _pieces_of(files: list[File], inputs: CutInputs) -> Iterator[stubs.Piece]:
    for spot, part in (inputs.indexed.parts(file.index)[file.slot] for file in files if file.exit == "stub"):
        if isinstance(part, Media) and (piece := stubs.of_media(spot, part, inputs.links)):
            yield piece
