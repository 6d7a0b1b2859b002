"""Sets and unsets a string in a table of TOML text, and leaves every other line as it was."""

import contextlib
import json
import re
import tomllib
from typing import Any

Keys = tuple[str, ...]  # the table's, then the value's own

_HEADER = re.compile(r"^[ \t]*\[[^\[\n].*\n?", re.MULTILINE)


def value_at(text: str, keys: Keys) -> object:
    """None if there is none. Raises ValueError for text that is not TOML."""
    value: Any = tomllib.loads(text)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def assign(text: str, keys: Keys, value: str) -> str:
    """Raises ValueError where the table is written in a way that this cannot change."""
    if value_at(text, keys) == value:
        return text
    newline = "\r\n" if "\r\n" in text else "\n"
    text += newline if text and not text.endswith("\n") else ""
    line = f"{keys[-1]} = {quoted(value)}{newline}"
    if table := _find_table(text, keys[:-1]):
        _, body, end = table
        changed = text[:body] + line + _without_key(text[body:end], keys[-1]) + text[end:]
    else:
        header = ".".join(key if re.fullmatch(r"[A-Za-z_-]+", key) else quoted(key) for key in keys[:-1])
        changed = f"{text}{newline if text else ''}[{header}]{newline}{line}"
    with contextlib.suppress(ValueError):
        if value_at(changed, keys) == value:
            return changed
    raise ValueError(f"{'.'.join(keys[:2])} is an inline table; write it as [sections]")


def unset(text: str, keys: Keys) -> str:
    """Also removes the table's header, if nothing else is under it."""
    if not (table := _find_table(text, keys[:-1])):
        return text
    header, body, end = table
    rest = _without_key(text[body:end], keys[-1])
    if any(line.strip()[:1] not in ("", "#") for line in rest.splitlines()):
        return text[:body] + rest + text[end:]
    return re.sub(r"(?<=\n)\r?\n\Z", "", text[:header]) + rest + text[end:]


def _without_key(body: str, key: str) -> str:
    return re.sub(rf"(?m)^[ \t]*{re.escape(key)}[ \t]*=.*\n?", "", body)


def _find_table(text: str, keys: Keys) -> tuple[int, int, int] | None:
    """Where its header starts, where its body starts, and where that ends."""
    for header in _HEADER.finditer(text):
        with contextlib.suppress(ValueError):  # a line of a long list or string can look like a header
            if value_at(header[0], keys) == {}:
                following = re.compile(r"^[ \t]*\[", re.MULTILINE).search(text, header.end())
                return header.start(), header.end(), following.start() if following else len(text)
    return None
