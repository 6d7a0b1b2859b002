"""The *thread* in a brief: who said and did what, in order. How it is written, and how it is read back.

A heading comes whenever the speaker changes, so nothing stands under another's name.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from ctxd.formats.guides import GuideKind
from ctxd.refs import REF_PATTERN
from ctxd.session import brief_form as form
from ctxd.session.brief_form import Block
from ctxd.session.user_messages import UserMessage

# A step is a call with its outcome. A notice is what an agent or a tool sent in the user's role. A summary
# is one that the agent's own compaction left. Notes stand after the last turn that their writer saw.
Kind = Literal["person", "attachment", "model", "step", "notice", "summary", "notes"] | GuideKind

GAP = "[…]"

_HEADINGS: dict[Kind, str] = {
    "person": form.REQUESTS,
    "model": form.MODELS,
    "notice": form.NOTICES,
    "summary": form.SUMMARY,
    "notes": form.NOTES,
    **dict(form.GUIDES.items()),
    "attachment": form.REQUESTS,
    "step": form.MODELS,
}
_KINDS: dict[str, Kind] = {heading: kind for kind, heading in reversed(_HEADINGS.items())}
_KINDS |= {**dict.fromkeys(form.FORMER_REQUESTS, "person"), form.WORDS: "model"}

_CODE = r"(`+) ?(.+?) ?\1"
_NAME, _ATTACHED, _WHOLE = "From {}:", "Attached {}: ", "Whole text: "
_REACH = "These are not the user's words, and later turns overrule them. They were written after {}:"
_OCCASIONS = [re.compile(line.format(_CODE)) for line in (_NAME, _REACH, form.ANSWER, form.REFUSAL)]
_STEP = re.compile(rf"- {_CODE}(?:: (.+))?")
_ATTACHMENT = re.compile(rf"{_ATTACHED.format(_CODE)}.*/({REF_PATTERN})")
_POINTER = re.compile(rf"(?:Whole |This message is cut).*({REF_PATTERN})")


class Entry(Struct, frozen=True):
    kind: Kind
    text: str  # of a step, its outcome
    name: str = ""  # of a guide or an attachment; of a step, its call; of notes, their reach
    ref: str | None = None  # of an attachment, or of the whole where `text` has gaps
    question: str = ""  # this and the next as in UserMessage
    refused: str = ""

    @staticmethod
    def of(message: UserMessage) -> "Entry":
        return Entry("person", message.text, "", message.ref, message.question, message.refused)

    @property
    def message(self) -> UserMessage:
        return UserMessage(self.text, self.ref, self.question, self.refused)


LEFT_OUT = Entry("model", GAP)  # stands for any number of whole entries


def write(entries: Iterable[Entry], path_of: Callable[[str], str]) -> str:
    lines: list[str] = []
    heading, is_after_a_gap = "", False
    for entry in entries:
        if entry == LEFT_OUT:
            is_after_a_gap = True
            continue
        gap, own = [GAP] * is_after_a_gap, _HEADINGS[entry.kind]
        new_heading = ["", own] * (own != heading)
        # Most gaps are in the model's words, and should not look like gaps in another's.
        lines += [*new_heading, *gap] if own == form.MODELS else [*gap, *new_heading]
        lines.append(written(entry, path_of))
        heading, is_after_a_gap = own, False
    return "\n".join([*lines, *[GAP] * is_after_a_gap]).lstrip("\n") + "\n\n" if lines else ""


def read(blocks: Iterable[tuple[str, Block]]) -> Iterator[Entry]:
    """The entries in a brief's blocks, each of which comes with its heading."""
    own = [(_KINDS[heading], block) for heading, block in blocks if heading in _KINDS]
    lines = ["", *(block.line for _, block in own), ""]
    for (kind, block), above, below in zip(own, lines, lines[2:], strict=False):
        if block.quote:
            name, reach, question, refused = (
                found[2] if (found := line.fullmatch(above)) else "" for line in _OCCASIONS
            )
            whole = _POINTER.fullmatch(below.rstrip())
            yield Entry(kind, block.quote, name or reach, whole[1] if whole else None, question, refused)
        elif step := _STEP.fullmatch(block.line):
            yield Entry("step", step[3] or "", step[2])
        elif attached := _ATTACHMENT.fullmatch(block.line):
            yield Entry("attachment", "", attached[2], attached[3])
        elif block.line == GAP:
            yield LEFT_OUT


def occasion(message: UserMessage) -> str:
    """The model's own words stand outside the fence, so that they do not pass for the user's."""
    line = form.ANSWER if message.question else form.REFUSAL
    return line.format(form.code(message.question or message.refused)) + "\n" if message.is_reply else ""


def written(entry: Entry, path_of: Callable[[str], str]) -> str:
    if entry.kind == "step":
        return f"- {form.code(entry.name)}" + (f": {form.one_line(entry.text)}" if entry.text else "")
    link = path_of(entry.ref) if entry.ref else ""
    if entry.kind == "attachment":
        return _ATTACHED.format(form.code(entry.name)) + link
    if entry.kind == "person":
        quoted = occasion(entry.message) + form.fenced(entry.text)
    else:
        above = (_REACH if entry.kind == "notes" else _NAME).format(form.code(entry.name)) + "\n" if entry.name else ""
        quoted = above + form.fenced(form.harmless(entry.text))
    return f"{quoted}\n{_WHOLE}{link}" if link else quoted
