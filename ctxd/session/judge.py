"""Decides who wrote a text that stands in the user's role, or in a tool's result. Nothing else does."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from ctxd.events import Author, ToolResult
from ctxd.formats.inserts import Insert, Reply
from ctxd.history import ParsedMessage, Passage, Words
from ctxd.session import brief_reader, signals

MAX_INSERTS = 256  # at each end of one text; what lies between more than that is taken for the agent's
MAX_REPLIES = 32  # in one result

# Opens the stub of an insert, which would otherwise pass for a person's once it has lost its own marks.
NOT_THE_USERS = "[ctxd: not the user's words]"
_STUB = Insert("agent", rf"{re.escape(NOT_THE_USERS)}\n.*\[ctxd: [^\n]{{1,1000}}\]")


class Judge:
    """A gateway cannot always tell which agent is calling, so one judge knows them all."""

    def __init__(self, inserts: Iterable[Insert], readers: Iterable[Callable[[ToolResult], Iterable[Reply]]]) -> None:
        self._inserts = sorted((_STUB, *signals.INSERTS, *inserts), key=lambda each: not each.typed)
        self._readers = tuple(readers)

    @cached_property
    def _patterns(self) -> list[tuple[Insert, re.Pattern[str]]]:
        """Compiled on first use, since that would be a twentieth of a command's start."""
        return [(each, re.compile(each.pattern, re.DOTALL)) for each in self._inserts]

    def passages(self, text: str) -> tuple[Passage, ...]:
        """In order. A brief inside an agent's insert is part of that insert, since a tool may have forged it."""
        passages, middle, ending = self._split(text)
        if not (briefs := brief_reader.spans(middle)):
            return (*passages, *_passage("person", middle), *ending)
        at = 0
        for start, end in briefs:
            passages += [*self._beside_a_brief(middle[at:start]), Passage("ctxd", middle[start:end])]
            at = end
        return (*passages, *self._beside_a_brief(middle[at:]), *ending)

    def in_a_row(self, texts: Iterable[str]) -> Iterator[tuple[Passage, ...]]:
        """The passages of each text, where one may be the label of the next."""
        labels = [(each.next_by, pattern) for each, pattern in self._patterns if each.next_by]
        labelled = None
        for text in texts:
            if labelled:
                yield (Passage(labelled, text),)
                labelled = None
            else:
                yield self.passages(text)
                labelled = next((author for author, pattern in labels if pattern.match(text.lstrip())), None)

    def message(self, parsed: ParsedMessage) -> ParsedMessage:
        """With the authors of each text in the user's role."""
        if parsed.role != "user":
            return parsed
        judged = self.in_a_row(part.text for part in parsed.parts if isinstance(part, Words))
        parts = [replace(part, passages=next(judged)) if isinstance(part, Words) else part for part in parsed.parts]
        return ParsedMessage(parsed.role, tuple(parts))

    def replies(self, result: ToolResult) -> list[Reply]:
        replies = (reply for read in self._readers for reply in read(result) if reply.text.strip())
        return list(dict.fromkeys(replies))[:MAX_REPLIES]

    def _beside_a_brief(self, text: str) -> list[Passage]:
        opening, middle, ending = self._split(text.strip())
        return [*opening, *_passage("person", middle), *ending]

    def _split(self, text: str) -> tuple[list[Passage], str, list[Passage]]:
        """The inserts that open the text, what follows them, and the inserts that end it."""
        opening: list[Passage] = []
        ending: list[Passage] = []
        for _ in range(MAX_INSERTS):
            start = len(text) - len(text.lstrip("\ufeff").lstrip())
            if found := next(self._matches(text, start), None):
                opening += _parts_of(*found)
                text = text[found[1].end() :].strip()
            elif found := next(self._matches_at_the_end(text), None):
                ending[:0] = _parts_of(*found)
                text = text[: found[1].start()].strip()
            else:
                return opening, text, ending
        return [*opening, Passage("agent", text)], "", ending

    def _matches(self, text: str, start: int) -> Iterator[tuple[Insert, re.Match[str]]]:
        return ((each, found) for each, pattern in self._patterns if (found := pattern.match(text, start)))

    def _matches_at_the_end(self, text: str) -> Iterator[tuple[Insert, re.Match[str]]]:
        last = text[-256:].rstrip()
        for opening, closing in (each.ends for each in self._inserts if each.ends):
            if last.endswith(closing) and (at := text.find(f"\n{opening}")) >= 0:
                yield from self._matches(text, at + 1)


def _parts_of(insert: Insert, found: re.Match[str]) -> list[Passage]:
    if not (typed := found.expand(insert.typed).strip()):
        return [Passage(insert.author, found[0])]
    at = max((found[0].find(typed, start - found.start()) for start, _ in found.regs[1:2] if start >= 0), default=-1)
    before, after = (found[0][:at], found[0][at + len(typed) :]) if at >= 0 else ("", "")
    return [*_passage(insert.author, before.strip()), Passage("person", typed), *_passage(insert.author, after.strip())]


def _passage(author: Author, text: str) -> list[Passage]:
    return [Passage(author, text)] if text.strip().strip("\ufeff") else []
