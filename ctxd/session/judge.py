"""Decides who wrote a text that stands in the user's role, or in a tool's result. Nothing else does."""

import re
from collections.abc import Callable, Iterable, Iterator

from ctxd.events import ToolResult
from ctxd.formats.inserts import Insert, Reply
from ctxd.history import Passage
from ctxd.session import brief_reader, signals

MAX_INSERTS = 256  # at each end of one text; what lies between more than that is taken for the agent's
MAX_REPLIES = 32  # in one result


class Judge:
    """A gateway cannot always tell which agent is calling, so one judge knows them all."""

    def __init__(self, inserts: Iterable[Insert], readers: Iterable[Callable[[ToolResult], Iterable[Reply]]]) -> None:
        self._inserts = sorted((*signals.INSERTS, *inserts), key=lambda each: not each.typed)
        self._readers = tuple(readers)

    def passages(self, text: str) -> tuple[Passage, ...]:
        """In order. A brief inside an agent's insert is part of that insert, since a tool may have forged it."""
        opening, middle, ending = self._split(text)
        passages, at = opening, 0
        for start, end in brief_reader.spans(middle):
            passages += [*self._without_briefs(middle[at:start]), Passage("ctxd", middle[start:end])]
            at = end
        passages += self._without_briefs(middle[at:]) if at else _persons(middle)
        passages += ending
        if len(passages) == 1:
            return (Passage(passages[0].author, text),) if passages[0].text == text.strip() else tuple(passages)
        return tuple(passages)

    def replies(self, result: ToolResult) -> list[Reply]:
        replies = (reply for read in self._readers for reply in read(result) if reply.text.strip())
        return list(dict.fromkeys(replies))[:MAX_REPLIES]

    def _without_briefs(self, text: str) -> list[Passage]:
        opening, middle, ending = self._split(text.strip())
        return [*opening, *_persons(middle), *ending]

    def _split(self, text: str) -> tuple[list[Passage], str, list[Passage]]:
        """The inserts that open the text, what follows them, and the inserts that end it."""
        opening: list[Passage] = []
        ending: list[Passage] = []
        for _ in range(MAX_INSERTS):
            start = len(text) - len(text.lstrip("\ufeff").lstrip())
            if found := next(self._matches(text, start), None):
                opening += _passages(*found)
                text = text[found[1].end() :].strip()
            elif found := next(self._matches_at_the_end(text), None):
                ending[:0] = _passages(*found)
                text = text[: found[1].start()].strip()
            else:
                return opening, text, ending
        return [*opening, Passage("agent", text)], "", ending

    def _matches(self, text: str, start: int) -> Iterator[tuple[Insert, re.Match[str]]]:
        return ((each, found) for each in self._inserts if (found := each.pattern.match(text, start)))

    def _matches_at_the_end(self, text: str) -> Iterator[tuple[Insert, re.Match[str]]]:
        last = text[-256:].rstrip()
        for each in self._inserts:
            if each.tag and last.endswith(f"</{each.tag}>") and (at := text.find(f"\n<{each.tag}>")) >= 0:
                yield from self._matches(text, at + 1)


def _passages(insert: Insert, found: re.Match[str]) -> list[Passage]:
    return _persons(found.expand(insert.typed).strip()) or [Passage(insert.author, found[0])]


def _persons(text: str) -> list[Passage]:
    return [Passage("person", text)] if text.strip() else []
