"""What has just arrived stays whole if all else can be cut to make it fit."""

from msgspec import Struct
from msgspec.structs import replace

from ctxd.budget.goal import CutGoal
from ctxd.cuts import oversized_results, worth
from ctxd.cuts.choices import Choice
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.weights import kind_of
from ctxd.history import Change, Media, Part, Words

# Shares of the window: the most that a request may fill, and where excerpts take and leave it if it would fill more.
FULL, _EXCERPTS, _WITH_EXCERPTS = 0.96, 0.4, 0.8


class Fitted(Struct, frozen=True):
    excerpts: dict[Spot, Change] = {}
    files: list[Choice] = []  # images and documents, which must now compete for the room
    saved: int = 0  # by the excerpts, and by the files as bare stubs


def apart(choices: list[Choice], inputs: CutInputs) -> tuple[list[Choice], list[Choice]]:
    """Splits off the choices that the model has yet to see, and gives them second."""
    seen, arrived = list[Choice](), list[Choice]()
    first = inputs.restart_at or inputs.indexed.latest_step
    for choice in choices:
        (seen if choice.index < first or choice.piece.kind in ("written", "words") else arrived).append(choice)
    return seen, arrived


def made_to_fit(arrived: list[Choice], needed: int, inputs: CutInputs, goal: CutGoal) -> Fitted:
    """`needed` is the least size with all of these whole. What an earlier cut has touched is touched again."""
    edits = {(place, slot): change for place, slots in inputs.earlier.edits.items() for slot, change in slots.items()}
    if needed <= FULL * goal.full and not any(each.piece.spot in edits for each in arrived):
        return Fitted()
    texts = {each.piece.spot: each for each in arrived if _is_text(each.piece.part)}
    files = [replace(each, worth=worth.ARRIVED) for each in arrived if each.piece.spot not in texts]
    sizes = {spot: choice.size for spot, choice in texts.items()}
    saved = sum(each.most_saved for each in files)
    others = needed - saved - sum(sizes.values())
    all_others = goal.size - sum(each.size_as(edits[at]) if at in edits else each.size for at, each in texts.items())
    room = max(min(_EXCERPTS * goal.full, _WITH_EXCERPTS * goal.full - others), goal.target - all_others)
    bare = {spot: choice.piece.bare_size for spot, choice in texts.items()}
    excerpts: dict[Spot, Change] = {}
    for spot, share in oversized_results.shares(sizes, bare, int(room)).items():
        piece, in_full = texts[spot].piece, not excerpts
        text: Change
        if isinstance(piece.part, Words | Media):
            whole = piece.originals[0].decode(errors="replace")
            text = piece.stub(oversized_results.of_pasted(whole, share - piece.bare_size), in_full)
        else:
            text = oversized_results.excerpt(inputs.exchanges[spot].result, share, inputs.links, in_full=in_full)
        if (size := texts[spot].size_as(text)) < sizes[spot]:
            excerpts[spot] = text
            saved += sizes[spot] - size
    return Fitted(excerpts, files, saved)


def _is_text(part: Part) -> bool:
    return not isinstance(part, Media) or kind_of(part) == "text"
