"""What becomes of an output that the policy lets be shortened: left whole, folded, thinned or excerpted."""

from msgspec import Struct

from ctxd.tiers.focus import Focus
from ctxd.tiers.policy import MIN_SAVING_BYTES, Decision
from ctxd.tiers.summaries import MAX_LOG_BYTES, NOTES_BYTES, Summariser

MIN_FOLD_SAVING = 0.15
MIN_EXCERPT_SAVING = 0.3
MIN_LOG_SAVING_BYTES = 2048
_MIN_ROOM_BYTES = 2048  # however low `l1_bytes` is set
_FOLDED = "folded, with nothing left out"
_BEST_FOLD = 40  # no output folds to less than this part of itself, so a larger one is not tried


class Verdict(Struct, frozen=True):
    reason: str  # in plain words
    text: str | None = None  # None leaves the output whole
    max_bytes: int = 0  # how far a delegate's notes may lengthen the text


def shorten(data: bytes, shown_bytes: int, terms: Decision, focus: Focus, link: str) -> Verdict:
    """`shown_bytes` is what the model would get otherwise, and `link` is where the original will be."""
    summariser = Summariser(data, focus, link)
    worth_it = min(int(shown_bytes * (1 - MIN_EXCERPT_SAVING)), shown_bytes - 2 * MIN_SAVING_BYTES)
    if terms.forced:
        limit = int(MAX_LOG_BYTES * focus.room)
        return _within(min(worth_it, limit), "an excerpt, as a rule asks", summariser.sparing_excerpt(limit))
    room = int(max(terms.l1_bytes, _MIN_ROOM_BYTES) * focus.room) - 1
    is_small = len(data) < terms.l1_bytes * focus.room
    if is_small and terms.is_read:
        return Verdict("a read")
    if not terms.lossless and focus.room == 1:  # more room means that the agent wanted the routine lines
        most = min(len(data) if terms.routine_only else room, shown_bytes - MIN_LOG_SAVING_BYTES)
        usual = most if is_small or terms.routine_only else min(most, MAX_LOG_BYTES - NOTES_BYTES)
        if thinned := summariser.thinned(usual, with_results=most):
            return Verdict("a log without its routine lines", thinned, min(MAX_LOG_BYTES, worth_it))
    worth_folding = min(int(shown_bytes * (1 - MIN_FOLD_SAVING)), shown_bytes - MIN_SAVING_BYTES)
    fold_limit = worth_folding if terms.lossless or terms.routine_only else min(worth_folding, room)
    if not terms.is_read and len(data) <= _BEST_FOLD * fold_limit and (folded := summariser.folded(fold_limit)):
        return Verdict(_FOLDED, folded)
    if terms.lossless:
        return Verdict("nothing may be left out, and folding saves too little")
    if terms.routine_only:
        return Verdict("the model could not follow a link to the rest")
    if is_small:
        return Verdict("any line may be needed")
    if len(data) <= terms.read_bytes and shown_bytes >= len(data):
        return _whole_or_excerpt(summariser, room, min(room, worth_it), worth_folding)
    return _as_excerpt(summariser, summariser.excerpt(min(room, worth_it) - NOTES_BYTES), min(room, worth_it))


def _whole_or_excerpt(summariser: Summariser, room: int, limit: int, worth_folding: int) -> Verdict:
    """The excerpt may use all of the room, so that nothing is left out merely to get under `limit`."""
    if summariser.is_document():
        return Verdict("a document")
    text = summariser.excerpt(room - NOTES_BYTES)
    if not summariser.names_every_removal:
        return Verdict("a plan with more removals than an excerpt could name")
    if len(text.encode()) > limit and (folded := summariser.folded(worth_folding)):
        return Verdict(_FOLDED, folded)
    return _as_excerpt(summariser, text, limit)


def _as_excerpt(summariser: Summariser, text: str, limit: int) -> Verdict:
    return _within(limit, f"an excerpt of {'a log' if summariser.is_log else 'an answer'}", text)


def _within(limit: int, reason: str, text: str) -> Verdict:
    size = len(text.encode())
    if size > limit:
        return Verdict("an excerpt would save too little")
    return Verdict(reason, text, min(limit, max(MAX_LOG_BYTES, size + NOTES_BYTES)))
