"""Decides who wrote a text that stands in the user's role, or in a tool's result. Nothing else does."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from ctxd.events import Author, ToolResult
from ctxd.formats.conventions import Convention
from ctxd.formats.guides import Guide, Guides
from ctxd.formats.inserts import Insert, Reply
from ctxd.history import ParsedMessage, Passage, Words, typed_in
from ctxd.refs import REF_PATTERN
from ctxd.session import brief_reader, recall_form, signals
from ctxd.session.brief_form import END
from ctxd.session.user_messages import UserMessage

MAX_INSERTS = 256  # in one text; the rest of it is then taken for the agent's
MAX_REPLIES = 32  # in one result
MAX_GUIDES = 64  # in one result or passage
MAX_GUIDE_NAME_CHARS = 200

# Opens the stub of an insert, which would otherwise pass for a person's once it has lost its own marks.
NOT_THE_USERS = "[ctxd: not the user's words]"
_STUB = Insert("agent", rf"{re.escape(NOT_THE_USERS)}\n.*\[ctxd: [^\n]{{1,1000}}\]")
# What a cut leaves in place of a file that the user attached.
FILE_STUB = Insert("ctxd", rf"\[ctxd: ([^\n]{{1,200}} bytes\)) set aside: [^\n]{{1,200}}? ({REF_PATTERN})[^\n]*\]\Z")


class Judge:
    """A gateway cannot always tell which agent is calling, so one judge knows them all."""

    def __init__(
        self,
        inserts: Iterable[Insert],
        readers: Iterable[Callable[[ToolResult], Iterable[Reply]]],
        guides: Iterable[Callable[[], Guides]],
        conventions: Iterable[Callable[[], Convention]],
    ) -> None:
        own = (_STUB, FILE_STUB, recall_form.INSERT, *signals.INSERTS)
        self._inserts = sorted((*own, *inserts), key=lambda each: not each.typed)
        self._readers = tuple(readers)
        self._load_guides = tuple(guides)
        self._load_conventions = tuple(conventions)

    @cached_property
    def _patterns(self) -> list[tuple[Insert, re.Pattern[str]]]:
        """Compiled on first use, since that would be a twentieth of a command's start."""
        return [(each, re.compile(each.pattern, re.DOTALL)) for each in self._inserts]

    @cached_property
    def _guides(self) -> list[Guides]:
        """Imported on first use, for the same reason."""
        from ctxd.session import guides

        return [*(load() for load in self._load_guides), guides]

    @cached_property
    def conventions(self) -> list[Convention]:
        """The conventions of the agents that have no tool calls. The general ones come last."""
        from ctxd.formats import common_convention

        return [*(load() for load in self._load_conventions), *common_convention.CONVENTIONS]

    def passages(self, text: str) -> tuple[Passage, ...]:
        """Splits a text by its authors. One that is all a person's stays exactly as it was written."""
        plain = text.replace("\r\n", "\n").lstrip("\ufeff").strip()
        passages = self._with_appended_brief(plain) or self._between_inserts(plain, self._between_briefs)
        return (Passage("person", text),) if passages == [Passage("person", plain)] else tuple(passages)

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
        """The message with the authors of each text in the user's role."""
        if parsed.role != "user":
            return parsed
        judged = self.in_a_row(part.text for part in parsed.parts if isinstance(part, Words))
        parts = [replace(part, passages=next(judged)) if isinstance(part, Words) else part for part in parsed.parts]
        return replace(parsed, parts=tuple(parts))

    def is_status(self, words: Words) -> bool:
        """Whether all of a judged text is what its agent sends anew with later messages."""
        found = (each.author == "agent" and self._opening_insert(each.text) for each in words.passages)
        return bool(words.passages) and all(each and each[0].is_status for each in found)

    def typed_in_quotation(self, message: UserMessage) -> str:
        """A brief's quotation is judged again, since it may be older than what ctxd knows of an agent's marks."""
        return message.text if message.is_reply else typed_in(self.passages(message.text))

    def replies(self, result: ToolResult) -> list[Reply]:
        replies = [reply for read in self._readers for reply in read(result) if reply.text.strip()]
        return list(dict.fromkeys(replies))[:MAX_REPLIES]

    def guides(self, source: ToolResult | Passage) -> list[Guide]:
        """The guides in a result that is joined to its call, in a text in the user's role, or in the model's words."""
        if isinstance(source, ToolResult):
            found = [guide for each in self._guides for guide in each.in_result(source)]
        else:
            found = [guide for each in self._guides for guide in each.in_passage(source) if _may_bring(source, guide)]
        if not found:
            return []
        named = [Guide(kind, _on_one_line(name), text) for kind, name, text in found[:MAX_GUIDES]]
        return list({guide[:2]: guide for guide in named}.values())

    def _with_appended_brief(self, text: str) -> list[Passage]:
        """A cut adds its brief to the opening message, which may be an insert that has no closing mark.

        Otherwise a brief inside an insert is part of that insert, since a tool may have forged it.
        """
        briefs = brief_reader.spans(text) if text.endswith(END) else []
        if not briefs or briefs[-1][1] < len(text):
            return []
        before = self._between_inserts(text[: briefs[-1][0]], self._between_briefs)
        return [] if before and before[-1].author == "tool" else [*before, Passage("ctxd", text[briefs[-1][0] :])]

    def _between_briefs(self, text: str) -> list[Passage]:
        passages, at = list[Passage](), 0
        for start, end in brief_reader.spans(text):
            passages += [*self._between_inserts(text[at:start], _persons), Passage("ctxd", text[start:end])]
            at = end
        return [*passages, *self._between_inserts(text[at:], _persons)] if at else _persons(text)

    def _between_inserts(self, text: str, unmarked: Callable[[str], list[Passage]]) -> list[Passage]:
        """`unmarked` judges what no insert covers."""
        passages: list[Passage] = []
        for _ in range(MAX_INSERTS):
            text = text.strip()
            if found := self._opening_insert(text):
                passages += _parts_of(*found)
                text = text[found[1].end() :]
            elif at := self._start_of_last_inserts(text):
                passages += unmarked(text[:at].strip())
                text = text[at:]
            else:
                return [*passages, *unmarked(text)]
        return [*passages, Passage("agent", text)]

    def _opening_insert(self, text: str) -> tuple[Insert, re.Match[str]] | None:
        return next(((each, found) for each, pattern in self._patterns if (found := pattern.match(text))), None)

    def _start_of_last_inserts(self, text: str) -> int:
        """Where the kind of insert that ends the text first opens a line; 0 if none does."""
        ends = (each.ends for each in self._inserts if each.ends)
        starts = (text.find(f"\n{opening}") + 1 for opening, closing in ends if text.endswith(closing))
        return next((at for at in starts if at and self._opening_insert(text[at:])), 0)


def _may_bring(passage: Passage, guide: Guide) -> bool:
    """A tool's passage may be a file, which can open with any agent's wording."""
    return passage.author == "agent" or (passage.author, guide.kind) in (("tool", "report"), ("model", "plan"))


def _on_one_line(name: str) -> str:
    """A path's end tells the most."""
    return " ".join(name[-MAX_GUIDE_NAME_CHARS:].split())


def _persons(text: str) -> list[Passage]:
    return _passage("person", text)


def _parts_of(insert: Insert, found: re.Match[str]) -> list[Passage]:
    if not (typed := found.expand(insert.typed).strip()):
        return [Passage(insert.author, found[0])]
    at = max((found[0].find(typed, start - found.start()) for start, _ in found.regs[1:2] if start >= 0), default=-1)
    before, after = (found[0][:at], found[0][at + len(typed) :]) if at >= 0 else ("", "")
    return [*_passage(insert.author, before.strip()), Passage("person", typed), *_passage(insert.author, after.strip())]


def _passage(author: Author, text: str) -> list[Passage]:
    return [Passage(author, text)] if text else []
