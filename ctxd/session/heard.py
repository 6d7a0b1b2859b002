"""What a brief may take from the texts in the user's role: a person's words, and what earlier briefs held."""

from collections.abc import Iterable
from itertools import compress

from msgspec import Struct
from msgspec.structs import replace

from ctxd.events import ToolResult
from ctxd.history import Passage, typed_in
from ctxd.session import brief_form, brief_reader
from ctxd.session.journal import Journal
from ctxd.session.judge import Judge
from ctxd.session.steps import label_of
from ctxd.session.user_messages import UserMessage
from ctxd.text import clip

_MAX_QUESTION_BYTES = 300


class Heard(Struct):
    messages: list[UserMessage] = []  # in order, with those that the briefs quote
    briefs: list[Journal] = []
    notices: list[str] = []  # what agents and tools wrote
    latest_text: str = ""  # whoever wrote it, but for ctxd

    def add_text(self, passages: Iterable[Passage], judge: Judge) -> None:
        """What a person wrote in one text is one message, unless a brief parts it."""
        around: list[Passage] = []
        for passage in passages:
            if passage.author != "ctxd":
                self.latest_text = passage.text
                around.append(passage)
                self.notices += [passage.text] * (passage.author in ("agent", "tool"))
            elif journal := brief_reader.read(passage.text):
                self._add_typed(around)
                self.add_brief(journal, judge)
                around = []
        self._add_typed(around)

    def add_brief(self, journal: Journal, judge: Judge) -> None:
        self.briefs.append(journal)
        for message in journal.requests:
            if typed := judge.typed_in_quotation(message):
                self.messages.append(replace(message, text=typed))

    def add_result(self, result: ToolResult, judge: Judge) -> None:
        for reply in judge.replies(result):
            if reply.question is None:
                self.messages.append(UserMessage(reply.text, refused=_on_one_line(label_of(result))))
            else:
                self.messages.append(UserMessage(reply.text, question=_on_one_line(reply.question) or "?"))

    def tell(self, journal: Journal, *, from_start: bool) -> list[str]:
        """Notes all this in a session's journal. Returns the new messages that it holds only in part."""
        known = set(journal.requests)
        is_own = [journal.is_ahead_of(brief) for brief in self.briefs]
        old = {each.identity for brief in compress(self.briefs, is_own) for each in brief.requests}
        said = [each for each in self.messages if from_start or each.identity not in old]  # they mark a history's place
        journal.note_messages([each.clipped() for each in said], from_start=from_start)
        for brief, has_no_news in zip(self.briefs, is_own, strict=True):
            journal.inherit(Journal(transcript=brief.transcript) if has_no_news else brief)
        for notice in self.notices:
            journal.note_notice(notice)
        unstored = {each.ref for each in journal.requests if each.ref and each not in known}
        return list({each.text: None for each in said if unstored and not each.ref and each.whole_ref in unstored})

    def _add_typed(self, passages: list[Passage]) -> None:
        if typed := typed_in(passages):
            self.messages.append(UserMessage(typed))


def _on_one_line(text: str) -> str:
    """The text on one line, as a brief gives it back."""
    return " ".join(brief_form.one_line(clip(text, _MAX_QUESTION_BYTES)).split())
