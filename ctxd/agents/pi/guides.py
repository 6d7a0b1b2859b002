"""How pi brings a skill that the user names. The model loads one by reading its file, as in any agent."""

import re
from collections.abc import Iterator

from ctxd.events import ToolResult
from ctxd.formats.guides import Guide
from ctxd.history import Passage

_SKILL = re.compile(r'<skill name="([^"\n]++)" location="[^"\n]*+">\n')


def in_result(result: ToolResult) -> tuple[()]:
    return ()


def in_passage(passage: Passage) -> Iterator[Guide]:
    if found := _SKILL.match(passage.text):
        yield Guide("skill", found[1], passage.text[found.end() :].removesuffix("</skill>").strip())
