"""Writes the brief from which a model carries on. It quotes the journal and adds no judgement."""

from collections.abc import Mapping

from ctxd.budget.gauge import BYTES_PER_TOKEN
from ctxd.session import brief_form as form
from ctxd.session import brief_work
from ctxd.session.brief_form import size
from ctxd.session.brief_work import Parts, Render, Stored
from ctxd.session.journal import MAX_QUOTE_BYTES, Journal
from ctxd.session.user_messages import UserMessage, by_right_to_room
from ctxd.text import clip
from ctxd.tiers.policy import BRIEF_TITLE, MAX_BRIEF_BYTES

VERBATIM_BYTES = 2048  # a user's message of up to this size is quoted whole
START_BYTES = 800  # what a longer one keeps at least, room allowing
_REQUESTS_SHARE = 0.75  # where they cannot all be kept anyway, the other parts get the rest
_WINDOW_SHARE = 0.1
_LEAST_QUOTE_BYTES, _QUOTE_SHARE = 200, 1 / 6  # of one failure's output

_AFRESH = (
    "The conversation so far no longer fits the context window. Carry on from these notes, and do not redo "
    "finished work. Each link is an intact file: read parts of it with grep or `ctxd get`."
)
_NO_REQUEST = "ctxd did not see the user's request, so it is not here."
_AFTER_CUT = (
    "To make room, the oldest turns were moved to the transcript: read parts of it with {how}. "
    "The turns after this brief are the recent ones. What was done stays done."
)
_AFTER_CUT_SHORT = "Older turns were moved out; the recent ones follow. What was done stays done."
_ROOMY_BYTES = 1500  # a smaller brief has no room for a full introduction


def limit_for(window_tokens: int | None) -> int:
    """The most bytes that a brief may take."""
    if not window_tokens:
        return MAX_BRIEF_BYTES
    return min(MAX_BRIEF_BYTES, int(window_tokens * _WINDOW_SHARE * BYTES_PER_TOKEN))


def quote_room(max_bytes: int) -> int:
    """How much of a failure's output a brief of this size can quote."""
    return max(_LEAST_QUOTE_BYTES, min(MAX_QUOTE_BYTES, int(max_bytes * _QUOTE_SHARE)))


def write(journal: Journal, stored: Stored, max_bytes: int, max_request_bytes: int | None = None) -> str:
    """For a fresh context, or with `max_request_bytes` in place of a history's oldest turns.

    There the user's messages go ahead of the brief, in up to that room, where they would crowd it. And the
    transcript's link stays even if it alone is over `max_bytes`.
    """
    is_for_a_cut = max_request_bytes is not None
    opening = _cut_opening(journal, stored, max_bytes) if is_for_a_cut else _fresh_opening(journal, max_bytes)
    room = max_bytes - size(opening + form.END) - 1
    messages = _Messages(journal, stored, is_for_a_cut)
    parts, preamble = (
        brief_work.state(journal, stored) | ({} if is_for_a_cut else brief_work.trail(journal, stored)),
        "",
    )
    if max_request_bytes is None or max_request_bytes <= room:
        parts = {form.REQUESTS: messages.part(room), **parts}
    elif ahead := messages.within(max_request_bytes - _framing(form.PREAMBLE_TITLE) - 1, only_ends_grow=True):
        if size(ahead) + _framing(form.REQUESTS) <= room / 2:
            parts = {form.REQUESTS: (1, lambda _: ahead), **parts}
        else:
            preamble = f"{form.PREAMBLE_TITLE}\n\n{ahead}\n\n"
    texts = _share_out(parts, room)
    if is_for_a_cut:
        return preamble + _joined(opening, texts)
    if (task := journal.task) and not texts[form.REQUESTS]:
        return clip(task.text, max_bytes)  # a window this small has room for nothing else
    return clip(_joined(opening, texts), max_bytes)


def _fresh_opening(journal: Journal, max_bytes: int) -> str:
    introduction = _AFRESH if journal.first else f"{_AFRESH} {_NO_REQUEST}"
    return _opening(introduction, journal.transcript) if max_bytes >= _ROOMY_BYTES else _opening("", None)


def _cut_opening(journal: Journal, stored: Stored, max_bytes: int) -> str:
    how = f"`{stored.link_tool}`" if stored.link_tool else "grep or `ctxd get`"
    introduction = _AFTER_CUT.format(how=how) if max_bytes >= _ROOMY_BYTES else _AFTER_CUT_SHORT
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


class _Messages:
    """The user's messages, oldest first. Each entry is a message, or its start and a link."""

    def __init__(self, journal: Journal, stored: Stored, is_for_a_cut: bool) -> None:
        self._requests, self._dropped = journal.requests, journal.dropped
        self._stored, self._is_for_a_cut = stored, is_for_a_cut
        self._order = by_right_to_room(self._requests)
        self._least = [self._shortest(request) for request in self._requests]
        self._least_bytes = sum(size(entry) + 1 for entry in self._least) + size(self._gap(self._dropped))

    def part(self, room: int) -> tuple[float, Render]:
        """They take more than their usual share if that lets all of them stay."""
        needed = (self._least_bytes + _framing(form.REQUESTS) + 1) / max(room, 1)
        return (needed if _REQUESTS_SHARE < needed <= 1 else _REQUESTS_SHARE), self.within

    def within(self, room: int, only_ends_grow: bool = False) -> str:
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
        for at in ends if only_ends_grow else self._order:
            before = size(entries[at]) + 1 if at in entries else 0
            if (before or at in ends) and (entry := self._entry(requests[at], room + before - 1)):
                entries[at] = entry
                room += before - size(entry) - 1
        gap = self._gap(self._dropped + len(requests) - len(entries))
        return gap + "\n".join(entries[at] for at in sorted(entries)) if entries else ""

    def _gap(self, count: int) -> str:
        fate = "only in the transcript" if self._is_for_a_cut else "left out"
        return f"({count} more are {fate}.)\n" if count else ""

    def _shortest(self, request: UserMessage) -> str:
        start = request if request.size <= VERBATIM_BYTES else request.clipped(START_BYTES)
        return _occasion(start) + form.fenced(start.text) + (f"\n{self._pointer(start)}" if start.ref else "")

    def _entry(self, request: UserMessage, room: int) -> str:
        occasion = _occasion(request)
        whole = occasion + form.fenced(request.text)
        if request.ref is None and size(whole) <= room:
            return whole
        pointer = self._pointer(request)
        start = form.fitted(request.text, room - size(occasion + pointer) - 1)
        return f"{occasion}{start}\n{pointer}" if start else ""

    def _pointer(self, request: UserMessage) -> str:
        if link := self._stored.links.get(request.whole_ref):
            return f"Whole message: {link}"
        if self._is_for_a_cut:
            return "The whole message is in the transcript."
        return f"This message is cut, and this host lacks the whole: {request.whole_ref}"


def _occasion(message: UserMessage) -> str:
    """The model's own words stand outside the fence, so that they do not pass for the user's."""
    line = form.ANSWER if message.question else form.REFUSAL
    return line.format(form.code(message.question or message.refused)) + "\n" if message.is_reply else ""
