"""Writes the brief from which a model carries on. It quotes the journal and adds no judgement."""

from collections.abc import Callable, Mapping
from functools import partial

from msgspec.structs import replace

from ctxd.budget.gauge import BYTES_PER_TOKEN
from ctxd.events import NO_TOOL
from ctxd.refs import ref_of, to_bytes
from ctxd.session import brief_form as form
from ctxd.session import brief_thread, brief_work
from ctxd.session.brief_form import size
from ctxd.session.brief_thread import GAP, LEFT_OUT, Entry, occasion
from ctxd.session.brief_work import Parts, Render, Stored
from ctxd.session.journal import MAX_QUOTE_BYTES, Journal
from ctxd.session.notes import Notes
from ctxd.session.user_messages import UserMessage, by_right_to_room
from ctxd.text import BRIEF_TITLE, clip
from ctxd.tiers.policy import MAX_BRIEF_BYTES

VERBATIM_BYTES = 2048  # a user's message of up to this size is quoted whole
_START_BYTES = 800  # what a longer one keeps at least, room allowing
_REQUESTS_SHARE = 0.75  # where they cannot all be kept anyway, the other parts get the rest
_THREAD_SHARE, _LEAST_THREAD_SHARE = 0.35, 0.15
_MAX_LAST_WORDS_BYTES = 1000  # longer ones are chosen from by paragraph, with the rest of the thread
_WINDOW_SHARE, _NOTES_SHARE = 0.1, 0.5
_LEAST_QUOTE_BYTES, _QUOTE_SHARE = 200, 1 / 6  # of one failure's output

_AFRESH = (
    "This stands for the conversation so far, with […] for gaps. Carry on from it, and do not redo finished "
    "work. Each link is an intact file: read parts of it with grep or `ctxd get`, or ask `ctxd search`."
)
_NO_REQUEST = "ctxd did not see the user's request, so it is not here."
_AFTER_CUT = (
    "To make room, the oldest turns were moved to the {how}. "
    "Quotations from them follow in order, with most calls left out and […] for other gaps. "
    "You are the agent. {then} What was done stays done."
)
_AFTER_CUT_SHORT = "Older turns were moved out; the recent ones follow. What was done stays done."
_RECENT_FOLLOW = "The turns after this brief are the recent ones."
_NONE_FOLLOW = "The latest turn was moved too: go on from it. What is not quoted of it is in the transcript."
OLDER_FOLLOW = "(Some old turns had to stay. They come before the recent ones.)\n\n"
NOTES_REACH_ON = "(The notes were written after one of the recent turns, which follow this brief.)\n\n"
_ROOMY_BYTES = 1500  # a smaller brief has no room for a full introduction

Words = Mapping[int, list[Entry]]  # the model's, after each of the journal's requests; -1 is before them all
WordsWithin = Callable[[int, str], Words]  # that fit so many bytes, headings included, without these last words


def limit_for(window_tokens: int | None) -> int:
    """The most bytes that a brief may take."""
    if not window_tokens:
        return MAX_BRIEF_BYTES
    return min(MAX_BRIEF_BYTES, int(window_tokens * _WINDOW_SHARE * BYTES_PER_TOKEN))


def quote_room(max_bytes: int) -> int:
    """How much of a failure's output a brief of this size can quote."""
    return max(_LEAST_QUOTE_BYTES, min(MAX_QUOTE_BYTES, int(max_bytes * _QUOTE_SHARE)))


def write(
    journal: Journal, stored: Stored, max_bytes: int, words: WordsWithin | None = None, *, whole_notes: bool = False
) -> str:
    """The brief for a fresh context. `whole_notes` come on top of `max_bytes`."""
    opening = _fresh_opening(journal, max_bytes)
    room = _room_after(opening, max_bytes)
    notes, messages, state = journal.notes, _Messages(journal, stored), brief_work.state(journal, stored)
    shortened: Parts = {form.NOTES: (_NOTES_SHARE, partial(_notes, notes, stored))} if notes and not whole_notes else {}
    last_words = journal.last_words if size(journal.last_words) <= _MAX_LAST_WORDS_BYTES else ""
    thread = _Thread(words if max_bytes >= _ROOMY_BYTES else None, last_words)
    reserved = size(thread.within(int(room * _LEAST_THREAD_SHARE)))
    if reserved and not last_words:
        del state[form.WORDS]
    first = {heading: state.pop(heading) for heading in (form.TODOS, form.RUNNING, form.DONE)}
    parts = {form.REQUESTS: messages.part(room, reserved), **first, form.MODELS: (_THREAD_SHARE, thread.within)}
    texts = _share_out(parts | state | shortened | brief_work.trail(journal, stored), room)
    if texts.pop(form.MODELS) and (texts[form.REQUESTS] or not journal.task):
        texts[form.REQUESTS] = _interleaved(messages.gap, messages.quoted, thread.chosen)
    if (task := journal.task) and not texts[form.REQUESTS]:
        return clip(task.text, max_bytes)  # a window this small has room for nothing else
    if notes and whole_notes:
        texts[form.NOTES] = brief_thread.write([Entry("notes", notes.text, notes.reach)], str)
        max_bytes += size(texts[form.NOTES])
    return clip(_joined(opening, texts), max_bytes)


def write_for_cut(journal: Journal, stored: Stored, thread: str, max_bytes: int, *, has_all: bool = False) -> str:
    """In place of a history's oldest turns. The thread and the transcript's link may exceed `max_bytes`.

    `has_all` says that no recent turn follows.
    """
    opening = _cut_opening(journal, stored, max_bytes, has_all)
    texts = _share_out(brief_work.state(journal, stored), _room_after(opening, max_bytes))
    gap = f"({journal.dropped} more of the user's messages are only in the transcript.)\n\n" if journal.dropped else ""
    return _joined(opening + gap + thread, texts)


def _interleaved(gap: str, requests: Mapping[int, str], words: Words) -> str:
    """Both sides in the order of speaking, since a user's message may overrule what the model said before it."""
    lines, heading = [form.REQUESTS, *gap.splitlines()], form.REQUESTS
    for at in sorted({*requests, *words}):
        if at in requests:
            lines += [*["", form.REQUESTS] * (heading != form.REQUESTS), requests[at]]
            heading = form.REQUESTS
        if words.get(at) == [LEFT_OUT]:
            lines += [GAP] * (lines[-1] != GAP)
        elif at in words:
            lines += ["", form.MODELS] * (heading != form.MODELS)
            lines += [GAP if entry == LEFT_OUT else brief_thread.written(entry, str) for entry in words[at]]
            heading = form.MODELS
    return "\n".join(lines[2:] if lines[1] == "" else lines) + "\n\n"


def _notes(notes: Notes, stored: Stored, room: int) -> str:
    """The notes whole, or else their two ends and a link."""
    entry, ref = Entry("notes", form.harmless(notes.text), notes.reach), ref_of(to_bytes(notes.text))
    if size(whole := brief_thread.written(entry, str)) <= room:
        return whole
    entry = replace(entry, ref=ref if ref in stored.links else None)
    room -= size(brief_thread.written(entry, stored.links.__getitem__)) - size(entry.text)
    text = clip(entry.text, room) if room >= _LEAST_QUOTE_BYTES else ""
    return brief_thread.written(replace(entry, text=text), stored.links.__getitem__) if text else ""


def _room_after(opening: str, max_bytes: int) -> int:
    return max_bytes - size(opening + form.END) - 1


def _fresh_opening(journal: Journal, max_bytes: int) -> str:
    introduction = _AFRESH if journal.first else f"{_AFRESH} {_NO_REQUEST}"
    return _opening(introduction, journal.transcript) if max_bytes >= _ROOMY_BYTES else _opening("", None)


def _cut_opening(journal: Journal, stored: Stored, max_bytes: int, has_all: bool) -> str:
    tool = f"`{stored.link_tool}`" if stored.link_tool else "`ctxd get` (--grep, --turn), or ask `ctxd search`"
    how = "transcript, which you cannot open" if stored.link_tool == NO_TOOL else f"{form.READ_IT_WITH} {tool}"
    then, short = (_NONE_FOLLOW, _NONE_FOLLOW) if has_all else (_RECENT_FOLLOW, _AFTER_CUT_SHORT)
    introduction = _AFTER_CUT.format(how=how, then=then) if max_bytes >= _ROOMY_BYTES else short
    opening = _opening(introduction, journal.transcript)
    return opening if size(opening + form.END) < max_bytes else _opening("", journal.transcript)


def _opening(introduction: str, transcript: str | None) -> str:
    lines = "\n".join(filter(None, (introduction, transcript and form.TRANSCRIPT + transcript)))
    return f"{BRIEF_TITLE}\n\n" + (f"{lines}\n\n" if lines else "")


def _joined(opening: str, texts: Mapping[str, str]) -> str:
    return opening + "".join(texts.get(heading, "") for heading in form.READING_ORDER) + f"{form.END}\n"


def _framing(heading: str) -> int:
    """The bytes around a part's text: its heading and the line ends."""
    return len(f"{heading}\n\n\n")


def _share_out(parts: Parts, total: int) -> dict[str, str]:
    """Parts get their share of the room in order, and then whatever is left, in the same order."""
    room, texts = total, dict.fromkeys(parts, "")
    for share_only in (True, False):
        for heading, (share, render) in parts.items():
            room += size(texts[heading])
            allowed = min(room, int(total * share)) if share_only else room
            body = render(allowed - _framing(heading))
            if not body and heading == form.REQUESTS:  # rather than be left out, they take more than their share
                body = render(room - _framing(heading))
            texts[heading] = f"{heading}\n{body}\n\n" if body else texts[heading]
            room -= size(texts[heading])
    return texts


class _Thread:
    """The model's words. `chosen` are those of the latest rendering that had any."""

    def __init__(self, words: WordsWithin | None, last_words: str) -> None:
        self._words, self._last_words = words, last_words
        self.chosen: Words = {}

    def within(self, room: int) -> str:
        """Chooses the words that fit. The text returned only stands for the room that they will take."""
        words = self._words(room, self._last_words) if self._words else {}
        self.chosen = words or self.chosen
        written = (brief_thread.write(entries, str) for entries in words.values())
        return "".join(f"{text}{form.REQUESTS}\n" if text else f"{GAP}\n" for text in written)


class _Messages:
    """The user's messages, oldest first. Each entry is a message, or its start and a link."""

    def __init__(self, journal: Journal, stored: Stored) -> None:
        self._requests, self._dropped = journal.requests, journal.dropped
        self._stored = stored
        self.gap, self.quoted = "", dict[int, str]()  # as in the latest rendering that had any
        self._order = by_right_to_room(self._requests)
        self._least = [self._shortest(request) for request in self._requests]
        self._least_bytes = sum(size(entry) + 1 for entry in self._least) + size(self._gap(self._dropped))

    def part(self, room: int, reserved: int) -> tuple[float, Render]:
        """Their share and their writer. The share grows if that lets all stay. `reserved` is for the model's words."""
        usual = _REQUESTS_SHARE - reserved / max(room, 1)
        needed = (self._least_bytes + _framing(form.REQUESTS) + 1) / max(room, 1)
        return (needed if usual < needed <= 1 - reserved / max(room, 1) else usual), self.within

    def within(self, room: int) -> str:
        """First each gets its shortest entry, by its right to the room. Then the entries grow into what is left.

        The ends are the first message and the latest.
        """
        requests, entries = self._requests, dict[int, str]()
        crowded = self._least_bytes > room + 1
        room += 1 - size(self._gap(self._dropped + len(requests) * crowded))
        ends = self._order[:2]
        for at in self._order:
            entry = self._least[at]
            if crowded and at in ends:  # these are cut if they must be, and the latest leaves room for the first
                spare = min(size(self._least[0]) + 1, room // 2) if at else 0
                entry = self._entry(requests[at], min(size(entry), room - spare - 1))
            if entry and size(entry) < room:
                entries[at] = entry
                room -= size(entry) + 1
        for at in self._order:
            before = size(entries[at]) + 1 if at in entries else 0
            if (before or at in ends) and (entry := self._entry(requests[at], room + before - 1)):
                entries[at] = entry
                room += before - size(entry) - 1
        gap = self._gap(self._dropped + len(requests) - len(entries))
        self.gap, self.quoted = (gap, entries) if entries else (self.gap, self.quoted)
        return gap + "\n".join(entries[at] for at in sorted(entries)) if entries else ""

    def _gap(self, count: int) -> str:
        return f"({count} more are left out.)\n" if count else ""

    def _shortest(self, request: UserMessage) -> str:
        start = request if request.size <= VERBATIM_BYTES else request.clipped(_START_BYTES)
        return occasion(start) + form.fenced(start.text) + (f"\n{self._pointer(start)}" if start.ref else "")

    def _entry(self, request: UserMessage, room: int) -> str:
        above = occasion(request)
        whole = above + form.fenced(request.text)
        if request.ref is None and size(whole) <= room:
            return whole
        pointer = self._pointer(request)
        start = form.fitted(request.text, room - size(above + pointer) - 1)
        return f"{above}{start}\n{pointer}" if start else ""

    def _pointer(self, request: UserMessage) -> str:
        if link := self._stored.links.get(request.whole_ref):
            return f"Whole message: {link}"
        return f"This message is cut, and this host lacks the whole: {request.whole_ref}"
