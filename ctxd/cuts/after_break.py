"""The gentle cut after a break: old outputs and old writes become stubs, and all else stays as it was."""

from ctxd.budget.cache import Prefix
from ctxd.budget.goal import CutGoal
from ctxd.cuts import in_place, old_outputs
from ctxd.cuts.cut import Cut, Shown, kept
from ctxd.cuts.indexed import IndexedHistory
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.plan import Plan
from ctxd.events import NO_TOOL
from ctxd.history import Thought, Words, typed_in


def plan(inputs: CutInputs, goal: CutGoal) -> Plan | None:
    """None if it would not reach the goal, or would cost the model its thinking in the midst of a turn."""
    indexed, earlier = inputs.indexed, inputs.earlier
    if earlier.caution.form != "usual" or earlier.is_put_off:  # a provider has refused stubs, or a cut
        return None
    if inputs.links.tool == NO_TOOL:  # a smaller bill is not worth what the model could not have back
        return None
    stubs = old_outputs.stubs_for(inputs)
    if not stubs or sum(choice.size - choice.size_as(stub) for choice, stub in stubs) < goal.size - goal.target:
        return None
    planned = in_place.plan([(choice.piece, stub) for choice, stub in stubs], inputs)
    return planned if _ends_with_a_message(indexed) or not _drops_thinking(planned.cut, earlier, indexed) else None


def prefix_of(indexed: IndexedHistory, before: list[Shown], after: list[Shown]) -> Prefix:
    """`before` is the request without any cut that was made for it."""
    opening = next((at for at, each in enumerate(indexed.outlines) if each.role != "system"), 0)
    changed = next((at for at, (old, new) in enumerate(zip(before, after, strict=True)) if old != new), len(after))
    end = max(opening, min(changed, indexed.latest_step))
    fixed, repeated, new = (
        sum(each.size for each in part) for part in (after[:opening], after[opening:end], after[end:])
    )
    return Prefix(indexed.history.other_bytes + fixed, repeated, new)


def _ends_with_a_message(indexed: IndexedHistory) -> bool:
    """Whether the latest step holds a message of the user's, which begins a new turn."""
    parts = (part for index in range(indexed.latest_step, len(indexed.places)) for _, part in indexed.parts(index))
    return any(isinstance(part, Words) and typed_in(part.passages) for part in parts)


def _drops_thinking(cut: Cut, earlier: Cut, indexed: IndexedHistory) -> bool:
    parts = (each for index in kept(indexed, earlier) for each in indexed.parts_and_thoughts(index))
    thoughts = ((part, spot) for spot, part in parts if isinstance(part, Thought))
    return any(cut.voids(*each) and not earlier.voids(*each) for each in thoughts)
