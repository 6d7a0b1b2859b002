"""Gathers the thread of a history: what governs the work, what the model said, and what it did.

Each cut gathers it afresh, from the turns that have left too. Where a caller keeps only what a cut gave it, the
earlier brief stands for those turns.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from ctxd.cuts import marks, stubs
from ctxd.cuts.indexed import PairedResult, Spot
from ctxd.cuts.inputs import CutInputs
from ctxd.events import ToolResult
from ctxd.formats.guides import Guide
from ctxd.history import Called, Media, Part, Passage, Result, Words, typed_in
from ctxd.refs import ref_of
from ctxd.session import brief_reader
from ctxd.session.brief import VERBATIM_BYTES
from ctxd.session.brief_thread import Entry
from ctxd.session.heard import Heard
from ctxd.session.judge import FILE_STUB, NOT_THE_USERS
from ctxd.session.masking import mask_command
from ctxd.session.outcomes import outcome_of
from ctxd.session.steps import MAX_LABEL_BYTES, label_of
from ctxd.text import clip, plain
from ctxd.tiers import calls

MAX_STEPS = 1000  # the latest, whose calls may get a line

_MAX_ARGUMENTS_BYTES = 1200
_MAX_ASSENT_BYTES = 200  # a user's message of this size counts each time that it is said
_MARK = re.compile(rf"^(?:\[ctxd: [^\n]* set aside[^\n]*\]|{re.escape(NOT_THE_USERS)})$\n?", re.MULTILINE)
_DOCUMENT = re.compile(r"(?<![\w.-])[\w.-]{1,80}\.(?:md|mdx|markdown|rst|adoc|txt)\b", re.IGNORECASE)
_NAMED_FOR_A_TASK = re.compile(r"(?<![a-z])(?:spec(?:ification)?|plan|prd|requirements(?!.*\.txt))s?(?![a-z])")
_THINKING_WORDS = frozenset({"think", "thinking", "sequentialthinking", "finish", "completion"})


class Source(Struct, frozen=True):
    """An entry, and where it comes from."""

    entry: Entry
    index: int  # of its message
    spot: Spot  # of its part
    whole: str = ""  # to link to if the entry is shortened and has no link yet; none for what the transcript serves
    is_quoted: bool = False  # by an earlier brief
    call: ToolResult | None = None  # of a step
    times: int = 1  # that the same call was made


def gather(inputs: CutInputs) -> list[Source]:
    return _without_repeats(list(_Gatherer(inputs).sources()))


class _Gatherer:
    def __init__(self, inputs: CutInputs) -> None:
        self._inputs, self._indexed, self._judge = inputs, inputs.indexed, inputs.indexed.judge
        self._named: set[str] = set()  # the documents that the user has named

    def sources(self) -> Iterator[Source]:
        indexed = self._indexed
        indexes = range(len(indexed.places))
        is_all_there = len(self._inputs.indexes) == len(indexes)
        exchanges = self._inputs.exchanges if is_all_there else indexed.exchanges(indexes)[0]
        for index in indexes:
            role, parts = indexed.outlines[index].role, indexed.parts(index)
            for at, (spot, part) in enumerate(parts):
                if isinstance(part, Result):
                    yield from self._in_result(index, spot, part, exchanges[spot])
                elif isinstance(part, Words) and role == "assistant":
                    yield Source(Entry("model", _unmarked(part, role)[0]), index, spot)
                elif isinstance(part, Words):
                    for source in self._in_users_role(index, spot, part):
                        if source.entry.kind == "person":
                            self._named.update(_DOCUMENT.findall(source.entry.text.lower(), 0, 4 * VERBATIM_BYTES))
                        yield source
                elif isinstance(part, Media) and role == "user" and _is_the_users([each for _, each in parts], at):
                    data = stubs.media_bytes(part)
                    yield Source(Entry("attachment", "", stubs.description(part, data), ref_of(data)), index, spot)

    def _in_users_role(self, index: int, spot: Spot, part: Words) -> Iterator[Source]:
        text, ref = _unmarked(part, "user")
        is_stubbed_insert = ref and part.text.startswith(NOT_THE_USERS)
        passages = [Passage("agent", text)] if is_stubbed_insert else part.passages
        for is_own, run in groupby(passages, lambda passage: passage.author == "ctxd"):
            beside = list(run)
            if is_own:
                quoted = (entry for passage in beside for entry in self._in_own_text(passage.text))
                yield from (Source(entry, index, spot, entry.text * (entry.kind != "model"), True) for entry in quoted)
                continue
            for passage in (each for each in beside if each.author != "person"):
                entries = list(map(_entry_of, self._judge.guides(passage))) or _entries_of_insert(passage, bool(ref))
                yield from (Source(replace(entry, ref=ref), index, spot, part.text) for entry in entries)
            if typed := typed_in(beside):
                yield Source(Entry("person", text if ref else typed, ref=ref), index, spot, typed)

    def _in_own_text(self, text: str) -> Iterator[Entry]:
        """A brief's quotations are judged again, since it may be older than what ctxd knows of an agent's marks."""
        if file := re.match(FILE_STUB.pattern, text):
            yield Entry("attachment", "", file[1], file[2])
        for entry in brief_reader.thread_in(text):
            if entry.kind != "person" or entry.message.is_reply:
                yield entry
            elif typed := typed_in(self._judge.passages(entry.text)):
                yield replace(entry, text=typed)

    def _in_result(self, index: int, spot: Spot, part: Result, exchange: PairedResult) -> Iterator[Source]:
        text, ref = _unmarked(part, "tool")
        result, heard = replace(exchange.result, text=text) if ref else exchange.result, Heard()
        heard.add_result(result, self._judge)
        yield from (Source(Entry.of(message), index, spot, message.text) for message in heard.messages)
        if (
            not (heard.messages or result.has_failed)
            and result.tool
            and _THINKING_WORDS & {*calls.words_of(result.tool)}
        ):
            thoughts = stubs.long_strings(result.input)
            yield from (Source(Entry("model", each), *self._holder_of(each, exchange)) for each in thoughts)
        elif not heard.messages and self._indexed.age(index) < MAX_STEPS:
            yield Source(Entry("step", outcome_of(exchange.result), _call_of(result)), index, spot, call=result)
        for guide in self._judge.guides(result) or self._general_guides(result):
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
        if result.has_failed:
            return []
        if self._inputs.is_kept(result):
            return [Guide("kept", _call_of(result), result.text)]
        documents = _DOCUMENT.findall(result.path or result.command or "", 0, MAX_LABEL_BYTES)
        if len(documents) != 1 or not calls.is_read(result.tool, result.command):
            return []
        if documents[0].lower() not in self._named and not _NAMED_FOR_A_TASK.search(documents[0].lower()):
            return []
        is_edit = calls.is_edit_tool(result.tool or "") and result.command != "view"
        text = stubs.whole_file_in(result.input) if is_edit else result.text
        return [Guide("specification", result.path or documents[0], text)] if text else []


def _unmarked(part: Words | Result, role: str) -> tuple[str, str | None]:
    """What an earlier cut left of a text, where the caller has kept that, and the ref of the whole."""
    links = marks.in_part(part, role) if " set aside" in part.text and not brief_reader.spans(part.text) else ()
    left = _MARK.sub("", part.text).strip("\n") if links else ""
    return (left, links[0].ref) if links and left != part.text.strip("\n") else (part.text, None)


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
    tells_of_an_event = passage.author == "tool" or was_shortened or "\n" not in passage.text
    return [Entry("notice", plain(passage.text))] if tells_of_an_event else []


def _call_of(result: ToolResult) -> str:
    if result.command or result.path or not result.input:
        return label_of(result)
    if result.patched:
        return clip(" ".join([label_of(result), *result.patched]), MAX_LABEL_BYTES)
    arguments = clip(json.dumps(result.input, ensure_ascii=False, default=str), _MAX_ARGUMENTS_BYTES)
    return clip(f"{label_of(result)} {mask_command(arguments)}", MAX_LABEL_BYTES)


def _without_repeats(sources: list[Source]) -> list[Source]:
    """Each stays where it came last. A later guide of the same name outdates one, unless it is only a part of it."""
    latest: dict[object, int] = {}
    for at, source in enumerate(sources):
        entry = source.entry
        if entry.kind in ("model", "attachment") or (entry.kind == "person" and _is_assent(entry)):
            latest[at] = at
        elif entry.kind in ("person", "step", "notice", "summary"):
            latest[entry] = at
        else:
            earlier = sources[latest.get(key := (entry.kind, entry.name), at)].entry.text
            if entry.kind != "specification" or 2 * len(entry.text) >= len(earlier):
                latest[key] = at
    times = Counter(source.entry.name for source in sources if source.call)
    left = (sources[at] for at in sorted(latest.values()))
    return [
        replace(each, times=times[each.entry.name]) if each.call else each
        for each in left
        if _says_something(each.entry)
    ]


def _says_something(entry: Entry) -> bool:
    return bool(entry.text) or entry.kind in ("step", "attachment")


def _is_assent(entry: Entry) -> bool:
    return len(entry.text) <= _MAX_ASSENT_BYTES and not entry.message.is_reply
