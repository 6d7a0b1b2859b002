"""A *guide* is a text that governs the work, though no person typed it. Each agent says how to know its own."""

from typing import Literal, NamedTuple

# "rules" are a folder's, "report" is a sub-agent's, and "kept" is the output of a tool with `keep = true`.
GuideKind = Literal["specification", "plan", "skill", "rules", "mode", "report", "kept"]


class Guide(NamedTuple):
    kind: GuideKind
    name: str  # such as a skill's or a file's. A later guide of the same kind and name takes this one's place
    text: str  # a stretch of the text that brought it, or of its call's arguments; empty if it only ends an earlier one
