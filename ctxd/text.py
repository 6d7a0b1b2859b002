"""Escape sequences, control characters and clipping, for every part that shows or searches a tool's text."""

import re

# A control sequence, an operating system command such as a hyperlink or a title, a character set, a cursor move.
_ESCAPE = r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,4096}(?:\x07|\x1b\\)|[()][0-9A-Z]|[=>78M])"
ESCAPE = re.compile(_ESCAPE)
ESCAPE_BYTES = re.compile(_ESCAPE.encode())

# All but tab and newline. Beyond ASCII: more controls, line separators, changes of direction and lone surrogates.
CONTROL_BYTES = bytes([*range(9), *range(11, 32), 127])
_UNPRINTABLE = re.compile(f"[{CONTROL_BYTES.decode()}" + r"\x80-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
BRIEF_TITLE = "# Handoff brief from ctxd"  # by which a brief is known among other texts
_CLIP_MARK = " [...] "


def without_escapes(text: str) -> str:
    return ESCAPE.sub("", text) if "\x1b" in text else text


def plain(text: str) -> str:
    """The text with nothing left in it that a terminal would obey."""
    return _UNPRINTABLE.sub("", without_escapes(text))


def clip(text: str, max_bytes: int) -> str:
    """Valid UTF-8 of at most `max_bytes`: the text, or its two ends around a mark."""
    if len(text) <= max_bytes and text.isascii():
        return text
    ends = text if len(text) <= 2 * max_bytes else text[:max_bytes] + text[-max_bytes:]
    data = ends.encode(errors="surrogatepass")
    if len(data) <= max_bytes:
        return data.decode(errors="ignore")
    if (room := max_bytes - len(_CLIP_MARK)) <= 0:
        return ""
    tail = data[len(data) - room // 3 :]
    return data[: room - len(tail)].decode(errors="ignore") + _CLIP_MARK + tail.decode(errors="ignore")
