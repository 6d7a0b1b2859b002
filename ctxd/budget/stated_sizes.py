"""Reads the window and the prompt's size out of an overflow error. A number that is not clearly either is left."""

import re
from collections.abc import Iterator

_MIN_WINDOW, _MAX_WINDOW = 128, 100_000_000

# In the patterns below, `#` is the number wanted and `~` the small words that may lead up to it.
_NUMBER = r"(?<![a-z0-9.-])([0-9]{2,9})(?![a-z0-9]|\.\d| ?(?:char|byte|[kmg]i?b\b|字符))"
_LEAD = r"(?> (?:is|of|only|just|about|allowed|for|this|the|model|tokens?|limit|size))*+[ :=(\[\"'：为是]{0,4}"

# In order of trust.
_WINDOWS = (
    r"\bn ctx~#",
    r"(?:\d\)?|long) (?:tokens? )?>=? ?#",
    r"context (?:length|window|size|limit)~#(?! (?:tokens )?(?:exceed|is (?:larger|longer|greater)))",
    r"context length (?:of|for) \S{1,80} is #",
    r"#[ -](?:tokens? )?(?:max(?:imum)?\b(?! ?(?:new |output |completion )?tokens)|context|limit)",
    r"(?:max|maximum|model's) (?:\w+ )?(?:model|seq|sequence|session|prompt|input|total) (?:len|length|tokens?)~#",
    r"(?:\blimit|\bmax(?:imum)?(?: length| size| token count)?|max num tokens|limited to)~#",
    r"(?:tokens allowed|allowed (?:length|tokens))~#",
    r"(?:(?<!requested )up to|less than(?: or equal to)?|fewer than|at most|<=|not exceed|no more than)~#"
    r"(?! (?:output|completion))",
    r"should be \[\d, ?#\]",
    r"(?:最大(?:上下文|输入)?(?:长度)?|上限|限制)~#",
)
_PROMPTS = (
    r"n prompt tokens~#",
    r"# (?:tokens )?(?:(?:in|from) (?:the|your) (?:messages|prompt|input)|of text input|inputs? tokens)",
    r"# (?:tokens )?(?:is|was|were) (?:passed|given|provided)",
    r"# \+ \d+ >",
    r"(?:resulted in|contains|prompt (?:has|is)|request(?: has)?|given|provided|received|too long|requested tokens)~#",
    r"(?:prompt|input|current) (?:length|tokens?|token count|ids size)~#",
    r"(?:(?:input|prompt) \(|\((?:length|input) |keep the first |n keep: )#",
    r"# (?:tokens? )?>=? ?\d",
    r"(?:requested|you sent|\bgot)~#(?! (?:output|completion))",
)


def stated_sizes(text: str) -> tuple[int | None, int | None]:
    """The limit and the prompt's tokens. `text` is in lower case, with spaces for underscores."""
    limits = () if "remaining" in text else _found(_WINDOWS, text)  # what is left of a window is not its size
    window = next((size for size in limits if _MIN_WINDOW <= size <= _MAX_WINDOW), None)
    return window, next((size for size in _found(_PROMPTS, text) if size != window), None)


def _found(patterns: tuple[str, ...], text: str) -> Iterator[int]:
    for pattern in patterns:
        for found in re.finditer(pattern.replace("#", _NUMBER).replace("~", _LEAD), text):
            yield int(found[1])
