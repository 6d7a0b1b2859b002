"""Gathers the thread of a history: what governs the work, what the model said, and what it did.

Each cut gathers it afresh, from the turns that have left too. Where a caller keeps only what a cut gave it, the
earlier brief stands for those turns.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from ctxd.cuts import marks, stubs
from ctxd.cuts.indexed import PairedResult, Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.cuts.notes import Found
from ctxd.cuts.sources import Source, without_repeats
from ctxd.events import ToolResult
from ctxd.formats.guides import Guide
from ctxd.history import Called, Media, Part, Passage, Result, Words, typed_in
from ctxd.refs import ref_of
from ctxd.session import brief_form, brief_reader, documents
from ctxd.session.brief_thread import GAP, Entry
from ctxd.session.heard import Heard
from ctxd.session.judge import FILE_STUB, NOT_THE_USERS
from ctxd.session.masking import mask_command
from ctxd.session.outcomes import outcome_of
from ctxd.session.steps import MAX_LABEL_BYTES, action_label, label_of
from ctxd.text import clip, plain
from ctxd.tiers import calls

MAX_STEPS, MAX_SPOKEN_STEPS = 1000, 5000  # the latest, whose calls and whose words of the model's are gathered
EVENT_CHARS = 260  # a notice this short tells of an event, such as an interruption

_MAX_ANSWER_CHARS = 300
_MARK = re.compile(rf"^(?:\[ctxd: [^\n]* set aside[^\n]*\]|{re.escape(NOT_THE_USERS)})$\n?", re.MULTILINE)
_TAG = re.compile(r"</\w+>")  # as is left of an insert, below a person's words in it
_THINKING_WORDS = frozenset({"think", "thinking", "sequentialthinking", "finish", "completion"})


def gather(inputs: CutInputs) -> list[Source]:
    return without_repeats(_with_notes(list(_Gatherer(inputs).sources()), inputs.notes))


def _with_notes(sources: list[Source], found: Found) -> list[Source]:
    """Puts the stored notes in place of any that a brief holds, or later if they reach further."""
    if not found.notes:
        void = {brief_form.one_line(each.reach) for each in found.rewound}
        return [each for each in sources if each.entry.kind != "notes" or each.entry.name not in void]
    quoted = [at for at, each in enumerate(sources) if each.entry.kind == "notes"]
    reach, entry = found.reaches[found.key], Entry("notes", found.notes.text, found.notes.reach)
    unseen = (at for at, each in enumerate(sources) if each.index >= reach)
    place = next(unseen, len(sources)) if reach or not quoted else quoted[-1]
    noted = [*sources[:place], Source(entry, reach - 1, (-1, -1), entry.text), *sources[place:]]
    return [each for each in noted if each.entry.kind != "notes" or each.entry is entry]


class _Gatherer:
    def __init__(self, inputs: CutInputs) -> None:
        self._inputs, self._indexed, self._judge = inputs, inputs.indexed, inputs.indexed.judge
        self._named: set[str] = set()  # the documents that the user has named

    def sources(self) -> Iterator[Source]:
        indexed, exchanges = self._indexed, self._inputs.exchanges
        for index in range(len(indexed.places)):
            role, parts = indexed.outlines[index].role, indexed.parts(index)
            for at, (spot, part) in enumerate(parts):
                if isinstance(part, Result):
                    yield from self._in_result(index, spot, part, exchanges[spot])
                elif isinstance(part, Words) and role == "assistant":
                    yield from self._in_models_words(index, spot, part)
                elif isinstance(part, Words):
                    for source in self._in_users_role(index, spot, part):
                        if source.entry.kind == "person":
                            self._named.update(documents.named_in(source.entry.text))
                        yield source
                elif isinstance(part, Media) and role == "user" and _is_the_users([each for _, each in parts], at):
                    data = stubs.media_bytes(part)
                    yield Source(Entry("attachment", "", stubs.description(part, data), ref_of(data)), index, spot)

    def _in_models_words(self, index: int, spot: Spot, part: Words) -> Iterator[Source]:
        text, ref = _unmarked(part, "assistant")
        guides = self._judge.guides(Passage("model", text))
        for guide in guides:
            text = text.replace(guide.text, GAP)
        if self._indexed.age(index) < MAX_SPOKEN_STEPS and not (guides and text.strip() == GAP):
            yield Source(Entry("model", text), index, spot)
        yield from (Source(replace(_entry_of(guide), ref=ref), index, spot, part.text) for guide in guides)

    def _in_users_role(self, index: int, spot: Spot, part: Words) -> Iterator[Source]:
        text, ref = _unmarked(part, "user")
        is_stubbed_insert = ref and part.text.startswith(NOT_THE_USERS)
        passages = [Passage("agent", text)] if is_stubbed_insert else part.passages
        for is_own, run in groupby(passages, lambda passage: passage.author == "ctxd"):
            beside = list(run)
            if is_own:
                for entry in (entry for passage in beside for entry in self._in_own_text(passage.text)):
                    yield Source(entry, index, spot, "" if entry.kind == "model" else entry.text, is_quoted=True)
                continue
            for passage in (each for each in beside if each.author != "person"):
                guides = [] if passage.author == "model" else self._judge.guides(passage)
                entries = list(map(_entry_of, guides)) or _entries_of_insert(passage, bool(ref))
                yield from (Source(replace(entry, ref=ref), index, spot, part.text) for entry in entries)
            if typed := typed_in(beside):
                yield Source(Entry("person", text if ref else typed, ref=ref), index, spot, typed)
            if typed and _is_command(part) and len(part.text) <= EVENT_CHARS:
                yield Source(Entry("notice", part.text), index, spot)  # its tags tell a model that it has run

    def _in_own_text(self, text: str) -> Iterator[Entry]:
        """The stub of an attachment, or an earlier brief."""
        if file := re.match(FILE_STUB.pattern, text):
            yield Entry("attachment", "", file[1], file[2])
        for entry in brief_reader.thread_in(text):
            if entry.kind == "latest":  # by now it is an old output, and the transcript has it
                continue
            if entry.kind != "person":
                yield entry
            elif typed := self._judge.typed_in_quotation(entry.message):
                yield replace(entry, text=typed)

    def _in_result(self, index: int, spot: Spot, part: Result, exchange: PairedResult) -> Iterator[Source]:
        text, ref = _unmarked(part, "tool")
        result, heard = replace(exchange.result, text=text) if ref else exchange.result, Heard()
        heard.add_result(result, self._judge)
        yield from (Source(Entry.of(message), index, spot, message.text) for message in heard.messages)
        guides = self._judge.guides(result) or self._general_guides(result)
        is_latest = self._inputs.restart_at and not (guides or heard.messages or self._indexed.age(index))
        guides = [Guide("latest", _call_of(result), text)] if is_latest and text.strip() else guides
        if not heard.messages and not _THINKING_WORDS.isdisjoint(calls.words_of(result.tool or "")):
            thoughts = stubs.long_strings(result.input)
            yield from (Source(Entry("model", each), *self._holder_of(each, exchange)) for each in thoughts)
        elif not heard.messages and self._indexed.age(index) < MAX_STEPS:
            step = Entry("step", _outcome(exchange.result), _call_of(result))
            if step.text or not (is_latest and guides):  # else the quotation of its result says as much
                yield Source(step, index, spot, call=result)
        for guide in guides:
            if guide.text in text:
                yield Source(replace(_entry_of(guide), ref=ref), index, spot, part.text)
            else:
                whole = next((each for each in stubs.long_strings(result.input) if guide.text in each), guide.text)
                yield Source(_entry_of(guide), *self._holder_of(whole, exchange), whole)

    def _holder_of(self, argument: str, exchange: PairedResult) -> tuple[int, Spot]:
        made = [(spot, part) for spot, part in self._indexed.parts(exchange.asked_at) if isinstance(part, Called)]
        holders = (spot for spot, part in made if argument in stubs.long_strings(part.call.input))
        return exchange.asked_at, next(holders, (-1, 0))

    def _general_guides(self, result: ToolResult) -> list[Guide]:
        """What a rule keeps, and a document that the user named or that is named for a task."""
        if self._inputs.is_kept(result):
            return [] if result.has_failed else [Guide("kept", _call_of(result), result.text)]
        return list(documents.in_result(result, self._named))


def _unmarked(part: Words | Result, role: str) -> tuple[str, str | None]:
    """What an earlier cut left of a text, where the caller has kept that, and the ref of the whole."""
    links = marks.in_part(part, role) if " set aside" in part.text and not brief_reader.spans(part.text) else ()
    left = _MARK.sub("", part.text).strip("\n") if links else ""
    return (left, links[0].ref) if links and left != part.text.strip("\n") else (part.text, None)


def _is_command(part: Words) -> bool:
    """Whether the agent has wrapped what the user typed, which is then all that the judge gives of it."""
    return len(part.passages) == 1 and typed_in(part.passages) != part.text


def _is_the_users(parts: list[Part], at: int) -> bool:
    """Whether the file at this position is. A tool's follows its result, or a label that the agent wrote."""
    typed = [place for place, part in enumerate(parts) if isinstance(part, Words) and typed_in(part.passages)]
    if any(isinstance(part, Result) for part in parts[:at]):
        return bool(typed) and typed[0] < at
    return bool(typed) or not any(isinstance(part, Words) for part in parts)


def _entry_of(guide: Guide) -> Entry:
    return Entry(guide.kind, guide.text, clip(" ".join(guide.name.split()), MAX_LABEL_BYTES))


def _entries_of_insert(passage: Passage, was_shortened: bool) -> list[Entry]:
    """An agent's reminders are of their moment, and it sends them again. A note of one line tells of an event."""
    if passage.author == "model":
        return [Entry("summary", passage.text)]
    is_event = len(passage.text) <= EVENT_CHARS and "\n" not in passage.text and not _TAG.fullmatch(passage.text)
    return [Entry("notice", plain(passage.text))] if is_event or was_shortened or passage.author == "tool" else []


def _outcome(result: ToolResult) -> str:
    """A short answer, such as that of `git status`, is its own outcome. A file's text and a receipt are none."""
    if result.path and not (result.has_failed or result.command or calls.is_edit_tool(result.tool or "")):
        return ""
    if (outcome := outcome_of(result)) or len(result.text) > _MAX_ANSWER_CHARS or "[ctxd: " in result.text:
        return outcome
    is_answer = not (result.path or calls.is_message(result.tool) or calls.is_read(result.tool, result.command))
    return mask_command(" ".join(plain(result.text).split())) if is_answer else ""


def _call_of(result: ToolResult) -> str:
    if result.command or result.path or not result.input:
        return label_of(result)
    if result.patched:
        return clip(" ".join([label_of(result), *result.patched]), MAX_LABEL_BYTES)
    return action_label(result)
