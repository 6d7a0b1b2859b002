"""What a source file or a document defines, and on which lines."""

import re

from ctxd.text import clip

MAX_SCANNED_CHARS = 400_000
LINE_NUMBER = r"(?: {0,8}\d{1,7}(?:\t|→|[:|] ?))"  # as a reading tool or `nl` writes it
_MAX_SIGNATURE_BYTES = 110

_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\([\w ]+\))?|public|private|protected|internal|static|abstract|final|async"
    r"|unsafe|override|open|suspend|sealed|data|inline|extern|virtual) +)"
)
_KEYWORD = (
    r"(?:def|class|func|fn|fun|function\*?|struct|enum|union|interface|trait|impl|module|namespace|record|object"
    r"|protocol|message|service|type(?= \w+[ <\[])) +[\w($]"
)
_NOT_A_NAME = r"(?!(?:if|else|for|while|switch|catch|return|await|throw|new|do|with|elif|assert|raise|yield|case|go)\b)"
_DEFINITION = re.compile(
    rf"\n(?P<number>{LINE_NUMBER})?"  # a search finds a newline far sooner than a `^`
    r"(?P<line>"
    rf"(?:[ \t]{{0,4}}+{_MODIFIERS}*{_KEYWORD}"
    rf"|{_MODIFIERS}*(?:const|let|var) +[\w$]+"
    r"|[A-Z_][A-Z0-9_]{2,} *(?::[^=\n]{1,60})?= "
    rf"|[ \t]{{0,4}}+{_NOT_A_NAME}[\w$][\w$:<>,*&\[\] ]{{0,120}}+\((?:[^;=\n]{{0,200}}\))[^;=\n()]{{0,80}}\{{ *$"
    r"|(?P<heading>#{1,3} +\S))"
    r"[^\n]*)",
    re.MULTILINE,
)
_DOCUMENT = re.compile(r"\.(?:md|mdx|markdown|txt)\b", re.IGNORECASE)
_FILE = re.compile(r"\w\.[a-z]{1,4}(?=[ ;]|$)")
_PARAMETERS = re.compile(r"(?<=[\w>\]])\(.*|\s*=.*")


def definitions(text: str, source: str, max_bytes: int, first_line: int | None = 1) -> str:
    """A line for each, such as `12: def total(cart)`. With less room they lose their parameters, then the last go.

    `source` is the file's path, or the command that printed it. Without the `first_line` at which the text starts in
    that file, only the text's own line numbers are given: any other would be taken for the file's.
    """
    has_document = bool(_DOCUMENT.search(source))
    is_document = has_document and not _FILE.search(_DOCUMENT.sub("", source))
    text, found, line, counted_to = f"\n{text[:MAX_SCANNED_CHARS]}", [], first_line or 1, 0
    for match in _DEFINITION.finditer(text):
        line, counted_to = line + text.count("\n", counted_to, match.start()), match.start()
        if has_document if match["heading"] else not is_document:
            place = f"{number_in(match['number'])}: " if match["number"] else f"{line}: " if first_line else ""
            found.append((place, _signature(match["line"])))
    lines = [place + signature for place, signature in found]
    if _size(lines) > max_bytes and not is_document:
        lines = [place + _PARAMETERS.sub("", signature, 1) for place, signature in found]
    return within(lines, max_bytes)


def _signature(line: str) -> str:
    """The line without the mark that opens its body."""
    line = line[: 4 * _MAX_SIGNATURE_BYTES].strip()
    line = line[:-1] if line.endswith(("{", ":", "=")) else line.removesuffix("=>")
    return clip(line.rstrip(), _MAX_SIGNATURE_BYTES)


def number_in(margin: str) -> int:
    """`margin` is a match of `LINE_NUMBER`."""
    return int(margin.strip(" \t→:|"))


def within(lines: list[str], max_bytes: int) -> str:
    """As many of the first lines as fit, and how many more there are."""
    taken = 0
    for count, line in enumerate(lines):
        taken += len(line.encode()) + 1
        if taken > max_bytes:
            return "\n".join([*lines[:count], f"({len(lines) - count} more)"]) if count else ""
    return "\n".join(lines)


def _size(lines: list[str]) -> int:
    return len("".join(lines).encode()) + len(lines)
