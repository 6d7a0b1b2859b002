"""Where the work stands after all the steps of a history, for the brief of a cut."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import gists
from ctxd.cuts.indexed import Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.history import Result, Words
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief, brief_reader
from ctxd.session.journal import MAX_QUOTE_BYTES, Journal
from ctxd.session.outcomes import with_stated_ending
from ctxd.tiers.focus import Focus

_STORED_FAILURE_CHARS = MAX_QUOTE_BYTES // 5  # a failure's output that is longer is linked to, and quoted in part


class Work(Struct, frozen=True):
    journal: Journal  # without the user's messages, which are in the thread
    originals: list[bytes]  # that it links to


def work_in(inputs: CutInputs, briefs: Sequence[tuple[Spot, Words, str]], max_bytes: int) -> Work:
    """`briefs` are those in the history. `max_bytes` is the next one's limit."""
    journal, texts = _inherited(inputs, briefs), dict[str, str]()
    for spot, part in (each for index in inputs.recent for each in inputs.indexed.parts(index)):
        if isinstance(part, Words) and not part.passages:  # the model's
            journal.forget_slips()
        elif isinstance(part, Words):
            for notice in (passage for passage in part.passages if passage.author in ("agent", "tool")):
                journal.note_notice(notice.text)
        elif isinstance(part, Result):
            result, ref = with_stated_ending(inputs.exchanges[spot].result), None
            if result.has_failed and len(result.text) > _STORED_FAILURE_CHARS:
                texts[ref := ref_of(to_bytes(result.text))] = result.text
            journal.note_change(result)
            journal.note_result(result, ref, "" if ref else result.text)
    failures, room = list(journal.failures), brief.quote_room(max_bytes)
    for at, step in enumerate(failures):
        if text := texts.get(step.ref or ""):
            failures[at] = replace(step, quote=gists.of_failure(text, Focus(step.label, step.exit_code, True), room))
    journal.failures, journal.steps, journal.outputs = tuple(failures), (), ()
    return Work(journal, [to_bytes(texts[step.ref]) for step in failures if step.ref in texts])


def _inherited(inputs: CutInputs, briefs: Sequence[tuple[Spot, Words, str]]) -> Journal:
    """The work that the earlier cut's brief holds, and that of any brief in the history that it had not taken in."""
    journal, earlier = Journal(), inputs.earlier
    pasted = [(place, read) for (place, _), _, text in briefs if (read := brief_reader.read(text))]
    own = earlier.journal or brief_reader.read(earlier.brief)
    for each in filter(None, (own, *(read for place, read in pasted if not own or place >= earlier.length))):
        journal.inherit(each)
    journal.transcript = inputs.transcript
    journal.dropped = max((read.dropped for _, read in pasted), default=0)  # the thread counts the others afresh
    journal.last_words, journal.notes = "", None  # and it has these
    return journal
